#pragma once

#include "net/address/route.hpp"
#include "net/bootstrap/frames.hpp"
#include "runtime/os/clock.hpp"

namespace rondo::detail {

/// A connection to a rank's listener, which has said who it is.
struct answered_call {
  socket connection;
  std::uint64_t callee = 0;
  route way;
};

/// The addresses to try here for those that a rank offered, names resolved. Throws only if there are none.
asio::awaitable<std::vector<address>> expand(std::vector<std::string> offered, address_family family);

/// Has a dial tell a silent host from a busy process, for which the kernel still answers.
struct host_check {
  /// A route fails if its host does not answer this soon, or later falls silent for this long.
  clock::duration answer_within;
  clock::duration longest_silence;
  /// Set by the dial, and told to `on_answer`, if by then a host's kernel had taken a connection and its first bytes.
  bool has_answered = false;
  std::function<void()> on_answer;
};

/// Tries the routes in order, each a moment after the last or as soon as that has failed, and keeps the first that
/// answers as `callee`, or as anyone if that is 0. Otherwise the error says what became of each.
/// If some have a source, the others are only fallbacks.
asio::awaitable<answered_call> dial_any(std::vector<route> routes, socket_options settings, std::uint64_t callee,
                                        time_point deadline = never, host_check* check = nullptr);

/// Whether trying again could help.
bool is_transient(error_code code) noexcept;

}  // namespace rondo::detail
