#pragma once

#include "runtime/errors/raise.hpp"
#include "runtime/os/descriptor.hpp"

#include <sys/socket.h>

#include <array>
#include <stdexcept>
#include <string_view>

/// Each target hands its input to a parser. The parser may throw `rondo::error`; anything else is a finding.
namespace rondo::fuzz {

void socket_handshake(std::string_view input);
void bootstrap_application(std::string_view input);
void bootstrap_roster(std::string_view input);
void admission_replies(std::string_view input);
void link_requests(std::string_view input);
void recovery_messages(std::string_view input);
void stream_messages(std::string_view input);
void striped_messages(std::string_view input);
void resumed_messages(std::string_view input);
void rdma_handshake(std::string_view input);
void rdma_messages(std::string_view input);
void probe_results(std::string_view input);
void control_messages(std::string_view input);
void point_to_point_messages(std::string_view input);
void keyed_messages(std::string_view input);
void collective_messages(std::string_view input);
void addresses(std::string_view input);
void roots(std::string_view input);
void unique_ids(std::string_view input);
void settings(std::string_view input);
void control_groups(std::string_view input);
void slurm_nodes(std::string_view input);
void pmi_replies(std::string_view input);
void torchrun_replies(std::string_view input);
void hostfiles(std::string_view input);
void agent_messages(std::string_view input);

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

inline std::array<detail::descriptor, 2> connected_pair() {
  std::array<int, 2> ends{};
  require(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "there is no socket pair");
  return {detail::descriptor::adopt(ends[0]), detail::descriptor::adopt(ends[1])};
}

/// Takes the input up to the next `separator` off its front.
inline std::string_view take_until(std::string_view& input, char separator) {
  const std::string_view taken = input.substr(0, input.find(separator));
  input.remove_prefix(std::min(input.size(), taken.size() + 1));
  return taken;
}

}  // namespace rondo::fuzz
