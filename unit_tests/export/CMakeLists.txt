if(NOT TARGET fovea_python OR NOT TARGET fovea_cli OR NOT TARGET vendor)
  return()
endif()
find_program(ARM_GCC arm-none-eabi-gcc)
find_program(QEMU_ARM qemu-system-arm)
if(NOT ARM_GCC OR NOT QEMU_ARM)
  fovea_missing("the tests of exported C" "arm-none-eabi-gcc and qemu-system-arm")
  return()
endif()

add_test(NAME export COMMAND ${FOVEA_PYTHON} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(export PROPERTIES LABELS unsanitized ENVIRONMENT
  "PYTHONPATH=${PROJECT_BINARY_DIR}/python;FOVEA=$<TARGET_FILE:fovea_cli>;VENDOR_PLUGINS=$<TARGET_FILE_DIR:vendor>")
