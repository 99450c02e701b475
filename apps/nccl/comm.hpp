#pragma once

#include "apps/nccl/forming.hpp"
#include "apps/nccl/handle_table.hpp"
#include "apps/nccl/operation.hpp"
#include "apps/nccl/settings.hpp"
#include "apps/nccl/shared_context.hpp"

#include <boost/asio/cancellation_signal.hpp>

#include <atomic>
#include <condition_variable>

namespace rondo::nccl {

/// What an `ncclComm_t` stands for. It exists before it has formed, so that it can be polled and aborted meanwhile.
/// Any thread may call any function.
class comm : public std::enable_shared_from_this<comm> {
 public:
  comm(nccl::settings chosen, std::weak_ptr<shared_context> loop)
      : settings(std::move(chosen)), loop_(std::move(loop)) {}

  /// Starts to form. Until it has, `parent` counts as in progress too, and stopping that gives up this.
  void form(formation way, const std::shared_ptr<comm>& parent);
  /// Waits until it has formed, and throws if it could not.
  membership& formed();
  /// The same, but it also throws after `finalize` or `stop`.
  communicator& usable();

  /// Whether it is forming, or a communicator is being made from it. Throws its failure, unless it was revoked.
  bool poll();
  bool is_revoked() const;

  /// Held while a call is at work on it.
  std::shared_ptr<void> occupy();

  void finalize();
  /// Starts the goodbye, if one is due. An empty future means that none is.
  future<void> start_closing();
  /// Ends whatever is under way. If nothing was, it starts the goodbye, and else returns an empty future.
  future<void> start_leaving(std::string_view action, call_options goodbye = {});
  /// The same, but it returns once nothing touches the buffers.
  void stop(std::string_view action);
  void revoke();

  const nccl::settings settings;
  handle_table<multiplier> multipliers{ncclNumOps};
  handle_table<std::shared_ptr<registration>> registrations;

 private:
  enum class phase { planned, forming, settled };

  void conclude(std::exception_ptr thrown, membership result);
  void give_up_forming();
  bool is_forming() const;

  std::weak_ptr<shared_context> loop_;
  mutable std::mutex mutex_;
  std::condition_variable settled_;
  phase phase_ = phase::planned;
  std::optional<failure> forming_failure_;
  membership membership_;
  /// What ended its use, such as "aborted".
  std::string ending_;
  bool is_revoked_ = false;
  /// Not even a shrink can use it.
  bool is_gone_ = false;
  std::atomic<int> calls_at_work_ = 0;
  std::vector<std::weak_ptr<comm>> children_;
  /// Only handlers touch it.
  boost::asio::cancellation_signal cancel_forming_;
};

/// Only logs a failure, since the communicator has ended all the same. `goodbye` may be empty.
void await_goodbye(future<void> goodbye, log_level of_failure);

}  // namespace rondo::nccl
