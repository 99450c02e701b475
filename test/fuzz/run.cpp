// What rondo-run reads.

#include "apps/run/hosts.hpp"
#include "apps/run/message.hpp"
#include "test/fuzz/targets.hpp"

namespace rondo::fuzz {

void hostfiles(std::string_view input) try {
  const int size = static_cast<int>(input.size() % 8);
  int ranks = 0;
  for (const rondo_run::assignment& host : rondo_run::assign_ranks(rondo_run::parse_hosts(input, "input"), size)) {
    require(host.first_rank == ranks && host.ranks > 0, "the ranks are not consecutive");
    require(!host.name.starts_with('-'), "ssh would take a name for an option");
    ranks += host.ranks;
  }
  require(size == 0 ? ranks <= rondo_run::max_ranks : ranks == size, "the job has the wrong size");
} catch (const std::runtime_error& refusal) {
  throw error(errc::invalid_argument, refusal.what());
}

void agent_messages(std::string_view input) {
  std::string line = rondo_run::encode({"input", {std::string(input)}});
  line.pop_back();
  require(rondo_run::decode(line)->text(0) == input, "a field has changed on its way");
  try {
    if (const auto received = rondo_run::decode("rondo-run/1 " + std::string(input))) received->number(0);
  } catch (const std::runtime_error& refusal) {
    throw error(errc::protocol_error, refusal.what());
  }
}

}  // namespace rondo::fuzz
