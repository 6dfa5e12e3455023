if(FOVEA_ONNX)
  fovea_test(contracts)
endif()
