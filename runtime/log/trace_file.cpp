#include "runtime/log/trace_file.hpp"

#include "runtime/errors/raise.hpp"

#include <fmt/format.h>

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

namespace rondo::detail {
namespace {

constexpr std::size_t most_pending_trace = std::size_t{16} << 10U;
constexpr auto trace_write_interval = std::chrono::milliseconds(100);
constexpr std::string_view trace_ending = "\n]\n";

// `run.json` becomes `run.3.json`, then `run.3-2.json`: other joins may have a rank 3 as well.
std::string trace_path(std::filesystem::path wanted, int rank, int attempt) {
  const std::string stem = wanted.has_filename() ? wanted.stem().string() : "trace";
  const std::string extension = wanted.has_extension() ? wanted.extension().string() : ".json";
  return wanted.replace_filename(
      fmt::format("{}.{}{}{}", stem, rank, attempt == 1 ? "" : fmt::format("-{}", attempt), extension));
}

time_point last_midnight() {
  const auto wall = std::chrono::system_clock::now();
  return clock::now() - (wall - std::chrono::floor<std::chrono::days>(wall));
}

bool write_at(int file, std::string_view text, std::size_t offset) {
  while (!text.empty()) {
    const ssize_t done =
        uninterrupted([&] { return ::pwrite(file, text.data(), text.size(), static_cast<off_t>(offset)); });
    if (done < 0) return false;
    text.remove_prefix(done);
    offset += done;
  }
  return true;
}

}  // namespace

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char each : text) {
    if (each == '"' || each == '\\') quoted += '\\';
    quoted += each >= ' ' && each <= '~' ? each : '?';
  }
  return quoted + '"';
}

trace_file::trace_file(const options& settings, std::string_view host, logger log)
    : log_(std::move(log)), rank_(settings.rank), origin_(last_midnight()) {
  for (int attempt = 1; !file_; ++attempt) {
    path_ = trace_path(settings.trace, rank_, attempt);
    file_ = descriptor::open([&] { return ::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666); });
    if (const int cause = errno; !file_ && cause != EEXIST) {
      raise(errc::invalid_setting, "RONDO_TRACE={}: {}", settings.trace,
            system_failure("creating " + path_, cause).message);
    }
  }
  log_.info("the trace goes to {}", path_);
  pending_ = fmt::format(R"([{{"name":"process_name","ph":"M","pid":{},"args":{{"name":{}}}}})", rank_,
                         json_string(fmt::format("rank {} ({})", rank_, host)));
  write_pending();
}

trace_file::~trace_file() {
  if (tracks_ == 0) ::unlink(path_.c_str());
}

int trace_file::add_track(std::string_view name) {
  const int track = ++tracks_;
  add(track, "thread_name", origin_, fmt::format(R"("ph":"M","args":{{"name":{}}})", json_string(name)));
  return track;
}

void trace_file::add(int track, std::string_view name, time_point when, std::string_view members) {
  const std::lock_guard lock(mutex_);
  if (!file_) return;
  fmt::format_to(std::back_inserter(pending_), ",\n{{\"name\":{},\"pid\":{},\"tid\":{},\"ts\":{:.3f},{}}}",
                 json_string(name), rank_, track, std::chrono::duration<double, std::micro>(when - origin_).count(),
                 members);
  if (pending_.size() >= most_pending_trace || clock::now() - last_write_ >= trace_write_interval) write_pending();
}

void trace_file::flush() {
  const std::lock_guard lock(mutex_);
  if (file_) write_pending();
}

// Each write covers the ending that the one before it left. A full disk ends the trace, and not the job.
void trace_file::write_pending() {
  pending_ += trace_ending;
  if (write_at(file_.get(), pending_, written_)) {
    written_ += pending_.size() - trace_ending.size();
  } else {
    const int cause = errno;
    log_.warn("the trace ends here: {}", system_failure("writing " + path_, cause).message);
    if (::ftruncate(file_.get(), static_cast<off_t>(written_)) == 0) write_at(file_.get(), trace_ending, written_);
    file_ = {};
  }
  pending_.clear();
  last_write_ = clock::now();
}

}  // namespace rondo::detail
