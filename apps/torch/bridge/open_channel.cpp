#include "apps/torch/bridge/open_channel.hpp"

#include "apps/torch/bridge/process.hpp"

#ifdef RONDO_TORCH_CUDA
#include <rondo/cuda.hpp>
#endif

namespace rondo_torch {

open_channel::open_channel(process& home, rondo::communicator joined, std::chrono::milliseconds timeout)
    : home_(home), communicator_(std::move(joined)), timeout_(timeout) {}

rondo::call_options open_channel::options_for(const terms& how) const {
  return {.deadline = clock::now() + std::min(how.timeout.value_or(timeout_), longest_timeout)};
}

std::shared_ptr<transfer> open_channel::follow(rondo::future<void> operation, const terms& how, continuation next) {
  if (operation.ready()) {
    outcome result;
    try {
      operation.get();
    } catch (const std::exception&) {
      result = outcome_of(std::current_exception());
    }
    next(result);
    return nullptr;
  }
  auto running = std::make_shared<running_transfer>(home_, how, std::move(next));
  running->follow(std::move(operation));
  transfers_.add(running);
  return running;
}

std::shared_ptr<transfer> open_channel::start(rondo::group calls, const terms& how, continuation next) {
  home_.refuse_child();
  return follow(communicator_.async_group(std::move(calls), options_for(how)), how, std::move(next));
}

std::shared_ptr<transfer> open_channel::start_barrier(const terms& how, continuation next) {
  home_.refuse_child();
  return follow(communicator_.async_barrier(options_for(how)), how, std::move(next));
}

std::shared_ptr<transfer> open_channel::close() {
  if (home_.is_inherited()) return nullptr;
  std::call_once(closing_, [this] {
    for (const std::shared_ptr<running_transfer>& each : transfers()) {
      if (each->holds_up_closing_in_vain()) abort("it gave up waiting for an operation, and ended its process group");
      each->withdraw_if_receive();
    }
    goodbye_ = follow(communicator_.async_close(), {}, [self = shared_from_this()](const outcome&) {});
  });
  return goodbye_;
}

outcome open_channel::failure() const {
  if (home_.is_inherited()) return std::nullopt;
  const std::optional<rondo::failure> diagnosis = communicator_.failure();
  return diagnosis ? outcome(fault_of(*diagnosis)) : std::nullopt;
}

rondo::device_stream cuda_stream([[maybe_unused]] void* handle) {
#ifdef RONDO_TORCH_CUDA
  return rondo::cuda::stream(static_cast<rondo::cuda::stream_handle>(handle));
#else
  throw fault(fault::kind::bad_argument,
              "the Rondo backend was built without CUDA: install it again with nvcc on the PATH");
#endif
}

}  // namespace rondo_torch
