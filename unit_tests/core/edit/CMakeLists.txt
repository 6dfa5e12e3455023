fovea_test(edit)
