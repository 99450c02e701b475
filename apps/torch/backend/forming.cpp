#include "apps/torch/backend/forming.hpp"

#include "apps/torch/backend/waiting.hpp"

#include <c10/util/Exception.h>

#include <future>
#include <thread>

namespace rondo_torch {
namespace {

using namespace std::chrono_literals;

// A blocking `get` would not notice Ctrl-C.
std::string read_id(c10d::Store& store, const std::string& key) {
  return store.check({key}) ? store.get_to_str(key) : std::string();
}

std::string await_id(c10d::Store& store, const std::string& key, std::chrono::milliseconds timeout) {
  const clock::time_point start = clock::now();
  std::string found;
  const auto has_come = [&](clock::time_point until) {
    while ((found = read_id(store, key)).empty() && clock::now() < until)
      std::this_thread::sleep_for(std::min<clock::duration>(1ms + ((clock::now() - start) / 4), wait_slice));
    return !found.empty();
  };
  if (!wait_interruptibly(has_come, start + std::min(timeout, longest_timeout)))
    throw c10::DistStoreError(c10::str("rank 0 has not come to form the group within ", timeout.count(), " ms"));
  return found;
}

std::shared_ptr<channel> join_as_root(c10d::Store& store, const std::string& key, membership who) {
  const std::shared_ptr<const std::string> id = create_id();
  const auto withdraw_id = [&] {
    store.set(key, std::string());
    store.get(key);  // `set` does not wait for the server.
  };
  store.set(key, who.id = *id);
  std::shared_ptr<channel> joined;
  try {
    joined = await_channel(*join(who));
  } catch (...) {
    withdraw_id();
    throw;
  }
  withdraw_id();
  return joined;
}

// A store can outlive a job, and hold the id of a rank 0 that was killed while joining.
std::shared_ptr<channel> join_as_member(c10d::Store& store, const std::string& key, membership who) {
  for (;;) {
    who.id = await_id(store, key, who.join_timeout.value_or(who.timeout));
    const std::unique_ptr<pending_channel> pending = join(who);
    bool has_ended = false;
    wait_interruptibly([&](clock::time_point until) {
      has_ended = pending->wait_until(until);
      const std::string latest = has_ended ? who.id : read_id(store, key);
      return has_ended || (!latest.empty() && latest != who.id);
    });
    if (has_ended) return pending->take();
  }
}

outcome pass_barrier(channel& formed) {
  const auto passed = std::make_shared<std::promise<outcome>>();
  std::future<outcome> result = passed->get_future();
  if (const auto running = formed.start_barrier({}, [passed](const outcome& end) { passed->set_value(end); })) {
    try {
      wait_interruptibly([&](clock::time_point until) {
        return running->wait_until(until) && result.wait_until(until) == std::future_status::ready;
      });
    } catch (...) {
      formed.abort("it gave up forming the group");
      throw;
    }
  }
  return result.get();
}

}  // namespace

std::shared_ptr<channel> await_channel(pending_channel& pending) {
  wait_interruptibly([&](clock::time_point until) { return pending.wait_until(until); });
  return pending.take();
}

std::shared_ptr<channel> join_through(c10d::Store& store, const std::string& key, membership who) {
  const auto take_part = who.rank == 0 ? join_as_root : join_as_member;
  std::shared_ptr<channel> joined = take_part(store, key, std::move(who));
  // The group's successor uses the same key, so no rank goes on before the id is gone. A failure here is left to the
  // first operation: faster ranks have the group already, and may be waiting for this one to recover it.
  pass_barrier(*joined);
  return joined;
}

std::shared_ptr<channel> form_subgroup(channel& parent, const std::vector<int>& ranks, const std::string& purpose,
                                       std::chrono::milliseconds timeout) {
  std::shared_ptr<channel> formed = await_channel(*parent.form_subgroup(ranks, purpose, timeout));
  if (const outcome trouble = pass_barrier(*formed)) throw fault(*trouble);
  return formed;
}

}  // namespace rondo_torch
