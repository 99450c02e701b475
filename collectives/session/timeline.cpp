#include "collectives/session/timeline.hpp"

#include "collectives/control/verdicts.hpp"

namespace rondo::detail {

timeline::timeline(std::shared_ptr<trace_file> file, int rank, int size)
    : file_(std::move(file)), track_(file_->add_track(fmt::format("as rank {} of {}", rank, size))) {}

void timeline::record(const operation& op) {
  using microseconds = std::chrono::duration<double, std::micro>;
  const time_point now = clock::now();
  const std::string call = describe(op);
  const std::string name = call.substr(0, call.find(' '));
  const std::string details = fmt::format(R"("call":{},"failed":{})", json_string(call), op.outcome != nullptr);

  if (op.is_ordered()) {
    // These complete in order, so each one's slice is the time for which it was the oldest.
    const time_point began = std::max(op.started, std::exchange(last_collective_ended_, now));
    return file_->add(
        track_, name, began,
        fmt::format(R"("ph":"X","dur":{:.3f},"args":{{{},"queued_us":{:.3f}}})", microseconds(now - began).count(),
                    details, microseconds(began - op.started).count()));
  }
  // The rest overlap freely, which only asynchronous slices may.
  const std::string identity = fmt::format(R"("cat":"rondo","id2":{{"local":"{}.{}"}})", track_, ++overlapping_);
  file_->add(track_, name, op.started, fmt::format(R"("ph":"b",{},"args":{{{}}})", identity, details));
  file_->add(track_, name, now, R"("ph":"e",)" + identity);
}

void timeline::end(const failure* fault) {
  if (fault != nullptr) {
    file_->add(track_, "failure", clock::now(),
               fmt::format(R"("ph":"i","args":{{"diagnosis":{}}})", json_string(fault->message)));
  }
  file_->flush();
}

}  // namespace rondo::detail
