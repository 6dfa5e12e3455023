fovea_test(ops_nn)
target_sources(test_ops_nn PRIVATE ../math/cases.c)
