#include "apps/run/relay.hpp"

#include <poll.h>

namespace rondo_run {
namespace {

void write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    // Whoever shares the stream may have made it non-blocking.
    pollfd room{fd, POLLOUT, 0};
    text.remove_prefix(checked("cannot write the ranks' output", [&] {
      const ssize_t count = ::write(fd, text.data(), text.size());
      return count < 0 && errno == EAGAIN && ::poll(&room, 1, -1) > 0 ? 0 : count;
    }));
  }
}

void print(const console_text& text) {
  write_all(STDOUT_FILENO, text.out);
  write_all(STDERR_FILENO, text.err);
}

}  // namespace

line_route tagged(std::string console_text::* stream, std::string tag) {
  return [stream, tag = std::move(tag)](std::string_view line, console_text& text) {
    (text.*stream).append(tag).append(line).push_back('\n');
  };
}

unique_fd relay::open(line_route route, std::size_t line_limit) {
  pipe_ends pipe = open_pipe();
  sources_.push_back({line_reader(std::move(pipe.read), line_limit), std::move(route)});
  return std::move(pipe.write);
}

void relay::run() {
  while (sources_.back().reader.is_open()) copy_ready(-1);
  while (copy_ready(0)) {
  }
  for (source& each : sources_) {
    console_text text;
    each.reader.close([&](std::string_view line) { each.route(line, text); });
    print(text);
  }
}

bool relay::copy_ready(int timeout_ms) {
  std::vector<pollfd> pipes;
  pipes.reserve(sources_.size());
  for (const source& each : sources_) pipes.push_back({each.reader.source(), POLLIN, 0});
  const bool is_any_ready = wait_for(pipes, timeout_ms);
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    if (pipes[i].revents == 0) continue;
    console_text text;
    sources_[i].reader.read([&](std::string_view line) { sources_[i].route(line, text); });
    print(text);
  }
  return is_any_ready;
}

}  // namespace rondo_run
