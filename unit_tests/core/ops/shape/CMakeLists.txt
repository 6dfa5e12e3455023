fovea_test(ops_shape)
