#pragma once

#include <rondo/options.hpp>

#include "runtime/log/format_text.hpp"

#include <fmt/core.h>

#include <memory>
#include <string_view>

namespace spdlog {
class logger;
}

namespace rondo::detail {

/// A rank's log. Copies share one spdlog logger, which is in no registry and which any thread may use.
class logger {
 public:
  /// Logs nothing.
  logger() = default;
  explicit logger(const options& settings);
  logger(std::string name, log_level least, const log_sink& sink);

  explicit operator bool() const noexcept { return logger_ != nullptr; }
  bool traces() const noexcept;

  template <class... Args>
  void trace(fmt::format_string<Args...> format, Args&&... args) const {
    write(log_level::trace, format_text(format), fmt::make_format_args(args...));
  }
  template <class... Args>
  void debug(fmt::format_string<Args...> format, Args&&... args) const {
    write(log_level::debug, format_text(format), fmt::make_format_args(args...));
  }
  template <class... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) const {
    write(log_level::info, format_text(format), fmt::make_format_args(args...));
  }
  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) const {
    write(log_level::warn, format_text(format), fmt::make_format_args(args...));
  }
  template <class... Args>
  void error(fmt::format_string<Args...> format, Args&&... args) const {
    write(log_level::error, format_text(format), fmt::make_format_args(args...));
  }

 private:
  void write(log_level level, fmt::string_view format, fmt::format_args args) const;

  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace rondo::detail
