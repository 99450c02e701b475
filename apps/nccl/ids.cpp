#include "apps/nccl/ids.hpp"

#include "apps/nccl/log.hpp"
#include "apps/nccl/settings.hpp"
#include "apps/nccl/status.hpp"
#include "runtime/os/per_process.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <deque>
#include <mutex>

namespace rondo::nccl {
namespace {

// An id that holds the text of `NCCL_COMM_ID` begins with this.
constexpr std::string_view address_mark = "NCCL_COMM_ID=";

class reservations {
 public:
  void keep(unique_id id) {
    const std::lock_guard lock(mutex_);
    // Another process may be rank 0, and never tell this one. An id works without its reservation, if luck holds.
    if (held_.size() == most_held) held_.pop_front();
    held_.push_back(std::move(id));
  }

  std::optional<unique_id> take(const unique_id& id) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(held_, id);
    if (found == held_.end()) return std::nullopt;
    unique_id taken = std::move(*found);
    held_.erase(found);
    return taken;
  }

 private:
  static constexpr std::size_t most_held = 128;

  std::mutex mutex_;
  std::deque<unique_id> held_;
};

std::string fixed_address() {
  std::string address = variable("NCCL_COMM_ID");
  if (address.empty()) return address;
  const std::size_t colon = address.rfind(':');
  const char* const end = address.data() + address.size();
  std::uint16_t port = 0;
  const bool has_port = colon != std::string::npos && std::from_chars(&address[colon + 1], end, port).ptr == end;
  require(has_port && port != 0 && colon != 0, "NCCL_COMM_ID={} is not HOST:PORT", address);
  require(address_mark.size() + address.size() <= NCCL_UNIQUE_ID_BYTES, "NCCL_COMM_ID={} is too long", address);
  return address;
}

}  // namespace

ncclUniqueId make_id() {
  const options chosen = options_from_environment();
  ncclUniqueId id{};
  if (const std::string address = fixed_address(); !address.empty()) {
    fmt::format_to(id.internal, "{}{}", address_mark, address);
  } else {
    unique_id made = unique_id::create(chosen);
    id = std::bit_cast<ncclUniqueId>(made.to_bytes());
    detail::per_process<reservations>().keep(std::move(made));
  }
  return id;
}

meeting_point venue_of(const ncclUniqueId& id, int rank, int size, options base) {
  const std::string_view text(id.internal, ::strnlen(id.internal, sizeof(id.internal)));
  base.root = text.starts_with(address_mark) ? std::string(text.substr(address_mark.size())) : fixed_address();
  if (!base.root.empty()) {
    base.rank = rank;
    base.size = size;
    return {std::move(base), true};
  }
  const unique_id parsed = unique_id::from_bytes(std::bit_cast<unique_id::bytes>(id));
  return {parsed.options_for(rank, size, std::move(base)), false,
          rank == 0 ? detail::per_process<reservations>().take(parsed) : std::nullopt};
}

}  // namespace rondo::nccl
