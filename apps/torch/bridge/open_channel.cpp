#include "apps/torch/bridge/open_channel.hpp"

#include "apps/torch/bridge/process.hpp"
#include "apps/torch/bridge/settings.hpp"
#include "collectives/session/subgroup.hpp"

#ifdef RONDO_TORCH_CUDA
#include <rondo/cuda.hpp>
#endif

#include <algorithm>

namespace rondo_torch {
namespace {

class forming_channel final : public pending_channel {
 public:
  forming_channel(process& home, rondo::future<rondo::communicator> forming, std::chrono::milliseconds timeout,
                  std::function<void()> on_success)
      : home_(home), forming_(std::move(forming)), timeout_(timeout), on_success_(std::move(on_success)) {}

  bool wait_until(clock::time_point deadline) override {
    return forming_.wait_until(deadline) == std::future_status::ready;
  }

  std::shared_ptr<channel> take() override try {
    const auto dispose = [&home = home_](const open_channel* spent) {
      if (!home.is_inherited()) delete spent;
    };
    std::shared_ptr<open_channel> formed(new open_channel(home_, forming_.get(), timeout_), dispose);
    home_.channels.add(formed);
    on_success_();
    return formed;
  } catch (const rondo::error& error) {
    throw fault_of(error.failure());
  }

 private:
  process& home_;
  rondo::future<rondo::communicator> forming_;
  std::chrono::milliseconds timeout_;
  std::function<void()> on_success_;
};

}  // namespace

std::unique_ptr<pending_channel> open_channel::when_formed(process& home, rondo::future<rondo::communicator> forming,
                                                           std::chrono::milliseconds timeout,
                                                           std::function<void()> on_success) {
  return std::make_unique<forming_channel>(home, std::move(forming), timeout, std::move(on_success));
}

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

std::shared_ptr<transfer> open_channel::start_receive_from_any(rondo::buffer_view data, int tag,
                                                               std::shared_ptr<arrival> found, continuation next) {
  home_.refuse_child();
  const terms how{.is_receive = true};
  rondo::future<rondo::receipt> receiving = communicator_.async_recv_some(data, {.tag = tag}, options_for(how));
  const auto record = [found = std::move(found)](rondo::receipt got) { *found = {got.source, got.count}; };
  return follow(std::move(receiving).then(record), how, std::move(next));
}

std::unique_ptr<pending_channel> open_channel::form_subgroup(const std::vector<int>& ranks, const std::string& purpose,
                                                             std::chrono::milliseconds timeout) try {
  home_.refuse_child();
  const rondo::options chosen = read_settings(timeout);
  const std::lock_guard lock(mutex_);
  int& formed = subgroups_[{purpose, ranks}];
  // A failed attempt does not count, since some members may never have made it.
  const auto count = [self = shared_from_this(), &formed] {
    const std::lock_guard counting(self->mutex_);
    ++formed;
  };
  const std::string name = purpose + "/" + std::to_string(formed);
  return when_formed(home_,
                     rondo::detail::async_form_subgroup(communicator_, ranks, name, clock::now() + chosen.join_timeout),
                     chosen.timeout, count);
} catch (const rondo::error& error) {
  throw fault_of(error.failure());
}

std::unique_ptr<pending_channel> open_channel::recover(std::optional<std::chrono::milliseconds> timeout) {
  home_.refuse_child();
  return when_formed(home_, communicator_.async_recover(timeout ? options_for({timeout}) : rondo::call_options()),
                     timeout_);
}

std::shared_ptr<transfer> open_channel::close() {
  if (home_.is_inherited()) return nullptr;
  std::call_once(closing_, [this] {
    for (const std::shared_ptr<running_transfer>& each : transfers()) {
      if (each->holds_up_closing_in_vain()) abort("it gave up waiting for an operation, and ended its process group");
      if (each->is_receive()) each->cancel();
    }
    goodbye_ = follow(communicator_.async_close(), {}, [self = shared_from_this()](const outcome&) {});
  });
  return goodbye_;
}

void open_channel::leave(std::string_view reason) {
  if (!std::ranges::all_of(transfers(), &running_transfer::has_ended)) abort(reason);
  close();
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
