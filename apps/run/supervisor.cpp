#include "apps/run/supervisor.hpp"

#include <fmt/core.h>

#include <utility>

namespace rondo_run {
namespace {

class supervisor {
 public:
  supervisor(const job& request, rank_set& ranks, const front_link& link)
      : request_(request), ranks_(ranks), link_(link) {}

  int run() {
    ranks_.start();
    while (!ranks_.is_done()) {
      std::vector<pollfd> events = ranks_.watched();
      events.push_back({link_.signals, POLLIN, 0});
      wait_for(events, std::min(escalation_, ranks_.next_update()).milliseconds_left());
      for (const failure& each : ranks_.update(events)) note(each);
      if (events.back().revents != 0) {
        const std::optional<int> signal = link_.take_signal();
        if (!signal) break;
        pass_on(*signal);
      }
      if (!escalation_.has_passed()) continue;
      if (last_signal_ == SIGKILL && ranks_.running() > 0) {
        link_.report("some ranks' end was not confirmed in time, so their last output may be missing");
        break;
      }
      escalate();
    }
    return status_;
  }

 private:
  void pass_on(int signal) {
    ranks_.signal(signal);
    // A host that is silent would otherwise hold the job until it counts as lost.
    const bool insists = signal == SIGINT && std::exchange(was_interrupted_, true) && !request_.hosts.empty();
    if (!insists || last_signal_ != 0) return;
    if (status_ == 0) status_ = 128 + SIGINT;
    escalate();
  }

  void note(const failure& event) {
    if (last_signal_ != 0) return;
    // News of a crash on another host can arrive after that of the failures which it caused.
    const bool is_other_signal = event.status > 128 && event.status != status_;
    if (status_ == 0 || is_other_signal || request_.keep_going) link_.report(event.what());
    if (status_ != 0) return;
    status_ = event.status;
    if (!request_.keep_going) escalation_ = deadline(std::chrono::duration<double>(request_.grace_seconds));
  }

  void escalate() {
    escalation_ = {};
    const int left = ranks_.running();
    if (left == 0) return;
    if (last_signal_ == 0) link_.report(fmt::format("ending {} remaining rank{}", left, left == 1 ? "" : "s"));
    last_signal_ = last_signal_ == 0 ? SIGTERM : SIGKILL;
    ranks_.signal(last_signal_);
    escalation_ = deadline(std::chrono::seconds(2));
  }

  const job& request_;
  rank_set& ranks_;
  front_link link_;
  deadline escalation_;
  /// The last that was sent to end the ranks, whose failures are then no news.
  int last_signal_ = 0;
  int status_ = 0;
  bool was_interrupted_ = false;
};

}  // namespace

int supervise(const job& request, rank_set& ranks, const front_link& link) try {
  return supervisor(request, ranks, link).run();
} catch (const std::exception& problem) {
  link.report(problem.what());
  return status_for(problem);
}

}  // namespace rondo_run
