#include "collectives/session/call_table.hpp"

namespace rondo::detail {

call_table::call& call_table::acquire() {
  if (spare_.empty()) return all_.emplace_back();
  call& reused = *spare_.back();
  spare_.pop_back();
  return reused;
}

void call_table::release(call& unused) {
  unused.indexed.unlink();
  unused.group.reset();
  unused.outcome.reset();
  unused.was_refused = false;
  unused.work.reset();
  unused.awaited = {};
  unused.reduction = sum;
  spare_.push_back(&unused);
}

void call_table::enter(call& single, completion<> done, const void* id) {
  single.id = id == nullptr ? done.id() : id;
  single.done = std::move(done);
  by_id_.insert(single);
}

void call_table::enter(call& member, std::shared_ptr<group_state> group) {
  member.id = group->done.id();
  member.group = std::move(group);
  by_id_.insert(member);
}

void call_table::finish(call& finished, ended_calls& ended) {
  const bool is_first_failure = finished.outcome && !(finished.group && finished.group->outcome);
  if (is_first_failure && finished.diagnosis != nullptr) *finished.diagnosis = *finished.outcome;
  if (group_state* const group = finished.group.get(); group == nullptr) {
    ended.add(std::move(finished.done), std::move(finished.outcome));
  } else {
    if (!group->outcome) group->outcome = finished.outcome;
    if (--group->unfinished == 0) ended.add(std::move(group->done), group->outcome);
  }
  if (reduction_access::user_function(finished.reduction) != nullptr) ended.add(std::move(finished.reduction));
  release(finished);
}

std::vector<call_table::call*> call_table::with_id(const void* id) {
  std::vector<call*> found;
  for (auto [each, last] = by_id_.equal_range(id); each != last; ++each) found.push_back(&*each);
  return found;
}

}  // namespace rondo::detail
