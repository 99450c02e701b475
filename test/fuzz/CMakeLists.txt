# One program holds all the targets. docs/building.md says how to run them.

target_compile_options(rondo PUBLIC -fsanitize=fuzzer-no-link)

add_executable(rondo_fuzzer main.cpp text.cpp wire.cpp launchers.cpp rdma.cpp run.cpp ../support/fake_fabric.cpp
  ../support/fake_verbs.cpp ../../apps/run/hosts.cpp ../../apps/run/message.cpp)
target_include_directories(rondo_fuzzer PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(rondo_fuzzer PRIVATE Rondo::rondo fmt::fmt)
target_link_options(rondo_fuzzer PRIVATE -fsanitize=fuzzer)
rondo_configure(rondo_fuzzer)
