fovea_test(plan)
