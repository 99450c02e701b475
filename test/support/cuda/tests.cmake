# The emulated CUDA runtime, and the tests that run on it and on a GPU.

if(NOT RONDO_CUDA)
  rondo_add_test(cuda/all sh -c "echo 'skipped: this build has no CUDA (RONDO_CUDA is off)' && exit 77")
  return()
endif()

# Stands in for CUDA::cudart. It is shared, so that a test and a library that it loads see the same devices.
file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/emulator/*.cpp)
add_library(rondo_emulated_cudart SHARED ${sources})
set_target_properties(rondo_emulated_cudart PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(rondo_emulated_cudart PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(rondo_emulated_cudart SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(rondo_emulated_cudart PRIVATE Boost::headers fmt::fmt Threads::Threads)
rondo_configure(rondo_emulated_cudart)
rondo_sanitize(rondo_emulated_cudart)

# rondo_add_emulated_kernels(TARGET FILE.cu...) is to the emulated runtime what rondo_add_kernels is to NVIDIA's.
function(rondo_add_emulated_kernels target)
  set(options -ffp-contract=off -fno-strict-aliasing -Wno-unknown-pragmas)
  if(NOT RONDO_SANITIZE MATCHES undefined)
    # A misaligned access faults on a GPU.
    list(APPEND options -fsanitize=alignment -fsanitize-undefined-trap-on-error)
  endif()
  foreach(kernel ${ARGN})
    cmake_path(ABSOLUTE_PATH kernel)
    cmake_path(GET kernel STEM name)
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/emulated_kernels/${target}/${name}.cpp)
    file(CONFIGURE OUTPUT ${wrapper} CONTENT
      "#include \"test/support/cuda/emulator/device_code.hpp\"\n#include \"${kernel}\"\n")
    set_source_files_properties(${wrapper} PROPERTIES
      COMPILE_OPTIONS "${options}" SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
    target_sources(${target} PRIVATE ${wrapper})
  endforeach()
  target_link_libraries(${target} PRIVATE rondo_emulated_cudart)
endfunction()

# Stands in for Rondo::cuda.
add_library(rondo_emulated_cuda STATIC $<TARGET_OBJECTS:rondo_cuda_objects>)
set_target_properties(rondo_emulated_cuda PROPERTIES POSITION_INDEPENDENT_CODE ON LINKER_LANGUAGE CXX)
target_link_libraries(rondo_emulated_cuda PUBLIC rondo rondo_emulated_cudart)
rondo_add_emulated_kernels(rondo_emulated_cuda ${rondo_kernels})
rondo_configure(rondo_emulated_cuda)

function(rondo_configure_cuda_test target)
  target_link_libraries(${target} PRIVATE rondo_test_support)
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  rondo_configure(${target})
  if(RONDO_PRECOMPILE)
    target_precompile_headers(${target} REUSE_FROM rondo_test_support)
  endif()
endfunction()

add_library(rondo_gpu_support OBJECT ${CMAKE_CURRENT_LIST_DIR}/gpu.cpp)
rondo_configure_cuda_test(rondo_gpu_support)
add_library(rondo_real_gpu_support OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/real_gpu.cpp)
rondo_configure_cuda_test(rondo_real_gpu_support)

# rondo_add_cuda_tests([PREFIX nccl_] SOURCES FILE... EMULATED LIBRARY... REAL LIBRARY... [USES LIBRARY...])
#
# Compiles the sources once, with what USES names, and links them twice:
#   <PREFIX>cuda_tests, with the EMULATED libraries, where each <suite>_test.cpp is the test cuda/<suite>_test;
#   <PREFIX>gpu_tests, with the REAL ones, where it is gpu/<suite>_test, has the label gpu, and goes into the bundle.
# Files named *_emulated_test.cpp go only into the first. A sanitized build has no second.
function(rondo_add_cuda_tests)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" PREFIX "SOURCES;EMULATED;REAL;USES")
  set(portable ${arg_SOURCES})
  list(FILTER portable EXCLUDE REGEX "_emulated_test\\.cpp$")
  set(emulated_only ${arg_SOURCES})
  list(FILTER emulated_only INCLUDE REGEX "_emulated_test\\.cpp$")
  set(objects ${arg_PREFIX}cuda_test_objects)
  set(emulated ${arg_PREFIX}cuda_tests)
  set(real ${arg_PREFIX}gpu_tests)

  add_executable(${emulated} ${emulated_only})
  target_link_libraries(${emulated} PRIVATE rondo_gpu_support ${arg_USES} ${arg_EMULATED} rondo_emulated_cudart)
  rondo_configure_cuda_test(${emulated})
  if(portable)
    add_library(${objects} OBJECT ${portable})
    target_link_libraries(${objects} PRIVATE ${arg_USES})
    rondo_configure_cuda_test(${objects})
    target_link_libraries(${emulated} PRIVATE ${objects})
  endif()
  if(portable AND NOT RONDO_SANITIZE)
    add_executable(${real})
    target_link_libraries(${real} PRIVATE
      ${objects} rondo_gpu_support rondo_real_gpu_support rondo_test_support ${arg_USES} ${arg_REAL} CUDA::cudart_static)
    set_property(GLOBAL APPEND PROPERTY rondo_gpu_programs ${real})
  endif()

  list(FILTER arg_SOURCES INCLUDE REGEX "_test\\.cpp$")
  foreach(source ${arg_SOURCES})
    cmake_path(GET source STEM suite)
    rondo_add_test(cuda/${suite} ${emulated} --run_test=${suite})
    if(TARGET ${real} AND source IN_LIST portable)
      rondo_add_test(gpu/${suite} ${real} --run_test=${suite})
      set_tests_properties(gpu/${suite} PROPERTIES LABELS gpu)
      set_property(GLOBAL APPEND PROPERTY rondo_gpu_suites "${real} ${suite}")
    endif()
  endforeach()
endfunction()

# Any other .cpp file beside the tests is a helper of theirs.
file(GLOB sources CONFIGURE_DEPENDS runtime/cuda/*.cpp collectives/cuda/*.cpp ${CMAKE_CURRENT_LIST_DIR}/self_test/*.cpp)
rondo_add_cuda_tests(SOURCES ${sources} EMULATED rondo_emulated_cuda REAL rondo_cuda)
rondo_add_emulated_kernels(cuda_tests ${CMAKE_CURRENT_LIST_DIR}/self_test/probe_kernel.cu)

if(RONDO_BUILD_APPS AND NOT RONDO_SANITIZE)
  include(${CMAKE_CURRENT_LIST_DIR}/bundle/bundle.cmake)
endif()
