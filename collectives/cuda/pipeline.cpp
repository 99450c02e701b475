#include "collectives/cuda/pipeline.hpp"

#include "runtime/cuda/context_scope.hpp"

#include <set>

namespace rondo::detail {

std::shared_ptr<accelerator> pipeline::make(std::shared_ptr<device_resources> device, link_table& links,
                                            size_limits largest, logger log) {
  auto* const made = new pipeline(*device, links, std::move(largest), std::move(log));
  return {made, [kept = std::move(device)](pipeline* spent) mutable {
            const std::shared_ptr<device_resources> last_use = std::move(kept);
            if (!last_use->work.has_thread()) return;
            // Behind the jobs that refer to it.
            last_use->work.post([spent] { spent->shared_.device.cleanup.post([spent] { delete spent; }); });
          }};
}

pipeline::pipeline(device_resources& device, link_table& links, size_limits largest, logger log)
    : shared_(device, links, std::move(largest), std::move(log)) {
  shared_.arrivals.set_up("loading kernels", load_folds);
}

stream_future pipeline::reach(std::span<const const_buffer_view> buffers) const {
  std::set<cudaStream_t> streams;
  for (const const_buffer_view& buffer : buffers)
    streams.insert(static_cast<cudaStream_t>(buffer.stream().native_handle()));
  const auto progress = std::make_shared<callback_progress>(shared_.bell);
  for (cudaStream_t stream : streams) {
    const context_scope scope(stream);
    check_cuda(progress->report_after(stream, 1, "earlier work on the stream"), "waiting for the stream");
  }
  return {progress, streams.size()};
}

stream_future pipeline::copy(std::byte* to, std::span<const std::byte> from) { return shared_.arrivals.copy(to, from); }

link& pipeline::link_for_memory(link_id id, link& wire, memory kind) {
  return links_.try_emplace(id, id, wire, shared_).first->second.view(kind);
}

bool pipeline::poll() {
  bool moved = shared_.bell->silence();
  for (auto& [id, each] : links_) moved |= each.poll();
  return moved;
}

wakeup pipeline::prepare_sleep() {
  if (!shared_.bell->prepare_sleep()) return {.now = true};
  return {.readable = {shared_.bell->file(), -1}};
}

void pipeline::quiesce() noexcept {
  shared_.copies_out.drain();
  shared_.arrivals.drain();
}

}  // namespace rondo::detail
