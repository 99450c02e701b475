#include "runtime/log/logger.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <mutex>

namespace rondo::detail {
namespace {

static_assert(static_cast<int>(log_level::trace) == spdlog::level::trace &&
              static_cast<int>(log_level::off) == spdlog::level::off);

spdlog::level::level_enum to_spdlog(log_level level) { return static_cast<spdlog::level::level_enum>(level); }

class user_sink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit user_sink(log_sink target) : sink_(std::move(target)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    sink_(static_cast<log_level>(message.level), {message.payload.data(), message.payload.size()});
  }
  void flush_() override {}

  log_sink sink_;
};

spdlog::sink_ptr make_sink(const log_sink& sink) {
  if (sink) return std::make_shared<user_sink>(sink);
  return std::make_shared<spdlog::sinks::stderr_color_sink_mt>();
}

}  // namespace

logger::logger(const options& settings)
    : logger(fmt::format("rondo {}", settings.rank), settings.log_level, settings.log_sink) {}

logger::logger(std::string name, log_level least, const log_sink& sink)
    : logger_(std::make_shared<spdlog::logger>(std::move(name), make_sink(sink))) {
  logger_->set_level(to_spdlog(least));
}

bool logger::traces() const noexcept { return logger_ && logger_->should_log(spdlog::level::trace); }

void logger::write(log_level level, fmt::string_view format, fmt::format_args args) const {
  if (logger_ && logger_->should_log(to_spdlog(level))) logger_->log(to_spdlog(level), fmt::vformat(format, args));
}

}  // namespace rondo::detail
