fovea_test(ops_signal)
