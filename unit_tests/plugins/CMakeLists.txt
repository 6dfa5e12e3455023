fovea_test(plugins)
target_compile_definitions(test_plugins PRIVATE FAULTY="${CMAKE_CURRENT_BINARY_DIR}/faulty"
                                                SUFFIX="${CMAKE_SHARED_MODULE_SUFFIX}")

foreach(fault no_entry newer taken_backend taken_operator halfway)
  add_library(faulty_${fault} MODULE faulty/plugin.c)
  string(TOUPPER ${fault} upper)
  target_compile_definitions(faulty_${fault} PRIVATE ${upper})
  target_link_libraries(faulty_${fault} PRIVATE fovea)
  set_target_properties(faulty_${fault} PROPERTIES OUTPUT_NAME ${fault} PREFIX "" LIBRARY_OUTPUT_DIRECTORY faulty)
  add_dependencies(test_plugins faulty_${fault})
endforeach()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/faulty/text${CMAKE_SHARED_MODULE_SUFFIX} "This is no shared library.\n")
