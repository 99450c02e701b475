#pragma once

#include "collectives/engine/signature.hpp"

#include <boost/circular_buffer.hpp>

#include <vector>

namespace rondo::detail {

/// Where a rank stands with a key. The values travel between ranks.
enum class key_state : std::uint32_t { unknown, not_called, waiting, succeeded, failed };

/// What a rank remembers of the keyed collectives that have ended on it, in fixed memory.
class key_history {
 public:
  void record(std::uint64_t key, bool has_failed, time_point now) {
    if (recent_.capacity() == 0) recent_.set_capacity(most_recent);
    recent_.push_back({key, has_failed ? key_state::failed : key_state::succeeded, now});
    if (!has_failed) return;
    failed_.resize(filter_bits);
    failed_[bit_of(key)] = true;
  }

  /// True for every key that has failed here, and for any other key that hashes to the same bit.
  bool may_have_failed(std::uint64_t key) const noexcept { return !failed_.empty() && failed_[bit_of(key)]; }

  /// Only for diagnoses, since it forgets. A success before the asker began was of an earlier use of the key.
  key_state state_of(std::uint64_t key, time_point asker_began) const noexcept {
    for (std::size_t left = recent_.size(); left > 0; --left) {
      if (const entry& each = recent_[left - 1]; each.key == key)
        return each.state == key_state::failed || each.ended > asker_began ? each.state : key_state::not_called;
    }
    return key_state::not_called;
  }

 private:
  static constexpr std::size_t most_recent = 1024;
  static constexpr std::size_t filter_bits = std::size_t{1} << 21U;

  struct entry {
    std::uint64_t key;
    key_state state;
    time_point ended;
  };

  static std::size_t bit_of(std::uint64_t key) noexcept { return digest(0, key) % filter_bits; }

  boost::circular_buffer<entry> recent_;
  std::vector<bool> failed_;
};

}  // namespace rondo::detail
