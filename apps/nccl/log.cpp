#include "apps/nccl/log.hpp"

#include "apps/nccl/version.hpp"
#include "runtime/os/per_process.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace rondo::nccl {
namespace {

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::optional<log_level> level_named(const std::string& name) {
  if (name == "VERSION") return log_level::off;
  if (name == "WARN") return log_level::warn;
  if (name == "INFO" || name == "ABORT") return log_level::info;
  if (name == "TRACE") return log_level::trace;
  return std::nullopt;
}

class debug_log {
 public:
  std::optional<log_level> level() {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(is_loaded_, true)) load();
    return level_;
  }

  void forget_settings() {
    const std::lock_guard lock(mutex_);
    is_loaded_ = false;
  }

  void write(log_level level, std::string_view message) {
    const std::string_view label = level >= log_level::warn ? "WARN" : level == log_level::info ? "INFO" : "TRACE";
    const std::lock_guard lock(mutex_);
    put(fmt::format("{}:{} NCCL {} {}\n", host_name(), ::getpid(), label, message));
  }

 private:
  void load() {
    level_ = level_named(boost::to_upper_copy(variable("NCCL_DEBUG")));
    file_.reset();
    if (!level_) return;
    if (std::string path = variable("NCCL_DEBUG_FILE"); !path.empty()) {
      boost::replace_all(path, "%h", host_name());
      boost::replace_all(path, "%p", std::to_string(::getpid()));
      file_.reset(std::fopen(path.c_str(), "we"));
      if (!file_) put(fmt::format("NCCL WARN cannot write to NCCL_DEBUG_FILE={}\n", path));
    }
    put(fmt::format("NCCL version {}.{}.{}+rondo\n", major_version, minor_version, patch_version));
  }

  void put(const std::string& line) {
    std::FILE* const target = file_ ? file_.get() : stdout;
    std::fputs(line.c_str(), target);
    std::fflush(target);
  }

  struct closer {
    void operator()(std::FILE* file) const noexcept { std::fclose(file); }
  };

  std::mutex mutex_;
  bool is_loaded_ = false;
  std::optional<log_level> level_;
  std::unique_ptr<std::FILE, closer> file_;
};

}  // namespace

std::string variable(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): the library never sets one.
  return value != nullptr ? value : "";
}

void log(log_level level, std::string_view message) {
  auto& target = detail::per_process<debug_log>();
  if (level >= target.level().value_or(log_level::off)) target.write(level, message);
}

void announce_version() { detail::per_process<debug_log>().level(); }

void direct_log(options& settings) {
  const std::optional<log_level> level = detail::per_process<debug_log>().level();
  if (!level) return;
  settings.log_level = *level;
  settings.log_sink = [](log_level each, std::string_view message) {
    detail::per_process<debug_log>().write(each, message);
  };
}

void reload_log() { detail::per_process<debug_log>().forget_settings(); }

}  // namespace rondo::nccl
