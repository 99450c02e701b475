#pragma once

#include <rondo/options.hpp>

#include "runtime/log/logger.hpp"
#include "runtime/os/clock.hpp"

#include <boost/asio/awaitable.hpp>

#include <string_view>

namespace rondo::detail {

namespace asio = boost::asio;

/// A join that has waited for so long says what it is waiting for.
inline constexpr std::chrono::milliseconds wait_worth_a_warning{2500};

/// One join's dealings with a launcher.
///
/// All its waits look again after a pause. Two of the three stores offer nothing that a reactor may watch: libpmix has
/// no descriptor, and Asio would make PMI's non-blocking under an MPI library that shares it.
class launcher_meeting {
 public:
  launcher_meeting(const options& settings, time_point deadline, unsigned join_number, logger log)
      : settings_(settings), deadline_(deadline), join_number_(join_number), log_(std::move(log)) {}

  const options& settings() const noexcept { return settings_; }
  const logger& log() const noexcept { return log_; }
  /// Counts this process's joins through a launcher, which all ranks make in the same order.
  unsigned join_number() const noexcept { return join_number_; }

  /// Sleeps for a fraction of the time since `began`. Throws after the deadline, naming `awaited`, or after an abort.
  asio::awaitable<void> pause(time_point began, std::string_view awaited);

  /// These leave the flags of `stream` as they are.
  asio::awaitable<void> send(int stream, std::string_view data);
  /// At least one byte, and at most `most`.
  asio::awaitable<std::string> receive(int stream, std::size_t most, std::string_view awaited);

 private:
  const options& settings_;
  time_point deadline_;
  unsigned join_number_;
  logger log_;
  bool has_warned_ = false;
};

}  // namespace rondo::detail
