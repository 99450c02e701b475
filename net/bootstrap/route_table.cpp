#include "net/bootstrap/route_table.hpp"

#include "net/address/offer.hpp"
#include "net/bootstrap/dial.hpp"

#include <algorithm>

namespace rondo::detail {

asio::awaitable<std::vector<route>> route_table::routes_to(std::vector<std::string> names) const {
  const std::vector<address> targets = co_await expand(std::move(names), family_);
  co_return cards_.routes_to(targets);
}

asio::awaitable<std::vector<route>> route_table::routes_to(member callee, std::uint64_t own_host) const {
  if (const auto known = known_.find(callee.id); known != known_.end()) co_return known->second;
  co_return co_await all_routes_to(std::move(callee), own_host);
}

std::vector<route> route_table::known_routes_to(std::uint64_t callee) const {
  const auto known = known_.find(callee);
  return known == known_.end() ? std::vector<route>() : known->second;
}

std::optional<route> route_table::usual_route_to(std::uint64_t callee) const {
  const auto usual = usual_.find(callee);
  return usual == usual_.end() ? std::nullopt : std::optional(usual->second);
}

asio::awaitable<std::vector<route>> route_table::all_routes_to(member callee, std::uint64_t own_host) const {
  const auto last_resort = last_resorts_.find(callee.id);
  const std::optional<address> fallback =
      last_resort == last_resorts_.end() ? std::nullopt : std::optional(last_resort->second);
  std::vector<address> targets;
  try {
    targets = co_await expand(callee.addresses, family_);
  } catch (const error&) {
    if (!fallback) throw;
  }
  if (fallback && std::ranges::count(targets, *fallback) == 0) targets.push_back(*fallback);
  // Another host's loopback address is ours here.
  const auto is_ours = [&](const address& target) { return target.is_loopback() && callee.host_key != own_host; };
  if (!std::ranges::all_of(targets, is_ours)) std::erase_if(targets, is_ours);
  co_return cards_.routes_to(targets);
}

std::vector<route> route_table::cards_to(const member& callee, const route& known) const {
  std::vector<address> targets;
  for (const std::string& text : callee.addresses) {
    if (cards_.empty() || (!text.starts_with('[') && !parse_if_numeric(text))) continue;
    std::ranges::copy(ways_to_reach(text), std::back_inserter(targets));
  }
  return cards_.cards_to(targets, known);
}

void route_table::note_success(std::uint64_t callee, const route& way) {
  // If the callee called first, the way back to it is the usual one, even if this rank's first dial went elsewhere.
  const std::vector<route> before = std::exchange(known_[callee], {way});
  usual_.try_emplace(callee, before.empty() || before.front().target == way.target ? way : before.front());
}

void route_table::note_root(std::uint64_t root, const route& way) {
  if (cards_.empty()) return note_success(root, way);
  last_resorts_[root] = way.target;
}

void route_table::note_caller(const member& caller, const address& source) {
  if (source.empty() || source.family() == address_family::local || known_.contains(caller.id)) return;
  const std::string source_host = host_text(source.with_scope(0));
  for (const std::string& text : caller.addresses) {
    const auto [host, port] = split_host_port(text);
    if (port && host.substr(0, host.find('%')) == source_host)
      known_.try_emplace(caller.id, cards_.routes_to(std::array{source.with_port(*port)}));
  }
}

}  // namespace rondo::detail
