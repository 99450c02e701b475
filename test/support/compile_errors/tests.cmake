if(NOT RONDO_SANITIZE)
  rondo_add_test(compile_errors/element_test bash ${CMAKE_CURRENT_LIST_DIR}/element_test.sh ${CMAKE_CXX_COMPILER}
    "$<JOIN:$<TARGET_PROPERTY:rondo,INCLUDE_DIRECTORIES>,:>")
endif()
