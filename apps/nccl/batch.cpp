#include "apps/nccl/batch.hpp"

#include "apps/nccl/device.hpp"
#include "apps/nccl/registry.hpp"
#include "apps/nccl/status.hpp"

#include <algorithm>

namespace rondo::nccl {
namespace {

// Keeps the first exception, so that every rank of the batch is seen through before it is thrown.
class first_exception {
 public:
  template <class Function>
  bool attempt(Function function) {
    try {
      function();
      return true;
    } catch (const std::exception&) {
      note();
      return false;
    }
  }
  void note() noexcept {
    if (!thrown_) thrown_ = std::current_exception();
  }
  void rethrow() const {
    if (thrown_) std::rethrow_exception(thrown_);
  }

 private:
  std::exception_ptr thrown_;
};

// One communicator's part in a batch.
struct share {
  std::shared_ptr<comm> owner;
  std::vector<operation> operations;
  std::shared_ptr<void> claim;
  future<void> done;  // Last, so that it has let go of the operations' memory before that is freed.
};

class batch {
 public:
  batch() = default;
  batch(const batch&) = delete;
  batch& operator=(const batch&) = delete;
  ~batch() {
    for (const creation& each : creations_) undo(each);
  }

  void add(const std::shared_ptr<comm>& owner, operation call) {
    auto found = std::ranges::find(shares_, owner, &share::owner);
    if (found == shares_.end()) found = shares_.insert(found, {owner});
    found->operations.push_back(std::move(call));
  }
  void add(creation planned) {
    if (planned.handle != nullptr) *planned.handle = publish({planned.loop, planned.made});
    creations_.push_back(std::move(planned));
  }
  void add_finalize(std::shared_ptr<comm> owner) { finalizing_.push_back(std::move(owner)); }

  ncclResult_t run() {
    trouble.rethrow();
    for (const creation& each : creations_) each.begin();
    for (share& each : shares_) start(each);
    for (share& each : shares_) {
      if (each.done.valid()) trouble.attempt([&] { each.done.get(); });
    }
    shares_.clear();

    ncclResult_t result = ncclSuccess;
    for (const creation& each : std::exchange(creations_, {})) {
      if (!each.blocking) {
        result = ncclInProgress;
      } else if (!trouble.attempt([&] { each.made->formed(); })) {
        undo(each);
      }
    }
    for (const auto& each : finalizing_) trouble.attempt([&] { each->finalize(); });
    trouble.rethrow();
    return result;
  }

  first_exception trouble;
  int depth = 0;

 private:
  static void undo(const creation& planned) {
    planned.made->stop("given up");
    if (planned.handle != nullptr) take(std::exchange(*planned.handle, nullptr));
  }

  // If a rank is refused, those that have started might wait for it for ever. Throwing drops their futures, which
  // aborts them.
  void start(share& part) {
    part.claim = part.owner->occupy();
    communicator& core = part.owner->usable();
    const context_scope on_its_device(part.owner->settings.device);
    group calls;
    for (operation& each : part.operations) each.add_to(calls);
    part.done = core.async_group(std::move(calls));
    if (part.done.ready() && core.is_open()) part.done.get();
  }

  std::vector<creation> creations_;
  std::vector<share> shares_;
  std::vector<std::shared_ptr<comm>> finalizing_;
};

// Owned. A pointer has no destructor, so a program's static destructors can still use groups.
thread_local batch* open_batch = nullptr;

std::unique_ptr<batch> leave_group() {
  if (open_batch == nullptr) refuse("this thread has no group open");
  return std::unique_ptr<batch>(--open_batch->depth == 0 ? std::exchange(open_batch, nullptr) : nullptr);
}

template <class Function>
ncclResult_t in_batch(Function add) {
  if (open_batch != nullptr) {
    add(*open_batch);
    return ncclSuccess;
  }
  batch alone;
  add(alone);
  return alone.run();
}

}  // namespace

void open_group() {
  if (open_batch == nullptr) open_batch = new batch;
  ++open_batch->depth;
}

ncclResult_t close_group() {
  const std::unique_ptr<batch> complete = leave_group();
  return complete ? complete->run() : ncclSuccess;
}

void discard_group() { leave_group(); }

void spoil_group() noexcept {
  if (open_batch != nullptr) open_batch->trouble.note();
}

ncclResult_t submit(ncclComm_t handle, const arguments& given) {
  const std::shared_ptr<comm> owner = lookup(handle);
  const communicator& core = owner->usable();
  const std::optional<multiplier> factor = owner->multipliers.find(given.op);
  require(factor || static_cast<unsigned>(given.op) < ncclNumOps, "{} is no reduction of this communicator",
          static_cast<int>(given.op));
  return in_batch([&](batch& calls) {
    calls.add(owner, operation(given, core.rank(), core.size(), owner->settings.device, factor));
  });
}

ncclResult_t submit(std::vector<creation> creations) {
  return in_batch([&](batch& calls) {
    for (creation& each : creations) calls.add(std::move(each));
  });
}

ncclResult_t submit_finalize(ncclComm_t handle) {
  const std::shared_ptr<comm> owner = lookup(handle);
  owner->usable();
  return in_batch([&](batch& calls) { calls.add_finalize(owner); });
}

}  // namespace rondo::nccl
