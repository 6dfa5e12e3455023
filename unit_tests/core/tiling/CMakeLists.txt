fovea_test(tiling)
