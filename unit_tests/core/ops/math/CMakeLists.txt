fovea_test(ops_math)
