# Each folder with a main.cpp is a program, and so is each file in examples/. All land in <build>/apps/.

find_package(CLI11 REQUIRED CONFIG)

add_custom_target(rondo_apps)

function(rondo_add_app name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE Rondo::rondo CLI11::CLI11 fmt::fmt)
  rondo_configure(${name})
  # Optimising CLI11 takes half a minute a program, and only the benchmarks have anything to gain.
  if(NOT name MATCHES "perf|bench")
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
  add_dependencies(rondo_apps ${name})
  if(RONDO_INSTALL AND name MATCHES ^rondo- AND NOT name STREQUAL rondo-bench)
    # Libraries from outside the system's folders, such as conda's, must still be found.
    set_target_properties(${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${name})
  endif()
endfunction()

file(GLOB mains CONFIGURE_DEPENDS */main.cpp)
foreach(main ${mains})
  cmake_path(GET main PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  if(NOT name STREQUAL ring_demo)
    set(name rondo-${name})
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  rondo_add_app(${name} ${sources})
endforeach()

if(RONDO_CUDA)
  target_link_libraries(rondo-perf PRIVATE Rondo::cuda)
  target_compile_definitions(rondo-perf PRIVATE RONDO_PERF_CUDA)
endif()

file(GLOB examples CONFIGURE_DEPENDS examples/*.cpp)
foreach(example ${examples})
  cmake_path(GET example STEM name)
  rondo_add_app(${name} ${example})
endforeach()

add_subdirectory(nccl)
