// Two-level. The buffer is cut into as many stripes as the smallest host has ranks, and on each host one rank owns
// each stripe. An owner reduces its stripe within the host, all-reduces it on a ring with the other hosts' owners, and
// hands the result round at home. So the network carries what one rank a host would send, whatever the ranks' number.

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/direct.hpp"
#include "collectives/algorithms/ring.hpp"

namespace rondo::detail {
namespace {

void all_reduce_between_hosts(plan_builder& builder, int stripe_number, slice stripe, location source) {
  const std::vector<std::vector<int>>& hosts = builder.topology().hosts();
  std::vector<int> owners;
  std::vector<slice> blocks;
  std::vector<std::uint32_t> weights;
  for (const std::vector<int>& host : hosts) {
    blocks.push_back(stripe.part(owners.size(), hosts.size()));
    owners.push_back(host[stripe_number]);
    weights.push_back(host.size());
  }
  ring_all_reduce(builder, ring(owners, builder.rank()), source, blocks, weights);
}

}  // namespace

void plan_two_level(plan_builder& builder) {
  const std::vector<int>& home = builder.topology().host_of(builder.rank());
  const int stripes = builder.topology().fewest_on_a_host();
  const std::uint64_t chunks = std::max<std::uint64_t>(2UL * stripes, builder.pacing().chunks_in_flight());
  const slice all = builder.rounds_over_runs(chunks * builder.topology().hosts().size(), 2);
  const int own = ring(home, builder.rank()).position();

  for (int number = 0; number < stripes; ++number) {
    const slice stripe = all.part(number, stripes);
    if (number != own) builder.send(builder.input(stripe.offset), home[number], stripe);
  }
  if (own < stripes) {
    const slice stripe = all.part(own, stripes);
    if (home.size() > 1) fold_inputs(builder, builder.output(stripe.offset), home, stripe);
    all_reduce_between_hosts(builder, own, stripe, home.size() > 1 ? builder.output() : builder.input());
    for (const int other : others_among(home, builder.rank()))
      builder.send(builder.output(stripe.offset), other, stripe);
  }
  for (int number = 0; number < stripes; ++number) {
    const slice stripe = all.part(number, stripes);
    if (number != own) builder.receive(builder.output(stripe.offset), home[number], stripe);
  }
}

}  // namespace rondo::detail
