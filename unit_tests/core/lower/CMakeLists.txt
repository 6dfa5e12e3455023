fovea_test(lower)
