#pragma once

#include "collectives/engine/signature.hpp"

#include <boost/circular_buffer.hpp>

#include <algorithm>
#include <vector>

namespace rondo::detail {

/// Where a rank stands with a key. The values travel between ranks.
enum class key_state : std::uint32_t { unknown, not_called, waiting, succeeded, failed };

/// What a rank remembers of the keyed collectives that have ended on it, in fixed memory.
class key_history {
 public:
  void record(std::uint64_t key, bool has_failed) {
    if (recent_.capacity() == 0) recent_.set_capacity(most_recent);
    recent_.push_back({key, has_failed ? key_state::failed : key_state::succeeded});
    if (!has_failed) return;
    failed_.resize(filter_bits);
    failed_[bit_of(key)] = true;
  }

  /// Never wrongly false.
  bool may_have_failed(std::uint64_t key) const noexcept { return !failed_.empty() && failed_[bit_of(key)]; }

  /// Only for diagnoses, since it forgets.
  key_state state_of(std::uint64_t key) const noexcept {
    const auto found =
        std::find_if(recent_.rbegin(), recent_.rend(), [&](const entry& each) { return each.key == key; });
    return found == recent_.rend() ? key_state::not_called : found->state;
  }

 private:
  static constexpr std::size_t most_recent = 1024;
  static constexpr std::size_t filter_bits = std::size_t{1} << 21U;

  struct entry {
    std::uint64_t key;
    key_state state;
  };

  static std::size_t bit_of(std::uint64_t key) noexcept { return digest(0, key) % filter_bits; }

  boost::circular_buffer<entry> recent_;
  std::vector<bool> failed_;
};

}  // namespace rondo::detail
