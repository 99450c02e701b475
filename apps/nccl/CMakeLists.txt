# A drop-in libnccl.so.2, built against the installed nccl.h. It lands in <build>/apps/nccl/.

if(NOT RONDO_CUDA)
  return()
endif()
find_path(RONDO_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} DOC "The folder of NVIDIA's nccl.h")
if(RONDO_NCCL_INCLUDE_DIR)
  file(STRINGS ${RONDO_NCCL_INCLUDE_DIR}/nccl.h has_revoke REGEX NCCL_REVOKE_DEFAULT)
endif()
if(NOT has_revoke)
  message(STATUS "Not building libnccl.so.2: set RONDO_NCCL_INCLUDE_DIR to the folder of nccl.h 2.28.9 or later")
  return()
endif()

add_library(rondo_nccl_header INTERFACE)
target_include_directories(rondo_nccl_header SYSTEM INTERFACE ${RONDO_NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})

# Compiled once for both NVIDIA's runtime and the tests' emulated one.
file(GLOB sources CONFIGURE_DEPENDS *.cpp api/*.cpp)
add_library(rondo_nccl_objects OBJECT ${sources})
set_target_properties(rondo_nccl_objects PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(rondo_nccl_objects PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(rondo_nccl_objects PRIVATE Rondo::rondo rondo_nccl_header fmt::fmt OpenSSL::Crypto)
rondo_configure(rondo_nccl_objects)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(rondo_nccl SHARED $<TARGET_OBJECTS:rondo_nccl_objects>)
rondo_add_kernels(rondo_nccl scale.cu)
set_target_properties(rondo_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2 LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
target_link_libraries(rondo_nccl PUBLIC rondo_nccl_header PRIVATE Rondo::cuda fmt::fmt OpenSSL::Crypto)
# Its thread outlives a dlclose.
target_link_options(rondo_nccl PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
add_dependencies(rondo_apps rondo_nccl)

add_library(rondo_nccl_example OBJECT example/single_process.cpp)
target_link_libraries(rondo_nccl_example PRIVATE rondo_nccl_header)
rondo_configure(rondo_nccl_example)
add_executable(nccl_single_process $<TARGET_OBJECTS:rondo_nccl_example>)
target_link_libraries(nccl_single_process PRIVATE rondo_nccl CUDA::cudart_static)
rondo_sanitize(nccl_single_process)
add_dependencies(rondo_apps nccl_single_process)

if(RONDO_INSTALL)
  # No loader looks there by itself, so it never shadows NVIDIA's by accident.
  install(TARGETS rondo_nccl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/rondo/nccl)
endif()
