#include "apps/nccl/forming.hpp"

#include "apps/nccl/log.hpp"
#include "apps/nccl/status.hpp"

#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <fmt/ranges.h>

#include <algorithm>

namespace rondo::nccl {
namespace {

namespace asio = boost::asio;

// Rank 0 would hold the port for good, so the ranks only use it to learn of a new one.
formation move_on(communicator meeting, options base) {
  std::optional<unique_id> reserved;
  unique_id::bytes id{};
  if (meeting.rank() == 0) id = reserved.emplace(unique_id::create(base)).to_bytes();
  co_await meeting.async_broadcast(id, 0);
  const options at_venue = unique_id::from_bytes(id).options_for(meeting.rank(), meeting.size(), base);
  co_await meeting.async_close();
  co_return co_await async_join(co_await asio::this_coro::executor, at_venue);
}

// Other ranks may be meeting at the same place, under another secret. Then these wait their turn.
formation meet(options at_venue, options base) {
  const asio::any_io_executor executor = co_await asio::this_coro::executor;
  const auto deadline = std::chrono::steady_clock::now() + at_venue.join_timeout;
  communicator meeting;
  for (;;) {
    try {
      meeting = co_await async_join(executor, at_venue);
      break;
    } catch (const error& trouble) {
      const bool is_taken = trouble.code() == errc::authentication_failed || trouble.code() == errc::address_in_use;
      if (!is_taken || std::chrono::steady_clock::now() >= deadline) throw;
    }
    asio::steady_timer pause(executor, std::chrono::milliseconds(50));
    co_await pause.async_wait(asio::use_awaitable);
  }
  co_return co_await move_on(std::move(meeting), std::move(base));
}

const unique_id::bytes& meeting_place_of(const membership& ranks, int host) {
  if (ranks.meeting_places.at(host) == unique_id::bytes()) {
    throw error(errc::address_in_use, fmt::format("rank {} could reserve no port for the others to meet at", host));
  }
  return ranks.meeting_places[host];
}

formation result_of_split(future<communicator> started) { co_return co_await started; }

}  // namespace

formation join(meeting_point where) {
  communicator joined = co_await async_join(co_await asio::this_coro::executor, where.settings);
  if (where.is_shared) joined = co_await move_on(std::move(joined), where.settings);
  co_return joined;
}

formation reunite(const membership& old, const std::vector<int>& excluded, options base) {
  int host = 0;
  while (std::ranges::binary_search(excluded, host)) ++host;
  const auto gone_below = static_cast<int>(std::ranges::lower_bound(excluded, old.core.rank()) - excluded.begin());
  options at_venue =
      unique_id::from_bytes(meeting_place_of(old, host))
          .options_for(old.core.rank() - gone_below, old.core.size() - static_cast<int>(excluded.size()), base);
  at_venue.secret += fmt::format(" without {}", fmt::join(excluded, ","));
  return meet(std::move(at_venue), std::move(base));
}

unique_id::bytes growth_id(const membership& old) { return meeting_place_of(old, 0); }

formation grow(const unique_id& id, int rank, int size, options base) {
  options at_venue = id.options_for(rank, size, base);
  at_venue.secret += " growing";
  return meet(std::move(at_venue), std::move(base));
}

formation split(communicator& parent, int color, int key) { return result_of_split(parent.async_split(color, key)); }

formation split(formation whole, int color, int key) {
  communicator parent = co_await std::move(whole);
  communicator part = co_await parent.async_split(color, key);
  co_await parent.async_close();
  co_return part;
}

asio::awaitable<membership> settle_in(formation made, options base) {
  membership result;
  result.core = co_await std::move(made);
  if (result.core.size() == 0) co_return result;

  unique_id::bytes own{};
  try {
    own = result.own_place.emplace(unique_id::create(base)).to_bytes();
  } catch (const error& trouble) {
    log(log_level::info, fmt::format("a shrink cannot leave this rank as the lowest: {}", trouble.what()));
  }
  result.meeting_places.resize(result.core.size());
  const std::span<std::byte> all = std::as_writable_bytes(std::span(result.meeting_places));
  co_await result.core.async_all_gather(own, all);
  co_return result;
}

}  // namespace rondo::nccl
