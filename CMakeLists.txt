cmake_minimum_required(VERSION 3.25)
project(Rondo VERSION 0.2.0 LANGUAGES CXX DESCRIPTION "Collective communication as an Asio I/O object")

option(RONDO_BUILD_APPS "Build ring_demo and the tools" ${PROJECT_IS_TOP_LEVEL})
option(RONDO_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RONDO_BUILD_TORCH "Build the PyTorch backend; pip sets this" OFF)
option(RONDO_BUILD_FUZZER "Build the libFuzzer targets; this needs clang" OFF)
option(RONDO_INSTALL "Install and package Rondo" ${PROJECT_IS_TOP_LEVEL})
option(RONDO_WERROR "Treat warnings as errors" OFF)
option(RONDO_PRECOMPILE "Use precompiled headers" ON)
set(RONDO_ASIO_DEFINITIONS "" CACHE STRING "Macros for Rondo and for all that links it, such as BOOST_ASIO_NO_TYPEID")
set(RONDO_SANITIZE "" CACHE STRING "Sanitizers for Rondo and for all that links it: address,undefined or thread")

include(GNUInstallDirs)
include(.cmake/toolchain.cmake)

find_package(Boost 1.81 REQUIRED CONFIG)
find_package(Threads REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto SSL)
find_package(spdlog REQUIRED CONFIG)
find_package(fmt REQUIRED CONFIG)
find_package(hwy REQUIRED CONFIG)

add_library(rondo STATIC)
add_library(Rondo::rondo ALIAS rondo)
set_target_properties(rondo PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(rondo PUBLIC cxx_std_20)
target_compile_definitions(rondo PUBLIC ${RONDO_ASIO_DEFINITIONS})
target_include_directories(rondo PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(rondo
  PUBLIC Boost::headers Threads::Threads
  PRIVATE OpenSSL::Crypto OpenSSL::SSL spdlog::spdlog fmt::fmt hwy::hwy ${CMAKE_DL_LIBS})
rondo_configure(rondo)
rondo_precompile(rondo)
rondo_sanitize(rondo)

set(rondo_layers runtime net collectives)
foreach(layer ${rondo_layers})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/${layer}/cuda/[^/]*$")
  target_sources(rondo PRIVATE ${sources})
  target_include_directories(rondo PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${layer}/include>)
endforeach()

set(kernel_optimisation -O3)
if(RONDO_SANITIZE)
  set(kernel_optimisation -O1)  # Halves the time to compile them.
endif()
# Highway includes these files once for each instruction set, and a fused multiply-add on some would change the bits.
set_source_files_properties(collectives/reduce/kernels.cpp runtime/os/copy.cpp PROPERTIES
  COMPILE_OPTIONS "${kernel_optimisation};-ffp-contract=off;-fno-fast-math" SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)

# It needs the kernel's header for TCP, which conflicts with the C library's.
set_source_files_properties(net/socket/tcp_status.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)

include(.cmake/cuda.cmake)

if(RONDO_BUILD_APPS)
  add_subdirectory(apps)
endif()
if(RONDO_BUILD_TORCH)
  add_subdirectory(apps/torch)
endif()
if(RONDO_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
if(RONDO_BUILD_FUZZER)
  add_subdirectory(test/fuzz)
endif()
if(RONDO_INSTALL)
  include(.cmake/install.cmake)
endif()
