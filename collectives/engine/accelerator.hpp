#pragma once

#include <rondo/buffer.hpp>

#include "collectives/engine/reducer.hpp"
#include "net/link/link_table.hpp"
#include "runtime/async/stream_future.hpp"

namespace rondo::detail {

enum class memory : std::uint8_t { host, device };

/// What one rank needs of a GPU to run its plans on device memory. All but `reach` only hand work to other threads.
/// Destroy it after the links.
class accelerator {
 public:
  accelerator() = default;
  accelerator(const accelerator&) = delete;
  accelerator& operator=(const accelerator&) = delete;
  virtual ~accelerator() = default;

  virtual int device() const noexcept = 0;

  /// The moment when the work that is now on these buffers' streams is done. It is for the user's own thread, which
  /// holds no lock meanwhile.
  virtual stream_future reach(std::span<const const_buffer_view> buffers) const = 0;

  virtual reducer& arithmetic() noexcept = 0;
  /// Device memory, or null until there is this much.
  virtual std::byte* scratch(std::size_t bytes) = 0;
  /// Between any two kinds of memory, in turn with the reducer's jobs.
  virtual stream_future copy(std::byte* to, std::span<const std::byte> from) = 0;

  /// `wire`, for payloads in memory of this kind. From now on all that uses `wire` must come through here.
  /// If the peer has such a link too, it takes payloads of up to `largest_device_chunk`.
  ///
  /// Device memory is received by `borrow` alone. What was borrowed may be released as soon as the job that reads it
  /// has been started, and stays as it is until that has finished.
  virtual link& link_for_memory(link_id id, link& wire, memory kind) = 0;

  /// Comes first in each poll. True if anything happened.
  virtual bool poll() = 0;
  /// Asks to be woken when a future has become ready since `poll` began.
  virtual wakeup prepare_sleep() = 0;
  /// Returns once the device touches no buffer any more.
  virtual void quiesce() noexcept = 0;
};

/// A rank's data links, as operations see them.
class routes {
 public:
  explicit routes(link_table& links) : links_(links) {}

  /// As `link_table::use`.
  link* use(link_id id, memory kind) {
    link* const wire = links_.use(id);
    // Keyed collectives have only host memory.
    return device_ && wire != nullptr && id.lane != lane::keyed ? &device_->link_for_memory(id, *wire, kind) : wire;
  }

  /// Null until an operation has device memory.
  const std::shared_ptr<accelerator>& device() const noexcept { return device_; }
  void set_device(std::shared_ptr<accelerator> device) noexcept { device_ = std::move(device); }

 private:
  link_table& links_;
  std::shared_ptr<accelerator> device_;
};

}  // namespace rondo::detail
