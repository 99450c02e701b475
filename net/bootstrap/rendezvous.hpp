#pragma once

#include "net/bootstrap/switchboard.hpp"

namespace rondo::detail {

/// Keeps a switchboard taking calls for as long as it lives. Use it from the switchboard's strand.
class listening_scope {
 public:
  explicit listening_scope(std::shared_ptr<switchboard> board);
  listening_scope(listening_scope&&) noexcept = default;
  listening_scope& operator=(listening_scope&&) = delete;
  ~listening_scope();

  const std::shared_ptr<switchboard>& board() const noexcept { return board_; }

 private:
  std::shared_ptr<switchboard> board_;
  std::uint64_t group_ = random_id();
};

struct rendezvous_result {
  listening_scope line;
  roster job;
};

/// Finds the root, starts listening, and learns who else is in the job. It runs on a strand of `executor`.
/// It may overrun `deadline` a little, to let the root say who is missing.
asio::awaitable<rendezvous_result> rendezvous(asio::any_io_executor executor, options settings, time_point deadline);

struct admitted_rank {
  std::shared_ptr<switchboard> board;
  welcome news;
};

/// Waits in the lobby of any member that `settings.root` names, until the job lets it in. It runs on a strand of
/// `executor`, until it is cancelled; `progress` always says what it is waiting for.
asio::awaitable<admitted_rank> seek_admission(asio::any_io_executor executor, options settings,
                                              std::shared_ptr<std::string> progress);

}  // namespace rondo::detail
