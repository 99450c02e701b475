#pragma once

#include <rondo/error.hpp>
#include <rondo/options.hpp>

#include "net/bootstrap/probe_messages.hpp"

namespace rondo::detail {

/// What a rank tells the root in order to join.
struct application {
  std::int32_t rank = 0;
  std::int32_t size = 0;
  /// The settings that must be the same on all ranks, as text.
  std::string shared_settings;
  /// How long it will wait for the answer.
  std::uint64_t patience_ms = 0;
  /// With `applicant.machine`, tells a process that joins again from a second one with its rank.
  std::int64_t process = 0;
  member applicant;
  /// What it was told of the network. A newcomer's is ignored.
  std::optional<network_model> network;
  /// As `switchboard::why_loopback_only`.
  std::string why_loopback_only;

  static void fields(auto& self, auto& wire) {
    wire(self.rank, self.size, self.shared_settings, self.patience_ms, self.process, self.applicant, self.network,
         self.why_loopback_only);
  }
};

/// The root's answer.
struct join_reply {
  static constexpr std::size_t longest = std::size_t{16} << 20U;

  std::optional<failure> refusal;
  roster job;
  /// If there is one, the root wants its result, and will then send another reply.
  std::optional<probe_order> probe;

  static void fields(auto& self, auto& wire) { wire(self.refusal, self.job, self.probe); }
};

std::string shared_settings_of(const options& settings);

/// Why `second` cannot be in one job with `first`, if it cannot.
std::optional<failure> conflict_between(const application& first, const application& second);

/// `2, 5-9`.
std::string format_ranks(const std::vector<int>& ranks);

}  // namespace rondo::detail
