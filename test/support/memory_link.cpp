#include "test/support/memory_link.hpp"

#include "net/resume/resumable_link.hpp"

#include <algorithm>
#include <bit>
#include <deque>

namespace rondo::test {
namespace {

using namespace detail;

struct queued_message {
  envelope head;
  /// The sender's buffer, until it has been copied.
  const std::byte* source;
  bool lent;
  std::vector<std::byte> copy;
  bool complete = false;
  /// The receiver's kernel has it.
  bool is_delivered = false;
  /// Its end will never come.
  bool is_torn = false;

  bool is_note() const { return std::bit_cast<resumable_link::note>(head.label).end == resumable_link::note::mark; }

  void spoil() {
    copy.assign(head.size, std::byte{0x5a});
    source = copy.data();
  }

  void take_copy() {
    if (std::exchange(complete, true)) return;
    copy.assign(source, source + head.size);
    source = copy.data();
  }
};

struct one_way {
  std::deque<queued_message> messages;
  std::size_t capacity = 1;
  bool closed = false;
  std::size_t unfinished_at_reset = 0;
  bool like_rdma = false;

  void deliver_one() {
    const auto next = std::ranges::find(messages, false, &queued_message::complete);
    if (next == messages.end()) return;
    next->take_copy();
    next->is_delivered = true;
  }

  void drop_undelivered() {
    std::erase_if(messages, [](const queued_message& each) { return !each.is_delivered; });
  }

  void tear(dice& random) {
    unfinished_at_reset = messages.end() - std::ranges::find(messages, false, &queued_message::complete);
    if (like_rdma) {
      if (random.one_in(2)) deliver_one();  // Its acknowledgement is lost.
      return drop_undelivered();
    }
    auto lost = std::ranges::find(messages, false, &queued_message::is_delivered);
    for (; lost != messages.end() && lost->complete && random.one_in(2); ++lost) lost->is_delivered = true;
    if (lost == messages.end()) return;
    lost->is_torn = true;
    lost->spoil();
    messages.erase(lost + 1, messages.end());
  }
};

struct two_ways : cable {
  std::array<one_way, 2> ways;
};

class memory_link final : public link {
 public:
  memory_link(std::shared_ptr<two_ways> wire, int side, dice& random)
      : wire_(std::move(wire)), out_(wire_->ways.at(side)), in_(wire_->ways.at(1 - side)), random_(random) {}
  memory_link(const memory_link&) = delete;
  memory_link& operator=(const memory_link&) = delete;
  ~memory_link() override {
    out_.closed = true;
    if (out_.like_rdma) out_.drop_undelivered();
    // The peer may be reading one. It gets rubbish, which `release` must not let it keep.
    for (queued_message& each : out_.messages) {
      if (!each.complete) each.spoil();
    }
  }

  transport kind() const noexcept override { return out_.like_rdma ? transport::ib : transport::tcp; }
  bool completes_on_delivery() const noexcept override { return out_.like_rdma; }

  bool try_send(const label& head, std::span<const std::byte> payload, lending mode) override {
    require_peer();
    if (wire_->is_muted || wire_->is_reset) return !wire_->is_reset;
    // Notes are so small that a real link never runs out of room because of them.
    if (std::cmp_greater_equal(std::ranges::count(out_.messages, false, &queued_message::is_note), out_.capacity))
      return false;
    queued_message& added =
        out_.messages.emplace_back(queued_message{{head, static_cast<std::uint32_t>(payload.size())},
                                                  payload.data(),
                                                  mode == lending::allowed && random_.one_in(2)});
    if (out_.like_rdma) {
      if (added.is_note() || random_.one_in(2)) deliver_by_itself(out_);
      return true;
    }
    // A socket takes a control message at once, and the control plane relies on that for its last words.
    if (!added.lent && (is_roomy() || added.is_note() || random_.one_in(2))) added.take_copy();
    return true;
  }

  std::size_t unfinished_sends() override {
    if (wire_->is_reset) return out_.unfinished_at_reset;
    if (out_.like_rdma && !hesitates()) deliver_by_itself(out_);
    const auto first = std::ranges::find(out_.messages, false, &queued_message::complete);
    if (first != out_.messages.end()) require_peer();
    return out_.messages.end() - first;
  }

  const envelope* peek() override {
    if (in_.like_rdma && !in_.messages.empty() && !in_.messages.front().complete) deliver_by_itself(in_);
    const bool is_there = !in_.messages.empty() && (!wire_->cut || in_.messages.front().is_delivered);
    if (!is_there) require_peer();
    arrived_ = arrived_ || (is_there && !hesitates());
    return arrived_ ? &in_.messages.front().head : nullptr;
  }

  bool receive(std::byte* destination) override {
    const queued_message& next = in_.messages.front();
    const std::size_t left = next.head.size - delivered_;
    const std::size_t piece = hesitates() || next.is_torn ? random_.below(left + 1) : left;
    std::copy_n(next.source + delivered_, piece, destination + delivered_);
    delivered_ += piece;
    if (next.is_torn) require_peer();
    if (piece < left || next.is_torn) return false;
    release();
    return true;
  }

  const std::byte* borrow() override {
    if (delivered_ > 0) throw std::logic_error("borrow() in the middle of receive()");
    borrowed_ = borrowed_ || !hesitates();
    queued_message& next = in_.messages.front();
    if (next.is_torn) require_peer();
    if (!borrowed_ || next.is_torn) return nullptr;
    // Only a live sender's buffer can stand in for shared memory, which outlives its owner.
    if (!next.lent && !in_.closed) next.take_copy();
    next.is_delivered = next.complete;
    held_.assign(next.source, next.source + next.head.size);
    held_.reserve(1);
    return held_.data();
  }

  void release() override {
    if (in_.closed && !in_.messages.front().complete)
      throw error(errc::connection_ended, "the peer took its buffer back");
    in_.messages.pop_front();
    std::ranges::fill(held_, std::byte{0xa5});
    arrived_ = borrowed_ = false;
    delivered_ = 0;
  }

  wakeup prepare_sleep() override { return {.now = true}; }
  std::array<int, 2> descriptors() const noexcept override { return {-1, -1}; }
  bool drain() override { return true; }

  link_health check_health(time_point now, clock::duration /*probe_after*/) override {
    using enum link_health::ending;
    answered_at_ = wire_->cut ? std::min(answered_at_, now) : now;
    return {now - answered_at_, wire_->cut ? none : wire_->is_reset ? abrupt : in_.closed ? orderly : none};
  }

  bool is_delivered() override {
    if (out_.like_rdma && wire_->is_reset) return false;
    if (out_.like_rdma) deliver_by_itself(out_);
    for (queued_message& each : out_.messages) {
      if (!each.is_delivered && (!each.complete || wire_->cut || wire_->is_reset || hesitates())) return false;
      each.is_delivered = true;
    }
    return true;
  }

  void abandon() noexcept override { wire_->reset(); }

 private:
  void deliver_by_itself(one_way& way) const {
    if (!wire_->cut && !wire_->is_reset) way.deliver_one();
  }
  bool is_roomy() const { return out_.capacity > 4; }
  bool hesitates() { return !is_roomy() && !wire_->is_reset && !in_.closed && random_.one_in(3); }
  void require_peer() const {
    if (wire_->timed_out) throw error(errc::unreachable, "the connection timed out");
    if (wire_->is_reset && !wire_->cut) throw error(errc::connection_ended, "the connection was reset");
    if (in_.closed && !wire_->cut) throw error(errc::connection_ended, "the connection ended");
  }

  std::shared_ptr<two_ways> wire_;
  one_way& out_;
  one_way& in_;
  dice& random_;
  bool arrived_ = false;
  bool borrowed_ = false;
  std::size_t delivered_ = 0;
  std::vector<std::byte> held_;
  time_point answered_at_ = never;
};

}  // namespace

memory_link_pair make_memory_links(dice& random, detail::lane use, bool like_rdma) {
  const auto wire = std::make_shared<two_ways>();
  for (one_way& way : wire->ways) {
    way.capacity = use == lane::control ? 64 : 1 + random.below(4);
    way.like_rdma = like_rdma;
  }
  wire->reset = [&both = *wire, &random] {
    if (std::exchange(both.is_reset, true)) return;
    for (one_way& way : both.ways) way.tear(random);
  };
  return {{std::make_unique<memory_link>(wire, 0, random), std::make_unique<memory_link>(wire, 1, random)}, wire};
}

}  // namespace rondo::test
