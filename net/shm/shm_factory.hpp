#pragma once

#include "net/link/link_factory.hpp"
#include "net/shm/segment.hpp"

namespace rondo::detail {

/// The caller makes the shared memory, and passes it over a Unix socket.
class shm_factory final : public link_factory {
 public:
  shm_factory(member self, std::shared_ptr<const segment_registry> segments, std::size_t largest_message)
      : self_(std::move(self)), segments_(std::move(segments)), largest_message_(largest_message) {}

  transport kind() const noexcept override { return transport::shm; }
  std::optional<failure> obstacle(const member& peer) const override { return unless_on_one_host(self_, peer); }
  attempt dial() override;
  opening answer(socket caller) override;

 private:
  member self_;
  std::shared_ptr<const segment_registry> segments_;
  std::size_t largest_message_;
};

}  // namespace rondo::detail
