fovea_test(program)
