add_executable(bench_tests ${CMAKE_CURRENT_LIST_DIR}/method_test.cpp)
target_link_libraries(bench_tests PRIVATE rondo_test_support)
rondo_configure(bench_tests)
rondo_add_test(apps/bench/method_test bench_tests)
