#pragma once

#include "apps/run/deadline.hpp"
#include "apps/run/line_reader.hpp"
#include "apps/run/message.hpp"

#include <deque>

namespace rondo_run {

/// What an agent hears from the rondo-run that started it.
class launcher_link {
 public:
  explicit launcher_link(unique_fd source) : reader_(std::move(source)) {}

  void set_silence_limit(std::chrono::seconds limit) {
    silence_limit_ = limit;
    silence_ = deadline(limit);
  }

  /// Waits for a message, for one of `others`, or for the launcher to be lost.
  void wait(std::span<pollfd> others = {}) {
    std::vector<pollfd> events(others.begin(), others.end());
    events.push_back({reader_.source(), POLLIN, 0});
    wait_for(events, inbox_.empty() ? silence_.milliseconds_left() : 0);
    std::copy(events.begin(), events.end() - 1, others.begin());
    if (events.back().revents == 0) {
      is_silent_ = silence_.has_passed();
      return;
    }
    silence_ = deadline(silence_limit_);
    reader_.read([&](std::string_view line) {
      if (std::optional<message> received = decode(line)) inbox_.push_back(std::move(*received));
    });
  }

  std::optional<message> take() {
    if (inbox_.empty()) return std::nullopt;
    std::optional<message> first = std::move(inbox_.front());
    inbox_.pop_front();
    return first;
  }

  bool is_lost() const { return is_silent_ || !reader_.is_open(); }

 private:
  line_reader reader_;
  std::deque<message> inbox_;
  std::chrono::seconds silence_limit_{60};
  deadline silence_{silence_limit_};
  bool is_silent_ = false;
};

}  // namespace rondo_run
