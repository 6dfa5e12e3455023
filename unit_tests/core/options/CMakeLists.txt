fovea_test(options)
