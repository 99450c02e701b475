#pragma once

#include "apps/run/line_reader.hpp"

#include <functional>
#include <memory>
#include <vector>

namespace rondo_run {

/// Text on its way to this process's standard output and standard error.
struct console_text {
  std::string out;
  std::string err;
};

/// Adds a line, which has no end yet, to one of the streams.
using line_route = std::function<void(std::string_view line, console_text& text)>;

/// Sends every line to `stream`, after `tag`.
line_route tagged(std::string console_text::* stream, std::string tag);

/// Copies pipes to this process's own streams, in whole lines.
class relay {
 public:
  /// Returns the end to write to. Of pipes that are ready together, the one that was opened first is read first.
  unique_fd open(line_route route, std::size_t line_limit = longest_line);

  /// Copies until the pipe that was opened last has ended, and then what the others still hold.
  void run();

 private:
  struct source {
    line_reader reader;
    line_route route;
  };

  /// Waits as `poll` does, and returns whether any pipe was ready.
  bool copy_ready(int timeout_ms);

  std::vector<source> sources_;
};

}  // namespace rondo_run
