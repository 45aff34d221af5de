cmake_minimum_required(VERSION 3.16.3...3.19.7 FATAL_ERROR)

project(SteadyCT)

# The Extensions Index reads these addresses without running CMake, so they hold no variables.
# Resources/SteadyCT.json names the same repository.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerSteadyCT")
set(EXTENSION_CONTRIBUTORS "The SteadyCT developers")
set(EXTENSION_DESCRIPTION "Lung density and emphysema scores that do not depend on a CT scan's kernel or dose. For research, not for diagnosis.")
set(EXTENSION_ICONURL "https://example.org/SlicerSteadyCT/raw/main/Resources/SteadyCT.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerSteadyCT/raw/main/Resources/Screenshots/EmphysemaTest.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(steadyct)
add_subdirectory(NoiseStabilization)
add_subdirectory(CTHarmonization)
add_subdirectory(EmphysemaTest)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
