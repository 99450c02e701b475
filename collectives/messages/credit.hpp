#pragma once

#include "collectives/messages/header.hpp"
#include "collectives/messages/message_settings.hpp"

#include <memory>
#include <optional>
#include <utility>

namespace rondo::detail {

/// The eager payloads that a rank holds on one lane, and for which it has given back the credit.
struct backlog {
  std::size_t messages = 0;
  std::size_t bytes = 0;
};

/// Bounds what two ranks send each other unasked, as seen from one of them.
///
/// A sender may be one window ahead of its credit. The receiver gives credit back for what it has delivered or has room
/// for in its backlog, and withholds it for the rest. It says when that is much, so that a sender without credit knows
/// whether to wait for some or to make an offer.
class credit_account {
 public:
  enum class state : std::uint8_t { available, awaited, withheld };

  /// What a payload counts for. Even an empty one takes memory to hold.
  static constexpr std::size_t weight_of(std::size_t payload) noexcept { return payload + 512; }

  struct refund {
    std::size_t payload;
    bool is_in_backlog;
    void operator()(credit_account* account) const noexcept { account->release(*this); }
  };
  /// Stands for a payload for as long as it is held.
  using charge = std::unique_ptr<credit_account, refund>;

  credit_account(const message_settings& settings, backlog& shared, std::size_t in_flight) noexcept
      : settings_(settings), backlog_(shared), window_(settings.credit_window + in_flight) {}

  state sending() const noexcept {
    if (spent_ < window_) return state::available;
    return is_peer_full_ ? state::withheld : state::awaited;
  }
  void spend(std::size_t payload) noexcept { spent_ += weight_of(payload); }
  void on_update(const message_header& credit) noexcept {
    spent_ -= std::min<std::uint64_t>(spent_, credit.count);
    is_peer_full_ = credit.number != 0;
  }

  bool backlog_has_room_for(std::size_t payload) const noexcept {
    return backlog_.messages < settings_.backlog_messages && backlog_.bytes + payload <= settings_.backlog_bytes;
  }
  charge hold(std::size_t payload) noexcept {
    const bool fits = backlog_has_room_for(payload);
    if (fits) backlog_ = {backlog_.messages + 1, backlog_.bytes + payload};
    (fits ? owed_ : withheld_) += weight_of(payload);
    return {this, {payload, fits}};
  }

  /// What the peer must be told, if anything. Otherwise less than three quarters of its window are in use.
  std::optional<message_header> take_update() noexcept {
    const bool is_full = withheld_ > settings_.credit_window / 2;
    if (owed_ <= settings_.credit_window / 4 && is_full == was_full_) return std::nullopt;
    was_full_ = is_full;
    return message_header{.count = std::exchange(owed_, 0), .number = is_full ? 1U : 0U};
  }

 private:
  void release(refund held) noexcept {
    if (held.is_in_backlog) {
      backlog_ = {backlog_.messages - 1, backlog_.bytes - held.payload};
    } else {
      withheld_ -= weight_of(held.payload);
      owed_ += weight_of(held.payload);
    }
  }

  const message_settings& settings_;
  backlog& backlog_;
  std::size_t window_;

  std::size_t spent_ = 0;
  bool is_peer_full_ = false;

  std::size_t owed_ = 0;
  std::size_t withheld_ = 0;
  bool was_full_ = false;
};

}  // namespace rondo::detail
