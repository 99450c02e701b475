#include "net/ib/ib_resources.hpp"

#include "net/link/path_capacity.hpp"
#include "runtime/verbs/completion_service.hpp"

#include <algorithm>

namespace rondo::detail {

ib_resources::ib_resources(asio::any_io_executor executor, options settings, logger log,
                           std::shared_ptr<const memory_registry> registered, ib_shape shape)
    : executor_(std::move(executor)),
      settings_(std::move(settings)),
      log_(std::move(log)),
      registered_(std::move(registered)),
      shape_(shape) {}

std::vector<ib_port> ib_resources::ports(time_point since) {
  if (const std::optional<failure> shortage = rings_->shortage()) throw error(*shortage);
  // When a port fails, all its links are mended at about the same time.
  if (surveyed_at_ + std::chrono::milliseconds(100) < since) ports_.clear();
  if (ports_.empty()) {
    ports_ = usable_ports(settings_,
                          [&](const std::string& name) { return verbs::completion_service::of(executor_).open(name); });
    if (ports_.size() > most_ports) ports_.resize(most_ports);
    surveyed_at_ = clock::now();
  }
  return ports_;
}

rail ib_resources::make_rail(const ib_port& own, const port_address& peer, const ib_shape& shape,
                             verbs::completion_set& completions) const {
  const verbs::queue_setup wanted{own.address.number, own.pkey_index, shape.sends(), shape.receives(),
                                  shape.inline_bytes};
  verbs::completion_service& service = verbs::completion_service::of(executor_);
  return {service.make_queue_pair(executor_, completions.queue_of(own.adapter), wanted, log_), own, peer, shape};
}

std::unique_ptr<ib_link> ib_resources::make_link(std::span<const ib_port> own, std::span<const port_address> peer,
                                                 std::span<const port_pair> pairs) {
  ib_shape shape = shape_;
  network_path wire{.bits_per_second = 0};
  for (const port_pair pair : pairs) {
    const port_address& here = own[pair.own].address;
    wire.bits_per_second += std::min(here.bits_per_second, peer[pair.peer].bits_per_second);
    shape.longest_write = std::min({shape.longest_write, here.longest_write, peer[pair.peer].longest_write});
  }
  shape.in_flight = std::max(shape.in_flight, bytes_in(time_between_turns, wire));
  shape.depth =
      std::clamp<std::uint64_t>(shape.in_flight / shape.largest_message, shape.depth, ib_shape::greatest_depth);

  std::shared_ptr<verbs::completion_set> completions = completions_.lock();
  if (!completions) completions_ = completions = std::make_shared<verbs::completion_set>();
  std::vector<rail> rails;
  for (const port_pair pair : pairs) rails.push_back(make_rail(own[pair.own], peer[pair.peer], shape, *completions));
  return std::make_unique<ib_link>(std::move(rails), std::move(completions),
                                   ib_sender::setup{shape, rings_, registered_, log_});
}

}  // namespace rondo::detail
