#pragma once

#include <rondo/dtype.hpp>
#include <rondo/error.hpp>

#include "runtime/os/clock.hpp"

#include <algorithm>

namespace rondo::detail {

/// The values travel between ranks.
enum class purpose : std::uint8_t {
  /// Gives back `count` bytes of credit. If `number` is not 0, the backlog is full, and no more will come for now.
  credit,
  /// The sender will start nothing more, and its link will end.
  closing,
  /// A payload that nobody has asked for, which costs credit.
  eager,
  /// Stands for a payload, which follows as `data` once the receiver has answered with `accept`.
  offer,
  accept,
  data,
  /// The sender has given up, and sends no more of it.
  withdraw,

  // Only for point-to-point messages.
  /// The next part of an eager payload that is too long for one message.
  eager_part,
  accept_on_device,
  /// The receiver has given up. The send succeeds, and answers with `withdraw`.
  discard,
  /// No receive can take this offer, so the send fails.
  refuse,

  // Only for keyed collectives.
  /// Where does the receiver stand with this key? Its `lifetime_ms` is for how long the asker has waited.
  question,
  answer,
};

/// The label of a message on a `channel`.
struct message_header {
  static constexpr std::uint32_t for_ever = 0xffff'ffff;

  /// The tag, or the key.
  std::uint64_t subject = 0;
  /// | For                         | Of a message  | Of a keyed collective                      |
  /// |-----------------------------|---------------|--------------------------------------------|
  /// | `eager`, `offer` and `data` | Its elements  | The position among what the call has sent  |
  /// | `accept`                    |               | How many `data` may follow, in all         |
  /// | `withdraw` and `refuse`     | The `errc`    | The number of the receiver's call, or 0    |
  std::uint64_t count = 0;
  /// Names the transfer or the call. Its starter counts them.
  std::uint64_t number = 0;
  /// For how long the receiver keeps it if nothing takes it. Hosts have no clock in common, so it counts from arrival.
  std::uint32_t lifetime_ms = for_ever;
  /// In a keyed `withdraw`, it is 1 if the call had something to send to the receiver, and has sent nothing.
  std::uint16_t element_size = 0;
  dtype type = dtype::uint8;
  purpose kind = purpose::credit;

  bool has_code(errc code) const noexcept { return count == static_cast<std::uint64_t>(code); }
  void expire_at(time_point deadline, time_point now) noexcept {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(std::min<clock::duration>(deadline - now, std::chrono::years(1)));
    lifetime_ms = static_cast<std::uint32_t>(std::clamp<std::int64_t>(left.count(), 0, for_ever));
  }
  time_point expiry(time_point arrival) const noexcept {
    return lifetime_ms == for_ever ? never : arrival + std::chrono::milliseconds(lifetime_ms);
  }
};

}  // namespace rondo::detail
