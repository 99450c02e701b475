// PMIx, which Open MPI's mpirun and `srun --mpi=pmix` offer through libpmix.

#include "net/launch/launchers.hpp"
#include "net/launch/pmix_library.hpp"
#include "runtime/errors/raise.hpp"

#include <atomic>
#include <cstdlib>
#include <memory>

namespace rondo::detail {
namespace {

/// What libpmix's thread may use for as long as a fence runs, which can be longer than the join.
struct pmix_fence {
  pmix::info collect_data{.key = {"pmix.collect"}, .content = {pmix::bool_type, {.flag = true}}};
  pmix::status result = pmix::success;
  std::atomic<bool> is_over = false;
  std::shared_ptr<pmix_fence> self;

  static void finish(pmix::status result, void* context) {
    const std::shared_ptr<pmix_fence> fence = std::move(static_cast<pmix_fence*>(context)->self);
    fence->result = result == pmix::finished_at_once ? pmix::success : result;
    fence->is_over = true;
  }
};

asio::awaitable<void> pass_pmix_fence(launcher_meeting& meeting, const pmix::library& library) {
  const auto fence = std::make_shared<pmix_fence>();
  fence->self = fence;
  const pmix::status started = library.fence(nullptr, 0, &fence->collect_data, 1, pmix_fence::finish, fence.get());
  if (started != pmix::success) pmix_fence::finish(started, fence.get());
  for (const auto began = clock::now(); !fence->is_over;) {
    co_await meeting.pause(began, "every rank to begin joining");
  }
  library.check(fence->result, "PMIx_Fence");
}

void publish_in_pmix(const pmix::library& library, const std::string& key, std::string text) {
  pmix::value entry{pmix::string_type, {.string = text.data()}};
  library.check(library.put(pmix::global_scope, key.c_str(), &entry), "PMIx_Put");
  library.check(library.commit(), "PMIx_Commit");
}

std::string read_from_pmix_root(const pmix::library& library, const std::string& key) {
  const pmix::process root{library.self.job, 0};
  pmix::value* entry = nullptr;
  library.check(library.get(&root, key.c_str(), nullptr, 0, &entry), "PMIx_Get");
  const std::unique_ptr<void, void (*)(void*)> entry_owner(entry, std::free);
  if (entry->type != pmix::string_type) raise(errc::launcher_failed, "PMIx damaged what rank 0 published");
  const std::unique_ptr<void, void (*)(void*)> string_owner(entry->data.string, std::free);
  return entry->data.string;
}

}  // namespace

asio::awaitable<unique_id> share_through_pmix(launcher_meeting& meeting, const std::optional<unique_id>& own) {
  const pmix::library& library = pmix::library::instance();
  const std::string key = fmt::format("rondo-{}", meeting.join_number());
  if (own) publish_in_pmix(library, key, own->to_string());
  co_await pass_pmix_fence(meeting, library);
  if (own) co_return *own;
  co_return unique_id::parse(read_from_pmix_root(library, key));
}

}  // namespace rondo::detail
