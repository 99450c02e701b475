#include "collectives/cuda/slot_exchange.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

namespace rondo::detail {
namespace {

enum class note : std::uint8_t {
  offer,
  credit,
  /// The sender has let go of the receiver's slots for good. If the link ends without this, it may be dying,
  /// with a copy still under way.
  farewell,
};

bool try_tell(link& peer, note kind, std::span<const std::byte> body = {}) {
  return peer.try_send({static_cast<std::byte>(kind)}, body, lending::forbidden);
}

note kind_of(const envelope& head) { return static_cast<note>(head.label[0]); }

// The PID namespace, or 0 if it is unknown, and the PID.
std::array<std::uint64_t, 2> this_process() {
  struct stat space{};
  return {::stat("/proc/self/ns/pid", &space) == 0 ? space.st_ino : 0, static_cast<std::uint64_t>(::getpid())};
}

cudaError_t enable_peer_access(int own, int other) {
  if (own == other) return cudaSuccess;
  int is_possible = 0;
  cudaError_t status = cudaDeviceCanAccessPeer(&is_possible, own, other);
  if (status == cudaSuccess)
    status = is_possible ? cudaDeviceEnablePeerAccess(other, 0) : cudaErrorPeerAccessUnsupported;
  return status == cudaErrorPeerAccessAlreadyEnabled ? cudaSuccess : status;
}

// Slots whose communicator is gone, while the peer may still have them mapped.
class orphaned_slots {
 public:
  orphaned_slots(memory_pool::block memory, std::shared_ptr<link> notes)
      : memory_(std::move(memory)), notes_(std::move(notes)) {}
  orphaned_slots(const orphaned_slots&) = delete;
  orphaned_slots& operator=(const orphaned_slots&) = delete;
  // Freeing them under the peer would be undefined, so they are left to the end of the process.
  ~orphaned_slots() { std::ignore = memory_.release(); }

  bool try_give_back() try {
    // A link finds out that its peer has died only when it prepares to sleep.
    notes_->prepare_sleep();
    for (const envelope* head = nullptr; (head = notes_->peek()) != nullptr; notes_->release()) {
      if (kind_of(*head) == note::farewell) {
        memory_.reset();
        return true;
      }
      if (notes_->borrow() == nullptr) break;
    }
    return false;
  } catch (const error&) {
    memory_pool::discard(std::move(memory_));
    return true;
  }

 private:
  memory_pool::block memory_;
  std::shared_ptr<link> notes_;
};

}  // namespace

slot_exchange::~slot_exchange() {
  theirs_.imported.reset();
  try {
    if (notes_) try_tell(*notes_, note::farewell);
  } catch (const error&) {  // NOLINT(*-empty-catch): the peer is gone, and needs none.
  }
  if (!ours_.is_offered || has_heard_farewell_) return;
  const auto orphan = std::make_shared<orphaned_slots>(std::move(ours_.memory), notes_);
  shared_.device.cleanup.keep_trying([orphan] { return orphan->try_give_back(); });
}

bool slot_exchange::poll() {
  if (has_ended_) return false;
  try {
    if (!notes_ && ours_.allocated) shared_.links.use(id_);
    if (!notes_) notes_ = shared_.links.share(id_);
    return notes_ && (read_note() || write_note() || notice_mapping());
  } catch (const error&) {
    // If that matters, the link with the data will show it.
    has_ended_ = true;
    return true;
  }
}

bool slot_exchange::read_note() {
  const envelope* const head = notes_->peek();
  const std::byte* const body = head == nullptr ? nullptr : notes_->borrow();
  if (body == nullptr) return false;
  if (kind_of(*head) == note::credit) {
    ++theirs_.credits;
  } else if (kind_of(*head) == note::offer && head->size == sizeof(description)) {
    description slots{};
    std::memcpy(&slots, body, sizeof slots);
    theirs_.mapping = shared_.copies_out.set_up("mapping a peer's memory", [this, slots] {
      theirs_.status = map(slots);
      return cudaSuccess;
    });
  } else {
    has_ended_ = true;
    has_heard_farewell_ = kind_of(*head) == note::farewell;
  }
  notes_->release();
  return true;
}

bool slot_exchange::write_note() {
  if (!ours_.is_offered) {
    if (!ours_.allocated || !ours_.allocated->is_ready() || !ours_.memory) return false;
    return ours_.is_offered = try_tell(*notes_, note::offer, std::as_bytes(std::span(&ours_.offer, 1)));
  }
  if (ours_.being_read.empty() || !ours_.being_read.front().is_ready() || !try_tell(*notes_, note::credit))
    return false;
  ours_.being_read.pop_front();
  return true;
}

bool slot_exchange::notice_mapping() {
  if (!theirs_.mapping || !theirs_.mapping->is_ready()) return false;
  theirs_.mapping.reset();
  theirs_.is_mapped = theirs_.status == cudaSuccess;
  if (theirs_.is_mapped) {
    shared_.log.info("rank {}'s device is reached by {}", id_.peer, theirs_.imported ? "CUDA IPC" : "peer access");
  } else {
    shared_.log.info("rank {}'s device is reached through the host ({})", id_.peer, cudaGetErrorString(theirs_.status));
  }
  return true;
}

void slot_exchange::offer() {
  if (ours_.allocated) return;
  ours_.allocated = shared_.copies_out.set_up("allocating slots", [this] {
    allocate();
    return cudaSuccess;
  });
}

void slot_exchange::allocate() {
  // IPC exposes whole blocks of 2 MiB. The slots fill theirs, and so expose nothing else.
  const std::size_t bytes = slot_count * shared_.largest.payload;
  if (shared_.device.memory.take(ours_.memory, memory_pool::kind::device, bytes) != cudaSuccess) return;
  ours_.offer = {this_process(), ours_.memory.get(), shared_.device.work.device()};
  ours_.offer.export_status = cudaIpcGetMemHandle(&ours_.offer.handle, ours_.memory.get());
}

cudaError_t slot_exchange::map(const description& slots) {
  if (slots.process[0] != 0 && slots.process == this_process()) {
    theirs_.address = slots.address;
    return enable_peer_access(shared_.device.work.device(), slots.device);
  }
  if (slots.export_status != cudaSuccess) return slots.export_status;
  const cudaError_t status =
      acquire(theirs_.imported, cudaIpcOpenMemHandle, slots.handle, unsigned{cudaIpcMemLazyEnablePeerAccess});
  theirs_.address = theirs_.imported.get();
  return status;
}

std::byte* slot_exchange::claim() noexcept {
  return theirs_.claimed < theirs_.credits ? theirs_.address + slot_offset(theirs_.claimed++, shared_.largest.payload)
                                           : nullptr;
}

const std::byte* slot_exchange::take_filled() {
  if (!ours_.is_offered) raise(errc::protocol_error, "a message lies in device memory that was never offered");
  return ours_.memory.get() + slot_offset(ours_.taken++, shared_.largest.payload);
}

}  // namespace rondo::detail
