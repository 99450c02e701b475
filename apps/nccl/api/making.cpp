// The calls that make communicators.

#include "apps/nccl/api/entry.hpp"
#include "apps/nccl/device.hpp"
#include "apps/nccl/registry.hpp"

#include <algorithm>
#include <bit>

namespace rondo::nccl {
namespace {

constexpr int most_ranks = 4096;

void check_size(int size) {
  require(size >= 1 && size <= most_ranks, "there are {} ranks, but must be 1 to {}", size, most_ranks);
}

void check_rank(int rank, int size) {
  require(rank >= 0 && rank < size, "the rank is {}, but ranks go from 0 to {}", rank, size - 1);
}

template <class Way>
creation plan_new(ncclComm_t* handle, const settings& chosen, Way way) {
  const auto loop = shared_context::get();
  const auto made = std::make_shared<comm>(chosen, loop);
  return {loop, made, [made, way] { made->form(way(), nullptr); }, handle, chosen.blocking};
}

creation plan_join(ncclComm_t* handle, const settings& chosen, const meeting_point& where) {
  return plan_new(handle, chosen, [where] { return join(where); });
}

// The parent's config says whether the call waits, since that is the communicator that the program polls.
template <class Way>
creation plan_child(ncclComm_t* handle, const std::shared_ptr<comm>& parent, const ncclConfig_t* config, Way way) {
  const auto loop = shared_context::get();
  const auto made = std::make_shared<comm>(parent->settings.with(config), loop);
  return {loop, made, [made, parent, way] { made->form(way(made->settings.options), parent); }, handle,
          parent->settings.blocking};
}

ncclResult_t init_rank(ncclComm_t* handle, int size, const ncclUniqueId& id, int rank, const ncclConfig_t* config) {
  pointee(handle, "the place for the communicator") = nullptr;
  check_size(size);
  check_rank(rank, size);
  const settings chosen = settings::current().with(config);
  return submit({plan_join(handle, chosen, venue_of(id, rank, size, chosen.options))});
}

ncclResult_t init_all(ncclComm_t* handles, int size, const int* devices) {
  require(handles != nullptr, "the place for the communicators is null");
  check_size(size);
  std::fill_n(handles, size, nullptr);
  settings chosen = settings::current();
  chosen.options.socket_ifname = "=lo";
  chosen.options.advertise.clear();
  chosen.options.port = {};
  const unique_id id = unique_id::create(chosen.options);
  std::vector<creation> creations;
  for (int rank = 0; rank < size; ++rank) {
    if (device_count() > 0) {
      chosen.device = devices != nullptr ? devices[rank] : rank;
      require(chosen.device >= 0 && chosen.device < device_count(), "there is no device {} among {}", chosen.device,
              device_count());
    }
    creations.push_back(plan_join(&handles[rank], chosen, {id.options_for(rank, size, chosen.options), false, id}));
  }
  return submit(std::move(creations));
}

ncclResult_t split_off(ncclComm_t handle, int color, int key, ncclComm_t* child, const ncclConfig_t* config) {
  const std::shared_ptr<comm> parent = lookup(handle);
  pointee(child, "newcomm") = nullptr;
  require(color >= 0 || color == NCCL_SPLIT_NOCOLOR, "the color is {}, but must not be negative", color);
  if (!parent->is_revoked()) parent->usable();
  return submit({plan_child(color >= 0 ? child : nullptr, parent, config, [parent, color, key](const options& base) {
    return parent->is_revoked() ? split(reunite(parent->formed(), {}, base), color, key)
                                : split(parent->usable(), color, key);
  })});
}

ncclResult_t shrink(ncclComm_t handle, const int* ranks, int count, ncclComm_t* child, const ncclConfig_t* config,
                    int flags) {
  const std::shared_ptr<comm> parent = lookup(handle);
  pointee(child, "newcomm") = nullptr;
  require(flags == NCCL_SHRINK_DEFAULT || flags == NCCL_SHRINK_ABORT, "{} is no set of shrink flags", flags);
  require(ranks != nullptr && count > 0, "the list of ranks to exclude is empty");
  std::vector<int> excluded(ranks, ranks + count);
  std::ranges::sort(excluded);
  const communicator& core = parent->formed().core;
  require(excluded.front() >= 0 && excluded.back() < core.size(), "the ranks to exclude must be from 0 to {}",
          core.size() - 1);
  require(std::ranges::adjacent_find(excluded) == excluded.end(), "a rank is excluded twice");
  require(!std::ranges::binary_search(excluded, core.rank()), "rank {} is excluded, so it must not call", core.rank());
  return submit({plan_child(child, parent, config, [parent, excluded, flags](const options& base) {
    if (flags == NCCL_SHRINK_ABORT) parent->revoke();
    return reunite(parent->formed(), excluded, base);
  })});
}

ncclResult_t grow_as_member(ncclComm_t handle, int size, int rank, ncclComm_t* grown, const ncclConfig_t* config) {
  const std::shared_ptr<comm> parent = lookup(handle);
  const membership& old = parent->formed();
  require(rank == -1, "the rank is {}, but one that has a communicator keeps its rank, and passes -1", rank);
  require(size > old.core.size(), "{} ranks are no more than the {} that there are", size, old.core.size());
  const unique_id id = unique_id::from_bytes(growth_id(old));
  return submit({plan_child(grown, parent, config, [id, size, kept = old.core.rank()](const options& base) {
    return grow(id, kept, size, base);
  })});
}

ncclResult_t grow_as_newcomer(const ncclUniqueId& given, int size, int rank, ncclComm_t* grown,
                              const ncclConfig_t* config) {
  check_rank(rank, size);
  require(rank > 0, "rank 0 is one of the ranks that there are already");
  const unique_id id = unique_id::from_bytes(std::bit_cast<unique_id::bytes>(given));
  const settings chosen = settings::current().with(config);
  return submit({plan_new(grown, chosen, [=] { return grow(id, rank, size, chosen.options); })});
}

}  // namespace
}  // namespace rondo::nccl

using namespace rondo::nccl;

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  return guarded(__func__, [&] {
    ncclUniqueId& id = pointee(uniqueId, "uniqueId");
    id = make_id();
  });
}
RONDO_NCCL_TWIN(ncclGetUniqueId);

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  return groupable(__func__, [&] { return init_rank(comm, nranks, commId, rank, nullptr); });
}
RONDO_NCCL_TWIN(ncclCommInitRank);

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t* config) {
  return groupable(__func__, [&] { return init_rank(comm, nranks, commId, rank, config); });
}
RONDO_NCCL_TWIN(ncclCommInitRankConfig);

ncclResult_t ncclCommInitRankScalable(ncclComm_t* newcomm, int nranks, int myrank, int nId, ncclUniqueId* commIds,
                                      ncclConfig_t* config) {
  return groupable(__func__, [&] {
    require(nId >= 1 && nId <= nranks, "there are {} ids for {} ranks", nId, nranks);
    return init_rank(newcomm, nranks, pointee(commIds, "commIds"), myrank, config);
  });
}
RONDO_NCCL_TWIN(ncclCommInitRankScalable);

ncclResult_t ncclCommInitAll(ncclComm_t* comm, int ndev, const int* devlist) {
  return groupable(__func__, [&] { return init_all(comm, ndev, devlist); });
}
RONDO_NCCL_TWIN(ncclCommInitAll);

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm, ncclConfig_t* config) {
  return groupable(__func__, [&] { return split_off(comm, color, key, newcomm, config); });
}
RONDO_NCCL_TWIN(ncclCommSplit);

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excludeRanksList, int excludeRanksCount, ncclComm_t* newcomm,
                            ncclConfig_t* config, int shrinkFlags) {
  return groupable(__func__,
                   [&] { return shrink(comm, excludeRanksList, excludeRanksCount, newcomm, config, shrinkFlags); });
}
RONDO_NCCL_TWIN(ncclCommShrink);
}

RONDO_NCCL_EXPORT(ncclResult_t, ncclCommGetUniqueId, ncclComm_t comm, ncclUniqueId* uniqueId) {
  return guarded("ncclCommGetUniqueId", [&] {
    ncclUniqueId& id = pointee(uniqueId, "uniqueId");
    id = std::bit_cast<ncclUniqueId>(growth_id(lookup(comm)->formed()));
  });
}

RONDO_NCCL_EXPORT(ncclResult_t, ncclCommGrow, ncclComm_t comm, int nRanks, const ncclUniqueId* uniqueId, int rank,
                  ncclComm_t* newcomm, ncclConfig_t* config) {
  return groupable("ncclCommGrow", [&] {
    pointee(newcomm, "newcomm") = nullptr;
    check_size(nRanks);
    return comm != nullptr ? grow_as_member(comm, nRanks, rank, newcomm, config)
                           : grow_as_newcomer(pointee(uniqueId, "uniqueId"), nRanks, rank, newcomm, config);
  });
}
