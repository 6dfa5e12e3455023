fovea_test(ops_flow)
