#pragma once

#include <rondo/version.hpp>

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>

namespace rondo::detail {

using tracked_io_executor = std::decay_t<decltype(boost::asio::prefer(
    std::declval<boost::asio::io_context::executor_type>(), boost::asio::execution::outstanding_work.tracked))>;

/// As `asio::post`, but in memory from the handler's allocator if `executor` holds a `Usual`. An `any_io_executor`
/// ignores that allocator, and calls `malloc` whenever Asio's cache of two blocks is empty.
template <class Usual = boost::asio::io_context::executor_type, class Handler>
void post_with_allocator(const boost::asio::any_io_executor& executor, Handler handler) {
  if (const auto* const usual = executor.target<Usual>()) return boost::asio::post(*usual, std::move(handler));
  boost::asio::post(executor, std::move(handler));
}

}  // namespace rondo::detail
