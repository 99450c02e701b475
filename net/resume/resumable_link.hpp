#pragma once

#include <rondo/error.hpp>

#include "net/resume/message_queue.hpp"

#include <optional>

namespace rondo::detail {

/// A link that outlives its connections. It runs over another link, its carrier, and keeps a copy of each message until
/// the peer says that it has consumed it. If the carrier breaks, calls find nothing to do until its owner supplies a
/// new one. The two ends then tell each other how many messages have arrived, and send the rest again.
///
/// A carrier that `completes_on_delivery` needs no copies: until a send is complete its payload is still there, and
/// after that the peer has it.
///
/// A sender waits while it keeps a whole window. The acknowledgement that it needs may be behind messages that its user
/// does not want yet, so it sets those aside; the peer's window bounds them.
///
/// It has no I/O and no clock of its own. Its owner decides when a carrier is stuck, and when to give up.
class resumable_link final : public link {
 public:
  /// What the two ends say to each other, as the label of an empty message.
  struct note {
    enum class purpose : std::uint64_t { acknowledge, resume, goodbye };
    static constexpr std::uint64_t mark = 0xfdfd'fdfd'fdfd'fdfd;

    purpose kind;
    /// How many messages the sender has taken off its carriers, and how many of those its user has consumed.
    std::uint64_t received = 0;
    std::uint64_t consumed = 0;
    std::uint64_t end = mark;
  };

  struct setup {
    /// In bytes, as `message_queue` weighs them. It is the same at both ends.
    std::size_t window;
    std::shared_ptr<std::pmr::memory_resource> memory;
    /// Called when the carrier breaks, in the middle of any call.
    std::function<void()> on_break;
  };

  /// Each carrier has a generation, which is the same at both ends, and 0 for a link's first. If that one broke while
  /// it was being opened, one end begins with a later one.
  resumable_link(std::unique_ptr<link> carrier, std::uint32_t generation, setup given);
  ~resumable_link() override;
  /// Answers a peer that wants to resume a link which this end has closed.
  static void turn_down(link& carrier) noexcept;

  transport kind() const noexcept override { return carrier_->kind(); }
  std::shared_ptr<const link_gauges> gauges() const override { return carrier_->gauges(); }
  bool try_send(const label& head, std::span<const std::byte> payload, lending mode) override;
  bool try_send_optional(const label& head, std::span<const std::byte> payload) override;
  std::size_t unfinished_sends() override;
  const envelope* peek() override;
  bool receive(std::byte* destination) override;
  const std::byte* borrow() override;
  void release() override;
  wakeup prepare_sleep() override;
  /// They change with the carrier.
  std::array<int, 2> descriptors() const noexcept override { return carrier_->descriptors(); }
  bool drain() override;
  link_health check_health(time_point now, clock::duration probe_after) override;
  bool is_delivered() override;

  link& carrier() noexcept { return *carrier_; }
  std::uint32_t generation() const noexcept { return generation_; }
  /// Takes all that has arrived off the carrier.
  void set_input_aside();
  /// Goes on over a carrier of a later generation, and returns the old one.
  std::unique_ptr<link> resume(std::unique_ptr<link> carrier, std::uint32_t generation);
  /// From now on, a call that needs more from the peer than has arrived throws `why`.
  void give_up(failure why);

  /// Does what is left to do for messages that its user has finished with. True if that got anywhere.
  bool work();
  bool has_work() const noexcept;
  /// Why the carrier is of no more use.
  const std::optional<failure>& breakage() const noexcept { return breakage_; }
  /// The peer lacks a message that is not kept, so another carrier would not help.
  bool is_beyond_mending() const noexcept { return is_beyond_mending_; }
  /// The peer has said goodbye, or has been given up.
  bool is_over() const noexcept { return end_.has_value(); }
  /// Whether the peer's host may lack a message that was accepted, and that is not optional.
  bool owes_messages() const noexcept { return std::max(known_received_, delivered_) < needed_; }
  /// Changes whenever the peer shows that it has got further, or that it has everything.
  std::uint64_t progress() const noexcept { return progress_; }

 private:
  std::uint64_t accepted() const noexcept { return acknowledged_ + kept_.size(); }
  bool is_caught_up() const noexcept { return !breakage_ && !owes_resume_ && !awaits_resume_ && handed_ == accepted(); }
  bool stall();
  void record_news() noexcept;

  template <class Use>
  auto unless_broken(Use use) -> decltype(use());
  void record_breakage(failure cause);
  void stop_reading(failure why);

  bool hand_over(const label& head, std::span<const std::byte> payload);
  bool tell(note::purpose kind);
  void retire_sends();
  void check_delivery();
  void catch_up();

  const envelope* next_on_carrier();
  void hear(const note& said);
  void look_for_notes();
  void consume();

  std::unique_ptr<link> carrier_;
  std::uint32_t generation_;
  std::size_t window_;
  /// How much is consumed between two acknowledgements.
  std::size_t batch_;
  std::function<void()> on_break_;
  std::optional<failure> breakage_;
  std::optional<failure> end_;
  bool is_beyond_mending_ = false;
  bool has_heard_peer_ = false;
  bool is_reading_ = true;
  bool owes_resume_;
  bool awaits_resume_;
  /// This end's resume note may not have arrived. The peer may need it to learn that its last sends are complete.
  bool is_resume_under_way_ = false;
  bool is_drained_ = false;
  bool has_said_goodbye_ = false;

  // Sending. The counts are of messages since the link began.
  message_queue kept_;
  /// Consumed by the peer's user, and no longer kept.
  std::uint64_t acknowledged_ = 0;
  /// Taken off a carrier by the peer, as it last said.
  std::uint64_t known_received_ = 0;
  /// In the peer's kernel, when this carrier was last asked.
  std::uint64_t delivered_ = 0;
  /// Up to the last that is not optional.
  std::uint64_t needed_ = 0;
  /// Reported to the user as complete.
  std::uint64_t completed_ = 0;
  /// Given to the carrier. Resuming takes this back to what the peer has received.
  std::uint64_t handed_ = 0;
  /// For each of the carrier's unfinished sends, notes too: `handed_` before it.
  boost::circular_buffer<std::uint64_t> in_flight_;
  std::size_t sent_since_look_ = 0;
  std::uint64_t progress_ = 0;
  /// Its user has a message that is waiting to be accepted.
  bool has_refused_send_ = false;

  // Receiving.
  message_queue set_aside_;
  std::uint64_t consumed_ = 0;
  std::size_t consumed_since_note_ = 0;
  std::optional<envelope> head_;
  /// Where the carrier has put part of a message, which it therefore cannot lend.
  std::optional<std::byte*> destination_;

  /// A call has found nothing to do, and the link has since got further by itself. No descriptor would announce that.
  bool is_awaited_ = false;
  bool has_news_ = false;
  /// Counts all that could be news.
  std::uint64_t steps_ = 0;
};

}  // namespace rondo::detail
