// The operations that make a group, or change its members.

#include "apps/torch/backend/backend.hpp"
#include "apps/torch/backend/forming.hpp"

#include <pybind11/pybind11.h>

#include <algorithm>

namespace rondo_torch {
namespace {

constexpr const char* id_key = "rondo/id";

template <class Form>
std::shared_ptr<channel> with_torch_errors(const std::vector<std::uint64_t>& global_ranks, Form form) {
  try {
    return form();
  } catch (const fault& diagnosis) {
    std::rethrow_exception(exception_for(diagnosis, note_on(global_ranks)));
  }
}

}  // namespace

c10::intrusive_ptr<backend> backend::join(group_setup given) {
  std::shared_ptr<channel> link = with_torch_errors(given.global_ranks, [&] {
    return join_through(*given.store, id_key, {{}, given.rank, given.size, given.timeout, given.is_default_group});
  });
  return c10::make_intrusive<backend>(std::move(given), std::move(link));
}

c10::intrusive_ptr<backend> backend::subgroup(group_setup given, const std::vector<int>& ranks,
                                              const std::string& purpose) {
  std::shared_ptr<channel> link = with_torch_errors(
      given.global_ranks, [&] { return form_subgroup(*current()->link, ranks, purpose, given.timeout); });
  return c10::make_intrusive<backend>(std::move(given), std::move(link));
}

group_setup backend::setup_for(const std::vector<int>& ranks, std::chrono::milliseconds timeout) const {
  const std::shared_ptr<const members> now = current();
  group_setup made{.backend_name = name_, .store = store_, .timeout = timeout};
  for (const int rank : ranks) {
    TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "there is no rank ", rank, " among ", size_);
    made.global_ranks.push_back(now->global_ranks.empty() ? rank : now->global_ranks[rank]);
  }
  return made;
}

c10::intrusive_ptr<c10d::Backend> backend::split(const c10::intrusive_ptr<c10d::Store>& store,
                                                 const std::vector<int>& ranks,
                                                 const c10::intrusive_ptr<Options>& opts) {
  group_setup given = setup_for(ranks, opts->timeout);
  given.store = store;
  if (std::ranges::count(ranks, rank_) == 0) return {};
  return subgroup(std::move(given), ranks, "split");
}

c10::intrusive_ptr<c10d::Backend> backend::merge(const c10::intrusive_ptr<c10d::Store>& store,
                                                 const c10::intrusive_ptr<Options>& opts, const int& rank,
                                                 const int& size) {
  return join({name_, store, rank, size, opts->timeout});
}

// The excluded ranks take no part, and may be dead. PyTorch then ends the old group as the flags say.
c10::intrusive_ptr<c10d::Backend> backend::shrink(const std::vector<std::int64_t>& excluded, int /*flags*/,
                                                  const c10::intrusive_ptr<Options>& opts) {
  std::vector<int> kept;
  for (int rank = 0; rank < size_; ++rank) {
    if (std::ranges::count(excluded, rank) == 0) kept.push_back(rank);
  }
  group_setup given = setup_for(kept, opts ? opts->timeout : current()->link->timeout());
  if (current()->global_ranks.empty()) given.global_ranks.clear();
  return subgroup(std::move(given), kept, "shrink");
}

#ifdef C10D_BACKEND_HAS_RECONFIGURE
std::vector<int> backend::recover(std::optional<std::chrono::milliseconds> timeout) {
  const std::shared_ptr<const members> old = current();
  std::shared_ptr<channel> link =
      with_torch_errors(old->global_ranks, [&] { return await_channel(*old->link->recover(timeout)); });
  std::vector<int> new_ranks = link->new_ranks();
  std::vector<std::uint64_t> survivors;
  for (std::size_t rank = 0; rank < old->global_ranks.size(); ++rank) {
    if (new_ranks[rank] >= 0) survivors.push_back(old->global_ranks[rank]);
  }
  set_members(std::move(link), std::move(survivors));
  return new_ranks;
}

backend::handle backend::reconfigure(const c10d::ReconfigureOptions& opts) {
  auto handles =
      std::visit([](const auto& all) { return std::vector<std::string>(all.begin(), all.end()); }, opts.handles);
  const std::set<std::string> sorted(handles.begin(), handles.end());
  TORCH_CHECK_VALUE(sorted.size() == handles.size(), "a handle is given twice");
  TORCH_CHECK_VALUE(sorted.contains(handle_), "this rank's own handle is not among the ", handles.size(), " given");
  TORCH_CHECK_VALUE(configurations_.insert(opts.uuid).second, "the uuid ", opts.uuid, " has been used before");
  if (!std::holds_alternative<std::vector<std::string>>(opts.handles)) handles.assign(sorted.begin(), sorted.end());

  // A peer may still be finishing the old group's last collective, so a healthy group ends in order.
  if (const std::shared_ptr<channel> old = members_.load()->link) old->leave("its process group was reconfigured");
  set_members(nullptr, {});
  const int rank = static_cast<int>(std::ranges::find(handles, handle_) - handles.begin());
  const membership who{{}, rank, static_cast<int>(handles.size()), timeout_, false, opts.timeout};
  std::shared_ptr<channel> link =
      with_torch_errors({}, [&] { return join_through(*store_, c10::str(id_key, "/", opts.uuid), who); });
  set_members(std::move(link), {});
  {
    const pybind11::gil_scoped_acquire gil;
    pybind11::module_::import("rondo_torch._groups").attr("list_ranks_of_world")();
  }
  auto done =
      c10::make_intrusive<work>(rank_, label{c10d::OpType::UNKNOWN, "rondo:reconfigure"}, staging(), work::details());
  done->settle(std::nullopt, {});
  return done;
}
#endif

}  // namespace rondo_torch
