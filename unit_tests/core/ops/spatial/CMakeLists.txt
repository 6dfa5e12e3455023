fovea_test(ops_spatial)
