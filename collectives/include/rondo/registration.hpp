#pragma once

#include <rondo/version.hpp>

#include <memory>
#include <utility>

namespace rondo {

class communicator;

/// A promise, from `communicator::register_buffer`, that some memory stays where it is, so that an RDMA adapter may pin
/// it. Destroy it before that memory is freed or unmapped. It may outlive the communicator, and may be destroyed while
/// an operation uses the memory.
class [[nodiscard]] registration {
 public:
  registration() = default;
  /// The promise moves.
  registration(registration&&) noexcept = default;
  /// Ends this one's promise first.
  registration& operator=(registration&&) noexcept = default;
  ~registration() = default;

 private:
  friend communicator;
  explicit registration(std::shared_ptr<void> range) noexcept : range_(std::move(range)) {}

  std::shared_ptr<void> range_;
};

}  // namespace rondo
