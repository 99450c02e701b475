#include "net/bootstrap/application.hpp"

#include <fmt/core.h>

namespace rondo::detail {

std::string shared_settings_of(const options& settings) {
  std::string transports;
  for (const transport each : settings.transports)
    transports += fmt::format("{}{}", transports.empty() ? "" : ",", to_string(each));
  return fmt::format("RONDO_ALGORITHM={} RONDO_REPRODUCIBLE={:d} RONDO_TRANSPORT={} RONDO_STREAMS={} RONDO_QUORUM={}",
                     to_string(settings.algorithm), settings.reproducible, transports,
                     settings.streams == 0 ? "auto" : std::to_string(settings.streams), to_string(settings.quorum));
}

std::optional<failure> conflict_between(const application& first, const application& second) {
  const auto blame = [&](errc code, std::string message) {
    return failure{
        code, std::move(message), {{first.rank, first.applicant.host}, {second.rank, second.applicant.host}}};
  };
  const auto differ = [&](const char* what, const auto& ours, const auto& theirs) {
    return blame(errc::mismatch,
                 fmt::format("the ranks disagree on {}: rank {} ({}) has {}, but rank {} ({}) has {}", what, first.rank,
                             first.applicant.host, ours, second.rank, second.applicant.host, theirs));
  };
  if (first.size != second.size) return differ("the job's size", first.size, second.size);
  if (first.shared_settings != second.shared_settings)
    return differ("their settings", first.shared_settings, second.shared_settings);
  if (first.network != second.network) {
    const auto network_of = [](const application& form) { return form.network ? to_string(*form.network) : "none"; };
    return differ("RONDO_NETWORK", network_of(first), network_of(second));
  }
  if (first.applicant.site.empty() != second.applicant.site.empty()) {
    const auto site_of = [](const application& form) { return form.applicant.site.empty() ? "none" : "one"; };
    return differ("whether to give a RONDO_SITE", site_of(first), site_of(second));
  }
  if (first.rank != second.rank) return std::nullopt;
  return blame(errc::duplicate_rank,
               fmt::format("rank {} is claimed twice: by process {} on {}, and by process {} on {}", first.rank,
                           first.process, first.applicant.host, second.process, second.applicant.host));
}

std::string format_ranks(const std::vector<int>& ranks) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ", ", ranks[first]);
    if (last > first) text += fmt::format("-{}", ranks[last]);
  }
  return text;
}

}  // namespace rondo::detail
