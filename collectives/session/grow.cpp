// Growing needs no agreement, since the old communicator lives on: its ranks just tell each other of their applicants.

#include "collectives/session/coroutine_operation.hpp"
#include "collectives/session/formation.hpp"
#include "net/bootstrap/applicant_list.hpp"
#include "net/bootstrap/rendezvous.hpp"
#include "runtime/settings/validate.hpp"

#include <algorithm>
#include <numeric>

namespace rondo {
namespace detail {
namespace {

// Tells the first exchange of a growth from that of a split.
constexpr std::uint64_t growth_tag = 0x6a0e'7b11'6a0e'7b11;

// From each rank: a random number, and how many ordered collectives it had started.
struct first_exchange {
  static constexpr std::size_t fields = 2;

  std::vector<std::uint64_t> table;
  future<void> gathered;

  std::uint64_t nonce() const { return table.front(); }
  std::uint64_t least_calls() const {
    std::uint64_t least = table[1];
    for (std::size_t at = 1; at < table.size(); at += fields) least = std::min(least, table[at]);
    return least;
  }
};

future<void> start_on(const std::shared_ptr<session>& parent, request what, const call_options& chosen) {
  what.options = chosen;
  return launch<void>(parent, as_future, [&](session& core, completion<> done) { core.start(what, std::move(done)); });
}

// These collectives have keys, since the user may have started ordered ones meanwhile.
asio::awaitable<std::vector<member>> gather_applicants(std::shared_ptr<session> parent, std::vector<member> own,
                                                       std::uint64_t key, time_point deadline) {
  const std::vector<std::byte> encoded = encode(own);
  std::vector<std::size_t> sizes(parent->job()->size(), encoded.size());
  call_options keyed{.deadline = deadline, .key = key};
  future<void> pending =
      start_on(parent, {verb::all_gather, std::span(sizes).subspan(parent->rank(), 1), sizes}, keyed);
  co_await pending;

  std::vector<std::byte> all(std::reduce(sizes.begin(), sizes.end()));
  keyed.key = key + 1;
  future<void> rest_pending = start_on(parent, {verb::all_gather_v, encoded, all, sum, sizes}, keyed);
  co_await rest_pending;

  std::vector<member> applicants;
  std::span<const std::byte> rest = all;
  for (const std::size_t size : sizes) {
    std::ranges::move(decode<std::vector<member>>(rest.first(size)), std::back_inserter(applicants));
    rest = rest.subspan(size);
  }
  co_return applicants;
}

asio::awaitable<communicator> finish_growth(std::shared_ptr<session> parent, std::shared_ptr<rank_resources> resources,
                                            std::unique_ptr<first_exchange> first, time_point deadline) {
  const listening_scope line(resources->board);
  co_await first->gathered;
  const applicant_list local_applicants(*resources->board->lobby());
  const roster& old = *parent->job();
  welcome news{.job = {.group = first->nonce(), .members = old.members, .network = old.network},
               .new_ranks = std::vector<std::int32_t>(old.size()),
               .first_incomplete = first->least_calls()};
  std::iota(news.new_ranks.begin(), news.new_ranks.end(), 0);
  std::vector<member> applicants =
      co_await gather_applicants(parent, local_applicants.identities(), first->nonce(), deadline);
  for (member& each : applicants) {
    // One that has applied again may be listed at two ranks.
    if (news.job.size() < max_ranks && std::ranges::count(news.job.members, each.id, &member::id) == 0)
      news.job.members.push_back(std::move(each));
  }

  scoped_task_group messengers(resources->board->strand());
  local_applicants.welcome_members(news, messengers);
  co_return co_await form_successor(resources, news, deadline, parent);
}

}  // namespace
}  // namespace detail

void communicator::start_grow(detail::operation_owner& core, const owner_pointer& parent, const call_options& chosen,
                              detail::completion<communicator> done) {
  using namespace detail;
  const std::shared_ptr<session> self = static_cast<session&>(*parent).shared_from_this();
  const std::shared_ptr<rank_resources> resources = self->resources();
  if (!resources) return session::refuse(std::move(done), session::without_resources());

  // The exchange starts here, so that it takes the call's place in the order of collectives.
  auto first = std::make_unique<first_exchange>();
  first->table.resize(self->job()->size() * first_exchange::fields);
  const auto own = std::span(first->table).subspan(self->rank() * first_exchange::fields, first_exchange::fields);
  std::ranges::copy(std::array{random_id(), self->calls()}, own.begin());
  first->gathered = start_on(self, {verb::split, own, first->table},
                             {chosen.deadline, chosen.tag ^ growth_tag, chosen.key, chosen.fail_alone});

  const time_point deadline = chosen.deadline.value_or(later_by(clock::now(), resources->board->settings().timeout));
  static_cast<coroutine_operation&>(core).run(
      resources->board->strand(), finish_growth(self, resources, std::move(first), deadline),
      {resources->board->settings().abort_flag}, std::move(done), session::failed_communicator);
}

}  // namespace rondo
