#pragma once

#include <rondo/error.hpp>
#include <rondo/message.hpp>

#include "collectives/engine/accelerator.hpp"
#include "collectives/engine/signature.hpp"
#include "collectives/plan/problem.hpp"
#include "runtime/os/clock.hpp"

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set_hook.hpp>

namespace rondo::detail {

struct schedule;

enum class operation_type : std::uint8_t { collective, send, receive, close };

/// What a receive asks of a message's count and type: the same as its own, no more of its type, or anything.
enum class size_rule : std::uint8_t { exact, at_most, any };

inline constexpr int any_source = -1;
inline constexpr std::size_t largest_element = 4096;
inline constexpr std::uint64_t most_elements = std::uint64_t{1} << 48U;

/// One of the user's all-reduces that a fused one stands for.
struct fused_part {
  const std::byte* input;
  std::span<std::byte> output;
};

/// The addresses from `begin` up to `end`.
struct address_range {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  static address_range of(const const_buffer_view& buffer) noexcept {
    const auto first = reinterpret_cast<std::uintptr_t>(buffer.data());
    return {first, first + (buffer.count() * buffer.element_size())};
  }

  std::size_t size() const noexcept { return end - begin; }
  bool overlaps(address_range other) const noexcept { return std::max(begin, other.begin) < std::min(end, other.end); }
  /// Grows to cover `other`, and all between the two.
  void include(address_range other) noexcept {
    if (other.begin == other.end) return;
    *this = begin == end ? other : address_range{std::min(begin, other.begin), std::max(end, other.end)};
  }
};

/// One call in flight. Its caller owns it, and gets it back in a list of finished ones.
struct operation : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  operation_type type = operation_type::collective;
  /// For a send or a receive, `root` is the peer, or `any_source`.
  problem shape;
  /// The caller fills in all but the number and the algorithm.
  signature call;
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  /// What a collective may touch of the user's memory.
  address_range reads, writes;
  memory where = memory::host;
  /// What the device must do before the operation can go on: at first, the user's own work on the buffers.
  stream_future awaited;
  rondo::reduction reduction = sum;
  /// For a built-in reduction on the host.
  fold_kernel kernel = nullptr;
  /// If there are any, they stand for the buffers, and are packed into scratch memory for the time that it runs.
  std::span<const fused_part> parts;
  /// Set for a collective that is matched by it, and not by its place in the order.
  std::optional<std::uint64_t> key;
  /// Its deadline or its cancellation does not fail the communicator.
  bool fails_alone = false;
  // For a receive. Unless its size is exact, it says in `arrival` what it has matched.
  detail::size_rule size_rule = size_rule::exact;
  bool takes_any_tag = false;
  message* arrival = nullptr;
  time_point started;
  time_point deadline = never;
  /// The caller gave the deadline. Any other moves on by the time for which this process is stopped.
  bool has_own_deadline = false;

  /// Null after a success.
  std::shared_ptr<const failure> outcome;
  /// It was turned down before it could run.
  bool was_refused = false;

  // The rest belongs to whoever runs it.
  std::uint64_t number = 0;
  std::shared_ptr<const schedule> work;
  /// Whether `work` has larger chunks than host memory would get. That is the same on all ranks.
  bool has_device_chunks = false;
  std::uint64_t bytes_done = 0;
  /// The longest message of a send that has been accepted.
  std::uint64_t chunk = 0;
  /// The mailbox's list that it is in.
  boost::intrusive::list<operation>* list = nullptr;
  /// Its channel's count of messages at the end of a send.
  std::uint64_t last_message = 0;
  /// When the message that is filling a receive expires.
  time_point expires = never;
  /// The host's copy of a small message in device memory, and where a receive must put it in the end.
  std::vector<std::byte> host_copy;
  std::byte* device_output = nullptr;
  struct watch_state {
    bool warned = false;
    /// The census that was started on its behalf, or 0.
    std::uint32_t census = 0;
    time_point answers_due;
  } watch;
  /// Its place among the watchdog's operations, which are ordered by when they next need looking at.
  boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> watched;
  time_point review_at;
  clock::duration time_stopped{};

  /// The device has one scratch buffer, and does its jobs in one order. And the end of either kind may change the
  /// chunks of the next collective, which must not have begun on any rank.
  bool runs_alone() const noexcept { return where == memory::device || has_device_chunks; }
  /// Whether its result depends on every rank's input, so that it cannot end before all have called it.
  bool hears_from_all() const noexcept {
    return !has_root(call.kind) && !is_scan(call.kind) && call.form != call_form::uneven && bytes() > 0;
  }
  bool is_ordered() const noexcept { return type == operation_type::collective && !key; }
  /// Whether its caller has said that it has no deadline.
  bool waits_for_ever() const noexcept { return has_own_deadline && deadline == never; }
  /// Whether it is a receive that leaves out the source or the tag.
  bool is_wildcard() const noexcept {
    return type == operation_type::receive && (peer() == any_source || takes_any_tag);
  }
  int peer() const noexcept { return shape.root; }
  std::uint64_t bytes() const noexcept { return shape.count * call.element_size; }
};

using operation_list = boost::intrusive::list<operation>;

/// A link failed. Whether its peer is to blame is for the control plane to find out.
struct link_fault {
  int peer;
  failure cause;
};

/// Two ranks made calls that do not match.
struct disagreement {
  int rank;
  std::string call;
  int other_rank;
  std::string other_call;
  std::optional<std::uint64_t> number;
  /// Set if the two calls have different numbers: the earlier one, which the ranks have yet to compare.
  std::optional<claim> to_compare;
};

/// Calls `use`, which uses the link to `peer`, and turns its errors into a `link_fault`.
template <class Use>
decltype(auto) blaming(int peer, Use use) {
  try {
    return use();
  } catch (const error& trouble) {
    throw link_fault{peer, trouble.failure()};
  }
}

}  // namespace rondo::detail
