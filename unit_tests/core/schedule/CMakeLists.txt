fovea_test(schedule)
set_tests_properties(schedule PROPERTIES COST 100) # sanitised, it is long, and so should not start last
