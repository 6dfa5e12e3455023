add_executable(test_endurance endurance.c)
target_link_libraries(test_endurance PRIVATE test_support)

get_property(plugins GLOBAL PROPERTY FOVEA_PLUGINS)
add_dependencies(test_endurance ${plugins})
list(FILTER plugins EXCLUDE REGEX _format_)
foreach(plugin ${plugins})
  string(REPLACE fovea_ "" backend ${plugin})
  add_test(NAME endurance_${backend} COMMAND test_endurance)
  set_tests_properties(endurance_${backend} PROPERTIES LABELS unsanitized ENVIRONMENT
    "FOVEA_TEST_BACKEND=${backend};${driver_caches}")
endforeach()
