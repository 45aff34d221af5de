set(MODULE_NAME CTHarmonization)

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS CTHarmonization.py
  RESOURCES
    Resources/Icons/CTHarmonization.png
    Resources/UI/CTHarmonization.ui
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
