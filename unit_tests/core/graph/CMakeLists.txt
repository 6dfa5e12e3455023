fovea_test(graph)
