fovea_test(runtime)
