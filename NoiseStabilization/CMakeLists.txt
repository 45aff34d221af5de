set(MODULE_NAME NoiseStabilization)

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS NoiseStabilization.py
  RESOURCES
    Resources/Icons/NoiseStabilization.png
    Resources/UI/NoiseStabilization.ui
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
