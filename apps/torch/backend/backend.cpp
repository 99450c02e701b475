// How a backend starts its operations, and how it ends.

#include "apps/torch/backend/backend.hpp"

#include "apps/torch/backend/waiting.hpp"

#include <c10/core/DeviceGuard.h>

#include <random>

namespace rondo_torch {
namespace {

std::string random_handle() {
  std::random_device entropy;
  return c10::str("rondo:", entropy(), ":", entropy(), ":", entropy());
}

}  // namespace

backend::backend(group_setup given, std::shared_ptr<channel> link)
    : Backend(link ? link->rank() : given.rank, link ? link->size() : given.size),
      name_(std::move(given.backend_name)),
      store_(std::move(given.store)),
      handle_(random_handle()),
      timeout_(given.timeout) {
  set_members(std::move(link), std::move(given.global_ranks));
}

backend::~backend() {
  if (is_formed()) current()->link->close();
}

void backend::set_members(std::shared_ptr<channel> link, std::vector<std::uint64_t> global_ranks) {
#ifdef C10D_BACKEND_HAS_RECONFIGURE
  if (link) {
    rank_ = link->rank();
    size_ = link->size();
  }
#endif
  collectives_ = 0;
  auto note = std::make_shared<const std::string>(note_on(global_ranks));
  members_ = std::make_shared<const members>(members{std::move(link), std::move(global_ranks), std::move(note)});
}

std::shared_ptr<const backend::members> backend::current() const {
  std::shared_ptr<const members> found = members_.load();
  if (!found->link) throw c10::DistBackendError("the process group has no members until reconfigure() has succeeded");
  return found;
}

c10::intrusive_ptr<c10d::Backend::Options> backend::getBackendOptions() {
  const std::shared_ptr<const members> now = members_.load();
  auto made = c10::make_intrusive<Options>(name_, now->link ? now->link->timeout() : timeout_.load());
  made->group_name = getGroupUid();
  made->global_ranks_in_group = now->global_ranks;
  return made;
}

void backend::setTimeout(std::chrono::milliseconds timeout) {
  timeout_ = timeout;
  if (const std::shared_ptr<channel> link = members_.load()->link) link->set_timeout(timeout);
}

void backend::abort() {
  if (const std::shared_ptr<channel> link = members_.load()->link) link->abort("its process group was aborted");
}

c10d::ErrorType backend::getError() {
  const std::shared_ptr<channel> link = members_.load()->link;
  const outcome failure = link ? link->failure() : std::nullopt;
  if (!failure) return c10d::ErrorType::SUCCESS;
  return failure->cause == fault::kind::timeout ? c10d::ErrorType::TIMEOUT : c10d::ErrorType::COMM_ERROR;
}

void backend::shutdown() {
  const std::shared_ptr<const members> now = members_.load();
  if (!now->link) return;
  const bool had_failed = now->link->failure().has_value();
  if (const std::shared_ptr<transfer> goodbye = now->link->close())
    wait_interruptibly([&](clock::time_point until) { return goodbye->wait_until(until); });
  // Closing is where a rank that only sent learns that the others disagreed.
  if (const outcome failure = now->link->failure(); failure && !had_failed) {
    TORCH_WARN(failure->what(), *now->note);
  }
}

backend::handle backend::submit(const label& name, const terms& how, c10::function_ref<void(call&)> describe) {
  const no_autograd unrecorded;
  if (coalescing_thread_ == std::this_thread::get_id()) {
    try {
      describe(batch_);
    } catch (...) {
      // PyTorch will not end this batch, and every later call would vanish into it.
      batch_ = {};
      coalescing_thread_ = std::thread::id();
      throw;
    }
    return {};
  }
  call next;
  describe(next);
  return launch(name, how, std::move(next));
}

backend::handle backend::launch(const label& name, const terms& how, call next) {
  rondo::group operations = std::move(next.operations);
  return launch(name, how, std::move(next), [&](channel& link, continuation then) {
    return link.start(std::move(operations), how, std::move(then));
  });
}

backend::handle backend::launch(const label& name, const terms& how, call next, starter start) {
  const std::shared_ptr<const members> now = current();
  c10::OptionalDeviceGuard on_device;
  if (next.stream()) on_device.reset_device(next.stream()->device());
  const bool is_collective = !c10d::isP2POp(name.type);
  const bool holds_up_barriers = is_collective && name.type != c10d::OpType::BARRIER && next.has_last_steps();
  work::details given{collectives_ + (is_collective ? 1 : 0), how.timeout.value_or(now->link->timeout()), is_timed_,
                      std::move(next.sender)};
  staging& staged = next;
  auto started = c10::make_intrusive<work>(rank_, name, std::move(staged), std::move(given));
  std::shared_future<void> written = holds_up_barriers ? started->written() : std::shared_future<void>();

  std::shared_ptr<transfer> running =
      start(*now->link, [started, note = now->note](const outcome& result) { started->settle(result, *note); });
  if (!running && !started->isSuccess()) std::rethrow_exception(started->exception());
  if (is_collective) ++collectives_;
  if (running && holds_up_barriers) {
    const std::lock_guard lock(mutex_);
    while (!unwritten_.empty() && unwritten_.front().wait_for(clock::duration::zero()) == std::future_status::ready)
      unwritten_.pop_front();
    unwritten_.push_back(std::move(written));
  }
  started->follow(std::move(running));
  return started;
}

void backend::startCoalescing() {
  // PyTorch's manager does not end a batch that an exception has left, so its thread may start again.
  const std::thread::id self = std::this_thread::get_id();
  std::thread::id present;
  TORCH_CHECK(coalescing_thread_.compare_exchange_strong(present, self) || present == self,
              "another thread is coalescing on this process group");
  batch_ = {};
}

backend::handle backend::endCoalescing() {
  TORCH_CHECK(coalescing_thread_ == std::this_thread::get_id(),
              "this thread is not coalescing, or a bad call has discarded its batch");
  call batch = std::exchange(batch_, {});
  coalescing_thread_ = std::thread::id();
  return launch({c10d::OpType::COALESCED, "rondo:coalesced"}, {}, std::move(batch));
}

backend::handle backend::barrier(const c10d::BarrierOptions& opts) {
  call staged;
  if (const std::lock_guard lock(mutex_); !unwritten_.empty()) {
    staged.add_last_step([earlier = unwritten_] {
      for (const std::shared_future<void>& each : earlier) each.wait();
    });
  }
  return launch({c10d::OpType::BARRIER, "rondo:barrier"}, terms_of(opts), std::move(staged),
                [&](channel& link, continuation then) { return link.start_barrier(terms_of(opts), std::move(then)); });
}

// Every deadline of Rondo's names all the ranks that are late.
void backend::monitoredBarrier(const c10d::BarrierOptions& opts, bool /*names_all_ranks*/) { barrier(opts)->wait(); }

int backend::root_of(std::int64_t root) const {
  TORCH_CHECK_VALUE(root >= 0 && root < size_, "the root is ", root, ", but ranks go from 0 to ", size_ - 1);
  return static_cast<int>(root);
}

}  // namespace rondo_torch
