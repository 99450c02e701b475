// A recovery and an admission are one agreement, so that all ranks get the same successor even if a failure makes some
// of them call the one and some the other.

#include "collectives/recovery/agreement_driver.hpp"
#include "collectives/session/coroutine_operation.hpp"
#include "collectives/session/formation.hpp"
#include "net/bootstrap/applicant_list.hpp"
#include "net/bootstrap/rendezvous.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace rondo {
namespace detail {
namespace {

// Tells the barrier of an admission from a user's.
constexpr std::uint64_t admission_tag = 0xad31'5510'ad31'5510;

// A communicator on its way out, and those who wait to get into the next.
class handover {
 public:
  explicit handover(std::shared_ptr<session> ending) : old(std::move(ending)) {}
  handover(const handover&) = delete;
  handover& operator=(const handover&) = delete;
  ~handover() { old->abort("left its communicator in async_admit"); }

  std::shared_ptr<session> old;
  std::optional<applicant_list> local_applicants;
};

// If a timeout caused the failure, the missing ranks have been waited for once already, so use the shorter limit.
std::chrono::milliseconds default_patience(const options& settings, const std::optional<failure>& cause) {
  const bool was_silence = cause && (cause->code == errc::unreachable || cause->code == errc::timed_out);
  return was_silence ? std::min(settings.timeout, settings.unreachable_timeout) : settings.timeout;
}

welcome successor_of(const roster& old, const recovery_decision& agreed) {
  welcome news{.job = {.group = agreed.group, .network = old.network}, .first_incomplete = agreed.first_incomplete};
  news.new_ranks.assign(old.size(), -1);
  for (const int rank : agreed.survivors) {
    news.new_ranks[rank] = news.job.size();
    news.job.members.push_back(old.members[rank]);
  }
  news.job.members.insert(news.job.members.end(), agreed.newcomers.begin(), agreed.newcomers.end());
  return news;
}

asio::awaitable<void> pass_barrier(future<void> barrier) {
  try {
    co_await barrier;
  } catch (const error&) {
    co_return;  // The ranks that recover from this are met in the agreement.
  }
}

// Only an admission has a `barrier`.
asio::awaitable<communicator> find_successor(std::unique_ptr<handover> from, std::shared_ptr<rank_resources> resources,
                                             std::optional<future<void>> barrier, std::optional<time_point> deadline) {
  const std::shared_ptr<switchboard> board = resources->board;
  const listening_scope line(board);
  session& old = *from->old;
  if (barrier) {
    co_await pass_barrier(std::move(*barrier));
    from->local_applicants.emplace(*board->lobby());
  }
  agreement::setup given{old.rank(), old.job()->size(), old.first_incomplete(), old.fault(), {}, random_id()};
  if (from->local_applicants) given.applicants = from->local_applicants->identities();
  given.deadline = deadline.value_or(later_by(clock::now(), default_patience(board->settings(), given.cause)));
  if (!deadline) given.longest_silence = longest_silence_in_agreement(board->settings(), *old.job());
  given.quorum = board->settings().quorum;
  const recovery_decision agreed = co_await run_agreement(board, old.job(), given);

  const welcome news = successor_of(*old.job(), agreed);
  scoped_task_group messengers(board->strand());
  if (from->local_applicants) from->local_applicants->welcome_members(news, messengers);
  const time_point formed_by = std::max(given.deadline, clock::now() + agreement::longest_overtime(news.job.size()));
  co_return co_await form_successor(resources, news, formed_by);
}

const member& member_at(const communicator& comm, int rank, std::string_view call) {
  const roster& job = *session::of(comm).job();
  if (rank < 0 || rank >= job.size())
    raise(errc::invalid_argument, "{}: there is no rank {} among {}", call, rank, job.size());
  return job.members[rank];
}

}  // namespace
}  // namespace detail

std::optional<recovery> communicator::recovery() const {
  return session_ ? detail::session::of(*this).origin() : std::nullopt;
}

std::string communicator::address_of(int rank) const {
  return fmt::format("{}", fmt::join(detail::member_at(*this, rank, "address_of").addresses, ","));
}

std::uint64_t communicator::member_id(int rank) const { return detail::member_at(*this, rank, "member_id").id; }

int communicator::applicants() const { return session_ ? detail::session::of(*this).applicants() : 0; }

void communicator::start_regroup(detail::operation_owner& core, const owner_pointer& old, occasion why,
                                 const call_options& chosen, detail::completion<communicator> done) {
  using namespace detail;
  const std::shared_ptr<session> ending = static_cast<session&>(*old).shared_from_this();
  if (chosen.key || chosen.fail_alone) {
    return session::refuse(std::move(done),
                           {errc::invalid_argument, "a recovery or an admission cannot have a key or fail_alone"});
  }
  const std::shared_ptr<rank_resources> resources = ending->take_resources();
  if (!resources) return session::refuse(std::move(done), session::without_resources());

  std::optional<future<void>> barrier;
  if (why == occasion::recovery) {
    // A rank that has just woken may have unread news that the others gave up on it.
    ending->wake(poller::event::control);
    ending->abort("aborted: it called async_recover");
  } else {
    // It starts here, so that it takes the admission's place in the order of collectives.
    barrier = launch<void>(ending, as_future, [&](session& parent, completion<> passed) {
      request meet(verb::barrier);
      meet.options = {chosen.deadline, chosen.tag ^ admission_tag};
      parent.start(meet, std::move(passed));
    });
  }
  static_cast<detail::coroutine_operation&>(core).run(
      resources->board->strand(),
      find_successor(std::make_unique<handover>(ending), resources, std::move(barrier), chosen.deadline),
      {resources->board->settings().abort_flag}, std::move(done), session::failed_communicator);
}

}  // namespace rondo
