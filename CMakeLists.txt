cmake_minimum_required(VERSION 3.16.3...3.19.7 FATAL_ERROR)

project(SteadyCT)

# Where the repository is published; Resources/SteadyCT.json names the same place.
set(SteadyCT_REPOSITORY "https://example.org/SteadyCT" CACHE STRING "Web address of the repository")

set(EXTENSION_HOMEPAGE "${SteadyCT_REPOSITORY}")
set(EXTENSION_CONTRIBUTORS "The SteadyCT developers")
set(EXTENSION_DESCRIPTION "Lung density and emphysema scores that do not depend on a CT scan's kernel or dose. For research, not for diagnosis.")
set(EXTENSION_ICONURL "${SteadyCT_REPOSITORY}/raw/main/Resources/SteadyCT.png")
set(EXTENSION_SCREENSHOTURLS "${SteadyCT_REPOSITORY}/raw/main/Resources/Screenshots/overlay.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(steadyct)
add_subdirectory(NoiseStabilization)
add_subdirectory(CTHarmonization)
add_subdirectory(EmphysemaTest)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
