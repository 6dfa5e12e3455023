fovea_test(schedule)
