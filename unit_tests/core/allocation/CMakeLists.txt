if(FOVEA_ONNX AND NOT FOVEA_SANITIZE MATCHES thread)
  fovea_test(allocation)
endif()
