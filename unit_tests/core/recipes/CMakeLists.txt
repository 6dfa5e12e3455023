fovea_test(recipes)
