#pragma once

#include "collectives/session/completion_queue.hpp"
#include "collectives/session/fusion.hpp"

#include <boost/container/small_vector.hpp>
#include <boost/intrusive/set.hpp>

#include <deque>

namespace rondo::detail {

/// Calls that have ended, and whose users have yet to be told. Telling them, or dropping a user's reduction, may call
/// the communicator again, so both wait until its mutex is released.
class ended_calls {
 public:
  /// `outcome` is null after a success.
  void add(completion<> done, std::shared_ptr<const failure> outcome) {
    completions_.emplace_back(std::move(done), std::move(outcome));
  }
  void add(reduction spent) { reductions_.push_back(std::move(spent)); }

  /// False if there was none.
  bool pass_successes_to(completion_queue& queue) {
    bool has_passed = false;
    for (auto& [done, outcome] : completions_) {
      if (!outcome) queue.push(std::move(done));
      has_passed |= !outcome;
    }
    return has_passed;
  }

  /// Failures wait in no queue, so that a refused call's future is ready when the starting call returns.
  void complete_failures() noexcept {
    for (auto& [done, outcome] : completions_) {
      if (outcome) done.fail(*outcome);
    }
  }

 private:
  boost::container::small_vector<std::pair<completion<>, std::shared_ptr<const failure>>, 8> completions_;
  std::vector<reduction> reductions_;
};

/// A communicator's outstanding calls: the operations that stand for them, and whom to tell when they end.
class call_table {
 public:
  /// What the operations of one `rondo::group` share.
  struct group_state {
    completion<> done;
    fusion fused;
    std::size_t size = 0;
    std::size_t unfinished = 0;
    std::shared_ptr<const failure> outcome;
  };

  struct call : operation {
    /// That of its completion, or of its group's.
    const void* id = nullptr;
    boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> indexed;
    completion<> done;
    std::shared_ptr<group_state> group;
    /// As in `call_options`.
    failure* diagnosis = nullptr;

    /// False once a part of its group has ended: the caller of a group that is half done could not tell which half.
    bool may_withdraw() const noexcept { return !group || group->unfinished == group->size; }
  };

  /// A blank call, which must be given to `enter` or `release`. Calls are reused, so starting one allocates nothing.
  call& acquire();
  void release(call& unused);
  /// `id` is what its caller cancels it by, if that is not the id of `done`.
  void enter(call& single, completion<> done, const void* id = nullptr);
  void enter(call& member, std::shared_ptr<group_state> group);

  void finish(call& finished, ended_calls& ended);
  std::vector<call*> with_id(const void* id);

 private:
  struct id_of {
    using type = const void*;
    const type& operator()(const call& each) const noexcept { return each.id; }
  };

  boost::intrusive::multiset<call, boost::intrusive::member_hook<call, decltype(call::indexed), &call::indexed>,
                             boost::intrusive::key_of_value<id_of>, boost::intrusive::constant_time_size<false>>
      by_id_;
  std::deque<call> all_;
  std::vector<call*> spare_;
};

}  // namespace rondo::detail
