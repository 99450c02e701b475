#include "collectives/session/device_check.hpp"

#include "collectives/node/arguments.hpp"
#include "collectives/session/accelerator_driver.hpp"
#include "collectives/session/session.hpp"
#include "runtime/errors/raise.hpp"

namespace rondo::detail {
namespace {

// Only those that the calls use: a rank may pass anything for a buffer that it ignores.
std::vector<const_buffer_view> device_buffers_of(std::span<const request> calls, int rank, int size) {
  std::vector<const_buffer_view> found;
  for (request what : calls) {
    operation trial;
    interpret(what, rank, size, trial);
    for (const const_buffer_view& buffer : {what.input, const_buffer_view(what.output)}) {
      if (buffer.stream() && buffer.count() > 0) found.push_back(buffer);
    }
  }
  return found;
}

}  // namespace

device_check check_device(session& core, std::span<const request> calls) try {
  const std::vector<const_buffer_view> buffers = device_buffers_of(calls, core.rank(), core.job()->size());
  if (buffers.empty()) return {};
  const accelerator_driver& driver = stream_access::driver(buffers.front().stream());
  std::shared_ptr<accelerator> device = core.device();
  const int wanted = driver.locate(buffers, device ? std::optional(device->device()) : std::nullopt);
  if (!device) {
    device = core.device([&](link_table& links) {
      return driver.attach(wanted, core.get_executor(), links, core.limits(), core.log());
    });
  }
  if (!device) return {};
  if (device->device() != wanted) {
    raise(errc::invalid_argument, "the buffers are on device {}, but this communicator serves device {}", wanted,
          device->device());
  }
  return {device->reach(buffers)};
} catch (...) {
  failure trouble = current_failure();
  if (trouble.code != errc::device_failed) return {{}, std::make_shared<const failure>(std::move(trouble))};
  core.abort("failed: " + trouble.message, errc::device_failed);
  return {};
}

}  // namespace rondo::detail
