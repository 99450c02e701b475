#include "apps/run/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace rondo_run {

rondo::options job_settings() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): rondo-run has one thread.
  for (const char* name : {"RONDO_RANK", "RONDO_SIZE", "RONDO_ROOT"}) ::unsetenv(name);
  return rondo::options::from_environment();
}

std::chrono::seconds silence_limit() {
  using namespace std::chrono_literals;
  const auto ranks_limit = std::chrono::ceil<std::chrono::seconds>(job_settings().unreachable_timeout);
  return std::clamp<std::chrono::seconds>(2 * ranks_limit, 6s, 24h * 365);
}

std::map<std::string, std::string> variables_to_pass(const std::vector<std::string>& named) {
  std::map<std::string, std::string> chosen;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const bool is_setting = (name.starts_with("RONDO_") || name.starts_with("NCCL_")) && name != "RONDO_ADVERTISE";
    if (is_setting || std::ranges::count(named, name) > 0) {
      chosen.emplace(name, text.substr(std::min(text.size(), name.size() + 1)));
    }
  }
  return chosen;
}

}  // namespace rondo_run
