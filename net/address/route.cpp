#include "net/address/route.hpp"

#include "net/address/interface_rule.hpp"
#include "runtime/os/descriptor.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

bool is_same_host(const address& one, const address& other) { return one.with_port(0) == other.with_port(0); }

bool may_reach(const network_interface& card, const address& target) {
  const address& source = card.address;
  return source.family() == target.family() && !source.is_loopback() && !target.is_loopback() &&
         source.is_link_local() == target.is_link_local() && (target.scope() == 0 || source.scope() == target.scope());
}

bool is_on_link(const network_interface& card, const address& target) {
  return may_reach(card, target) && card.contains(target);
}

}  // namespace

// Connecting a datagram socket sends nothing.
address default_source_for(const address& target) {
  const descriptor trial =
      descriptor::open([&] { return ::socket(target.data()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
  sockaddr_storage source{};
  socklen_t size = sizeof source;
  auto* const native = reinterpret_cast<sockaddr*>(&source);
  if (::connect(trial.get(), target.data(), target.size()) != 0 || ::getsockname(trial.get(), native, &size) != 0)
    return {};
  return address(native, size).with_port(0);
}

selected_interfaces::selected_interfaces(const options& settings) : default_source_(default_source_for) {
  if (!settings.socket_ifname.empty())
    selected_ = matching_interfaces(list_interfaces(), settings.socket_ifname, settings.socket_family);
}

selected_interfaces::selected_interfaces(std::vector<network_interface> selected, source_lookup default_source)
    : selected_(std::move(selected)), default_source_(std::move(default_source)) {}

const network_interface* selected_interfaces::owner_of(const address& source) const {
  const auto found = std::ranges::find(selected_, source.with_port(0), &network_interface::address);
  return found == selected_.end() ? nullptr : &*found;
}

std::vector<route> selected_interfaces::routes_to(std::span<const address> targets) const {
  std::vector<route> routes;
  std::vector<route> fallbacks;
  for (const address& target : targets) {
    const address usual = empty() ? address() : default_source_(target);
    if (owner_of(usual) != nullptr) {
      routes.push_back({target, usual});
      continue;
    }
    // Beyond its subnet, only trying shows whether an address gets through.
    const bool has_neighbour =
        std::ranges::any_of(selected_, [&](const auto& card) { return is_on_link(card, target); });
    for (const network_interface& card : selected_) {
      if (has_neighbour ? is_on_link(card, target) : may_reach(card, target)) routes.push_back({target, card.address});
    }
    fallbacks.push_back({target});
  }
  routes.insert(routes.end(), fallbacks.begin(), fallbacks.end());
  return routes;
}

std::vector<route> selected_interfaces::cards_to(std::span<const address> targets, const route& known) const {
  std::vector<route> cards{known};
  const auto uses_target = [&](const address& target) {
    return std::ranges::any_of(cards, [&](const route& each) { return is_same_host(each.target, target); });
  };
  const auto uses_card = [&](const network_interface& card) {
    return std::ranges::any_of(cards, [&](const route& each) {
      return owner_of(each.source) != nullptr && owner_of(each.source)->name == card.name;
    });
  };
  // First the routes that share neither end with another, and then those for the end that has more cards.
  for (const int shared_ends : {0, 1}) {
    for (const address& target : targets) {
      // A card has addresses of several kinds, and a bridge for containers has the same one on every host.
      if (target.family() != known.target.family() || target.is_link_local() != known.target.is_link_local() ||
          owner_of(target) != nullptr) {
        continue;
      }
      for (const network_interface& card : selected_) {
        if (int{uses_target(target)} + int{uses_card(card)} > shared_ends || !may_reach(card, target)) continue;
        if (card.contains(target) || (!uses_card(card) && default_source_(target) == card.address))
          cards.push_back({target, card.address});
      }
    }
  }
  return cards;
}

}  // namespace rondo::detail
