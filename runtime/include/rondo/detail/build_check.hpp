#pragma once

// Rondo and the program that uses it share Asio's objects, so both must be compiled with the same Boost and the same
// layout-changing macros. Each file refers to one function for each such property, whose type holds the value that
// the file sees. The library defines only its own values, so a difference is a link error that names the property.

#include <rondo/detail/asio_internals.hpp>

#include <boost/config/helper_macros.hpp>
#include <boost/version.hpp>

#include <string_view>

// clang-format off
#define RONDO_FOR_EACH_BUILD_PROPERTY(value, flag) \
  value(BOOST_VERSION) \
  value(BOOST_ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE) \
  flag(BOOST_ASIO_HAS_THREADS) \
  flag(BOOST_ASIO_HAS_EPOLL) \
  flag(BOOST_ASIO_HAS_EVENTFD) \
  flag(BOOST_ASIO_HAS_TIMERFD) \
  flag(BOOST_ASIO_HAS_IO_URING) \
  flag(BOOST_ASIO_CUSTOM_HANDLER_TRACKING) \
  flag(BOOST_ASIO_DISABLE_AWAITABLE_FRAME_RECYCLING) \
  flag(BOOST_ASIO_DISABLE_BOOST_ALIGN) \
  flag(BOOST_ASIO_DISABLE_SMALL_BLOCK_RECYCLING) \
  flag(BOOST_ASIO_DISABLE_STD_ALIGNED_ALLOC) \
  flag(BOOST_ASIO_DISABLE_STD_ATOMIC) \
  flag(BOOST_ASIO_DISABLE_STD_MUTEX_AND_CONDVAR) \
  flag(BOOST_ASIO_DISABLE_THREAD_KEYWORD_EXTENSION) \
  flag(BOOST_ASIO_ENABLE_BUFFER_DEBUGGING) \
  flag(BOOST_ASIO_ENABLE_HANDLER_TRACKING) \
  flag(BOOST_ASIO_ENABLE_VERSION_NAMESPACE) \
  flag(BOOST_ASIO_NO_TYPEID) \
  flag(BOOST_ASIO_SEPARATE_COMPILATION) \
  flag(BOOST_ASIO_USE_TS_EXECUTOR_AS_DEFAULT)
// clang-format on

namespace rondo::detail {

template <auto Value>
struct compiled_as {};

// Hidden, so that linking a shared library fails too.
#pragma GCC visibility push(hidden)
namespace rondo_was_built_differently {

// A macro is defined if it expands to anything but its own name.
#define RONDO_DECLARE_VALUE(macro)               \
  using value_of_##macro = compiled_as<(macro)>; \
  void this_programs_##macro(value_of_##macro);
#define RONDO_DECLARE_FLAG(macro)                                                           \
  using value_of_##macro = compiled_as<std::string_view(#macro) != BOOST_STRINGIZE(macro)>; \
  void this_programs_##macro(value_of_##macro);
// Neither the compiler nor the linker's --gc-sections may drop the reference.
#define RONDO_REFER_TO(macro) [[gnu::used, gnu::retain]] static constexpr auto needs_##macro = &this_programs_##macro;

RONDO_FOR_EACH_BUILD_PROPERTY(RONDO_DECLARE_VALUE, RONDO_DECLARE_FLAG)
RONDO_FOR_EACH_BUILD_PROPERTY(RONDO_REFER_TO, RONDO_REFER_TO)

#undef RONDO_DECLARE_VALUE
#undef RONDO_DECLARE_FLAG
#undef RONDO_REFER_TO

}  // namespace rondo_was_built_differently
#pragma GCC visibility pop

}  // namespace rondo::detail
