#include "net/ib/setup_messages.hpp"

#include "runtime/settings/validate.hpp"

#include <algorithm>

namespace rondo::detail {

failure at_other_end(const failure& reported) {
  const errc code = reported.code == errc::limit_reached ? errc::limit_reached : errc::rdma_failed;
  return make_failure(code, "at the other end, {}", reported.message);
}

void check_ports(std::span<const port_address> offered) {
  const auto is_possible = [](const port_address& port) {
    return port.mtu >= IBV_MTU_256 && port.mtu <= IBV_MTU_4096 && port.longest_write >= ib_shape::slot &&
           port.bits_per_second <= max_bits_per_second;
  };
  if (offered.empty() || offered.size() > most_ports || !std::ranges::all_of(offered, is_possible))
    raise(errc::protocol_error, "the peer's list of RDMA ports is malformed");
}

void check_choice(const rail_choice& choice, std::span<const port_address> own, std::span<const port_address> peer) {
  const auto is_possible = [&](port_pair pair) {
    return pair.own < own.size() && pair.peer < peer.size() && own[pair.own].is_roce == peer[pair.peer].is_roce;
  };
  if (choice.pairs.empty() || choice.pairs.size() > (choice.is_trial ? most_trials_at_once : most_rails) ||
      !std::ranges::all_of(choice.pairs, is_possible)) {
    raise(errc::protocol_error, "the peer's choice of RDMA ports is malformed");
  }
}

}  // namespace rondo::detail
