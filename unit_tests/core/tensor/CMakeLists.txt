fovea_test(tensor)
