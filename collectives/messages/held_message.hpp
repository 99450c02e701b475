#pragma once

#include "collectives/messages/credit.hpp"
#include "runtime/os/pooled_bytes.hpp"

#include <boost/intrusive/set.hpp>

#include <span>

namespace rondo::detail {

/// A message that has been taken off its channel, and that no call has consumed yet.
struct held_message : boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
  int source = 0;
  message_header head;
  time_point expires = never;
  std::size_t size = 0;
  pooled_bytes storage;
  credit_account::charge charge{nullptr, {}};

  held_message(int from, const message_header& header, time_point now) noexcept
      : source(from), head(header), expires(header.expiry(now)) {}

  std::byte* allocate(std::pmr::memory_resource& memory, std::size_t bytes) {
    storage = pooled_bytes(memory, std::max<std::size_t>(bytes, 1));
    size = bytes;
    return storage.data();
  }
  std::span<const std::byte> payload() const noexcept { return {storage.data(), size}; }

  struct expiry_of {
    using type = time_point;
    const time_point& operator()(const held_message& held) const noexcept { return held.expires; }
  };
};

/// Held messages, by when they expire. One that is destroyed leaves it.
using expiry_queue = boost::intrusive::multiset<held_message, boost::intrusive::key_of_value<held_message::expiry_of>,
                                                boost::intrusive::constant_time_size<false>>;

}  // namespace rondo::detail
