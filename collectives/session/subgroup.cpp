#include "collectives/session/subgroup.hpp"

#include "collectives/session/coroutine_operation.hpp"
#include "collectives/session/formation.hpp"
#include "net/bootstrap/rendezvous.hpp"
#include "net/crypto/hmac.hpp"

#include <algorithm>
#include <set>

namespace rondo::detail {
namespace {

// Each member works it out alone. The high bit keeps it clear of the groups that have fixed numbers.
std::uint64_t id_of_subgroup(std::uint64_t parent, const std::vector<int>& ranks, std::string_view name) {
  wire_writer writer;
  writer(parent, ranks);
  return std::bit_cast<std::array<std::uint64_t, 4>>(hmac_sha256(name, writer.take()))[0] | (std::uint64_t{1} << 63U);
}

asio::awaitable<communicator> form_subgroup(std::shared_ptr<rank_resources> resources,
                                            std::shared_ptr<const roster> job, int rank, time_point deadline) {
  const listening_scope line(resources->board);
  formation::begun child = formation::begin(resources, std::move(job), rank);
  co_await child.progress->complete(deadline);
  co_return std::move(child.handle);
}

}  // namespace

future<communicator> async_form_subgroup(const communicator& parent, const std::vector<int>& ranks,
                                         std::string_view name, time_point deadline) {
  session& core = session::of(parent);
  const std::shared_ptr<rank_resources> resources = core.resources();
  if (!resources) throw error(session::without_resources());
  const roster& whole = *core.job();
  const std::set<int> distinct(ranks.begin(), ranks.end());
  if (!distinct.contains(core.rank()) || distinct.size() != ranks.size() || *distinct.begin() < 0 ||
      *distinct.rbegin() >= whole.size()) {
    raise(errc::invalid_argument, "a subgroup needs distinct ranks from 0 to {}, among them this one, {}",
          whole.size() - 1, core.rank());
  }

  const auto job = std::make_shared<roster>(roster{id_of_subgroup(whole.group, ranks, name), {}, whole.network});
  for (const int rank : ranks) job->members.push_back(whole.members[rank]);
  const auto rank = static_cast<int>(std::ranges::find(ranks, core.rank()) - ranks.begin());
  return launch<communicator>(coroutine_operation::make_on(core.get_executor(), core.log()), as_future,
                              [resources, job, rank, deadline](operation_owner& owner, completion<communicator> done) {
                                static_cast<coroutine_operation&>(owner).run(
                                    resources->board->strand(), form_subgroup(resources, job, rank, deadline),
                                    {resources->board->settings().abort_flag}, std::move(done),
                                    session::failed_communicator);
                              });
}

}  // namespace rondo::detail
