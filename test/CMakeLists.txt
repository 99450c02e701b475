# One Boost.Test program for each layer. Each file <name>_test.cpp holds the suite <name>_test, which is one CTest test.
# So is each script apps/**/<name>_test.sh, which gets the folder of the built programs as $1.
# A test that exits with 77 counts as skipped, and prints why.

find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS unit_test_framework)

function(rondo_add_test name)
  # These run other people's programs and libraries, which are not built for a sanitizer.
  if(RONDO_SANITIZE AND name MATCHES "launcher|locate_root|packaging|released")
    return()
  endif()
  # This has one thread, and is slow under TSan.
  if(RONDO_SANITIZE STREQUAL thread AND name MATCHES kernels)
    return()
  endif()
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
endfunction()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(rondo_test_support STATIC ${support_sources})
target_include_directories(rondo_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(rondo_test_support PUBLIC Rondo::rondo Boost::unit_test_framework fmt::fmt hwy::hwy)
# The reference reductions must round as the kernels do.
target_compile_options(rondo_test_support PUBLIC -ffp-contract=off)
# Optimising the tests further would cost more time than it saves.
target_compile_options(rondo_test_support PUBLIC $<$<CONFIG:Release>:-O1>)
rondo_configure(rondo_test_support)
rondo_precompile(rondo_test_support <boost/test/unit_test.hpp>)

foreach(layer ${rondo_layers})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*_test.cpp)
  list(FILTER sources EXCLUDE REGEX "/${layer}/cuda/[^/]*$")
  add_executable(${layer}_tests ${sources})
  target_link_libraries(${layer}_tests PRIVATE rondo_test_support)
  rondo_configure(${layer}_tests)
  if(RONDO_PRECOMPILE)
    target_precompile_headers(${layer}_tests REUSE_FROM rondo_test_support)
  endif()
  foreach(source ${sources})
    cmake_path(GET source STEM suite)
    rondo_add_test(${layer}/${suite} ${layer}_tests --run_test=${suite})
  endforeach()
endforeach()

if(RONDO_BUILD_APPS)
  file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} apps/*_test.sh)
  foreach(script ${scripts})
    cmake_path(REMOVE_EXTENSION script OUTPUT_VARIABLE name)
    rondo_add_test(${name} bash ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR}/apps)
  endforeach()
endif()

# Tests that need more than that.
file(GLOB recipes CONFIGURE_DEPENDS support/*/tests.cmake)
file(GLOB app_recipes CONFIGURE_DEPENDS apps/*/tests.cmake)
foreach(recipe ${recipes} ${app_recipes})
  include(${recipe})
endforeach()

# The packaging test builds these outside the checkout. The target is here so that the linter sees their source.
add_library(rondo_consumer OBJECT EXCLUDE_FROM_ALL apps/consumer/main.cpp apps/consumer/cuda.cpp)
set_target_properties(rondo_consumer PROPERTIES UNITY_BUILD OFF)
target_link_libraries(rondo_consumer PRIVATE Rondo::rondo)

# The tutorial's programs, for apps/tutorial_test.
if(RONDO_BUILD_APPS)
  foreach(name blocking awaiting surviving)
    add_executable(tutorial_${name} apps/tutorial/${name}.cpp)
    target_link_libraries(tutorial_${name} PRIVATE Rondo::rondo)
    rondo_configure(tutorial_${name})
    target_compile_options(tutorial_${name} PRIVATE -O0)
  endforeach()
endif()

# This is for the linter too: linking the fuzzers takes clang and RONDO_BUILD_FUZZER.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
add_library(rondo_fuzz_objects OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(rondo_fuzz_objects PRIVATE rondo_test_support)
