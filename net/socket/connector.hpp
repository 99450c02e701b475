#pragma once

#include "net/socket/connection.hpp"
#include "net/socket/interest.hpp"
#include "net/socket/states.hpp"

namespace rondo::detail {

/// One connect, with its retries and its handshake. No call blocks, and the caller tells the time.
class connector {
 public:
  /// `state`, `settings` and `terms` must outlive it.
  connector(state_tracker& state, const socket_options& settings, const handshake_terms& terms, const address& remote,
            time_point now);

  /// Goes as far as it can, and may replace its descriptor. Throws once the connect has failed for good.
  std::optional<connection> advance(time_point now);
  interest awaited() const noexcept;
  int native_handle() const noexcept { return stream_.get(); }

 private:
  void dial(time_point now);
  void check_answer(time_point now);
  std::optional<connection> greet(time_point now);
  void retry_after(int problem, time_point now);
  [[noreturn]] void raise_deadline() const;

  state_tracker& state_;
  const socket_options& settings_;
  const handshake_terms& terms_;
  address remote_;
  time_point deadline_;
  time_point next_attempt_;
  std::chrono::milliseconds backoff_;
  std::int64_t refusals_ = 0;
  std::int64_t time_outs_ = 0;
  std::string last_problem_;
  byte_stream stream_;
  std::optional<handshake> greeting_;
};

}  // namespace rondo::detail
