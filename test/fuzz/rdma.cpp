// What peers send while an RDMA link opens, and over it.

#include "net/ib/setup_messages.hpp"
#include "test/fuzz/targets.hpp"
#include "test/support/fake_fabric.hpp"
#include "test/support/rdma_link_maker.hpp"

namespace rondo::fuzz {

// The ports of both ends, and then a choice among them and reports of a trial.
void rdma_handshake(std::string_view input) {
  using namespace detail;
  wire_reader reader(std::as_bytes(std::span(input)));
  port_offer own;
  port_offer peer;
  reader(own, peer);
  check_ports(own.value);
  check_ports(peer.value);
  path_memory known;
  for (std::size_t trials = input.size();;) {
    const rail_choice next = choose_rails(own.value, peer.value, {1, 3}, known, {}, {});
    try {
      check_choice(next, own.value, peer.value);
    } catch (const error&) {
      require(false, "the callee would refuse the caller's choice");
    }
    if (!next.is_trial) break;
    for (const port_pair pair : next.pairs)
      known.record(own.value[pair.own], peer.value[pair.peer],
                   ++trials % 5 == 0 ? std::nullopt : std::optional(failure()), {});
  }
  step_result<rail_choice> choice;
  std::vector<trial_report> reports;
  reader(choice, reports);
  check_choice(choice.value, own.value, peer.value);
}

// Each step is four bytes of immediate data, a byte that picks the rail, and a byte for the size of what follows.
void rdma_messages(std::string_view input) {
  using namespace detail;
  const test::fake_fabric fabric({{.name = "a", .gigabits = 10}, {.name = "b", .gigabits = 10}});
  const ib_shape shape{.largest_message = 16384, .depth = 4, .inline_bytes = 256};
  const auto [ours, peer] = test::rdma_link_maker(shape, std::make_shared<memory_registry>()).make(2);
  std::vector<std::byte> inbox;
  for (std::uint32_t steps = 0; input.size() >= 6 && steps < shape.receives(); ++steps) {
    std::uint32_t bits = 0;
    input.copy(reinterpret_cast<char*>(&bits), sizeof bits);
    const auto choice = static_cast<unsigned char>(input[4]);
    const std::string_view contents = input.substr(6, static_cast<unsigned char>(input[5]));
    input.remove_prefix(6 + contents.size());
    const ibv_sge bytes{std::bit_cast<std::uint64_t>(contents.data()), static_cast<std::uint32_t>(contents.size())};
    peer->rails()[choice % 2].send(choice % 2 == 0 ? bytes : ibv_sge(), immediate::unpack(bits));
    if (choice < 128) continue;
    while (const envelope* const head = ours->peek()) {
      inbox = std::vector<std::byte>(head->size);
      ours->receive(inbox.data());
    }
    ours->try_send({}, {}, lending::forbidden);
  }
}

}  // namespace rondo::fuzz
