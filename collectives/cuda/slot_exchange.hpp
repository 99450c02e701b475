#pragma once

#include "collectives/cuda/link_environment.hpp"
#include "collectives/cuda/slots.hpp"

namespace rondo::detail {

/// Lets payloads between two ranks of one host stay on their devices.
///
/// A receiver offers slots in device memory of Rondo's own. The sender maps them, by peer access within a process and
/// by CUDA IPC between two, copies into them in turn, and gets a credit for each that has been read. All that is said
/// on a link of its own, where it never waits behind data. Until it has worked, or if it cannot, payloads are staged.
class slot_exchange {
 public:
  slot_exchange(link_id notes, link_environment& shared) noexcept : id_(notes), shared_(shared) {}
  slot_exchange(const slot_exchange&) = delete;
  slot_exchange& operator=(const slot_exchange&) = delete;
  /// On the `cleanup` thread. The slots that the peer may have mapped go back to the pool only once it has let go of
  /// them.
  ~slot_exchange();

  /// True if anything happened.
  bool poll();

  /// Whether payloads can go into the peer's slots.
  bool is_mapped() const noexcept { return theirs_.is_mapped && !has_ended_; }
  /// The peer's next slot, which must now be filled and announced; or null until there is a credit.
  std::byte* claim() noexcept;

  /// Asking again does nothing.
  void offer();
  /// The slot that the peer has just announced.
  const std::byte* take_filled();
  /// Gives the oldest slot that was taken back to the peer, once `reader` is ready.
  void give_back(stream_future reader) { ours_.being_read.push_back(std::move(reader)); }

 private:
  struct description {
    std::array<std::uint64_t, 2> process;
    std::byte* address;
    int device;
    cudaError_t export_status;
    cudaIpcMemHandle_t handle;
  };

  bool read_note();
  bool write_note();
  bool notice_mapping();
  void allocate();
  cudaError_t map(const description& slots);

  link_id id_;
  link_environment& shared_;
  std::shared_ptr<link> notes_;
  bool has_ended_ = false;
  bool has_heard_farewell_ = false;

  struct {
    std::optional<stream_future> allocated;
    memory_pool::block memory;
    description offer{};
    bool is_offered = false;
    std::uint64_t taken = 0;
    std::deque<stream_future> being_read;
  } ours_;

  struct {
    std::optional<stream_future> mapping;
    cudaError_t status = cudaSuccess;
    imported_memory imported;
    std::byte* address = nullptr;
    bool is_mapped = false;
    std::uint64_t claimed = 0;
    std::uint64_t credits = slot_count;
  } theirs_;
};

}  // namespace rondo::detail
