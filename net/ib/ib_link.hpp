#pragma once

#include "net/ib/ib_sender.hpp"
#include "runtime/verbs/completion_set.hpp"

namespace rondo::detail {

/// A link over one or more rails.
///
/// A small message is a send into one of the peer's slots, on the first rail. Large ones take the rails in turn, and
/// are written to a ring that the peer pins when it is asked to. The receiver learns of either from a completion, never
/// from memory. Credit returns with whatever goes the other way, or else in an empty send.
///
/// A send is complete once the peer's adapter has acknowledged it. A queue pair does not show that its peer has ended,
/// so the socket that set the link up stays open for that.
class ib_link final : public link {
 public:
  /// The rails complete to `completions`. They may be connected later, and then `start` must follow.
  ib_link(std::vector<rail> rails, std::shared_ptr<verbs::completion_set> completions, const ib_sender::setup& given);
  ~ib_link() override;

  std::span<rail> rails() noexcept { return rails_; }
  void start(descriptor connection) noexcept { connection_ = std::move(connection); }

  transport kind() const noexcept override { return transport::ib; }
  std::string describe() const override;
  bool try_send(const label& head, std::span<const std::byte> payload, lending mode) override;
  std::size_t unfinished_sends() override;
  const envelope* peek() override;
  bool receive(std::byte* destination) override;
  const std::byte* borrow() override { return receiver_.front()->payload; }
  void release() override;
  wakeup prepare_sleep() override;
  std::array<int, 2> descriptors() const noexcept override { return {completions_->file(), connection_.get()}; }
  bool drain() override;

  link_health check_health(time_point now, clock::duration probe_after) override;
  bool is_delivered() override;
  bool completes_on_delivery() const noexcept override { return true; }
  void abandon() noexcept override;

 private:
  /// The last message on the socket. It may overtake completions, so it says how many messages got through.
  struct farewell {
    std::uint64_t received = 0;
    std::uint64_t delivered = 0;
  };
  /// When a rail last showed that it works, and how many requests it had retired by then.
  struct sign_of_life {
    time_point when = never;
    std::uint64_t retired = 0;
  };

  /// Does `work`. What goes wrong is kept for whoever it stops.
  template <class Work>
  void guarded(Work work) noexcept;
  void poll() noexcept;
  void take(std::size_t rail_index, const ibv_wc& completion);
  void take_arrival(std::size_t rail_index, const ibv_wc& completion);
  void send_notices();
  void fail(failure cause, bool is_flush = false) noexcept;
  bool take_news() noexcept;
  void listen() noexcept;
  void say_farewell() noexcept;
  bool has_ended() const noexcept { return fault_ || peers_farewell_; }
  [[noreturn]] void raise_end();

  descriptor connection_;
  std::shared_ptr<verbs::completion_set> completions_;
  std::uint32_t largest_message_;
  std::vector<rail> rails_;
  ib_receiver receiver_;
  ib_sender sender_;
  /// A request for a ring that has yet to be answered.
  std::optional<ring_layout> ring_request_;
  std::array<sign_of_life, most_rails> signs_of_life_{};

  /// What the user has been shown, or woken for. One call may take in what another was waiting for.
  struct {
    std::uint64_t received = 0;
    std::uint64_t completed = 0;
    /// `completions_taken_` when the last send was refused, unless one has been accepted since.
    std::optional<std::uint64_t> refused_at;
    bool has_ended = false;
  } shown_;
  std::uint64_t completions_taken_ = 0;

  std::optional<failure> fault_;
  bool fault_is_a_flush_ = false;
  /// Set once the socket has ended.
  std::optional<farewell> peers_farewell_;
  bool was_reset_ = false;
  bool said_farewell_ = false;
};

}  // namespace rondo::detail
