# How Rondo's own targets are compiled. Only a sanitizer reaches a project that embeds Rondo.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_CXX_EXTENSIONS OFF)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(RONDO_CCACHE ccache)
  if(RONDO_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # Without this sloppiness ccache refuses every file that uses a precompiled header.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${RONDO_CCACHE})
  endif()
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  get_directory_property(inherited_options COMPILE_OPTIONS)
  if(NOT " ${CMAKE_CXX_FLAGS};${inherited_options}" MATCHES "[ ;:]-O")
    message(STATUS "Rondo: no build type is set, so Rondo alone is compiled with -O2")
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O2>)
  endif()
endif()

function(rondo_configure target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers $<$<BOOL:${RONDO_WERROR}>:-Werror>)
  # g++ 12 takes the recycling allocator of Asio's coroutine frames for a mismatch.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-mismatched-new-delete>)
  if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # g++ takes an included source for a header, and warns of each coroutine that holds a file-local type.
    target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
  endif()
endfunction()

# Precompiles Asio and the standard library, and any further headers given.
function(rondo_precompile target)
  if(RONDO_PRECOMPILE)
    target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/.cmake/precompiled.hpp ${ARGN})
  endif()
endfunction()

# Public, since code with and without a sanitizer does not mix.
function(rondo_sanitize target)
  if(RONDO_SANITIZE)
    # g++ warns that TSan ignores the fences in Asio, which no synchronisation of Rondo's relies on.
    target_compile_options(${target} PUBLIC
      -fsanitize=${RONDO_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
    target_link_options(${target} PUBLIC -fsanitize=${RONDO_SANITIZE})
  endif()
endfunction()
