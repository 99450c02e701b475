#include <rondo/join.hpp>

#include "collectives/session/coroutine_operation.hpp"
#include "collectives/session/formation.hpp"
#include "net/bootstrap/rendezvous.hpp"

#include <algorithm>
#include <numeric>

namespace rondo {
namespace {

using detail::session;
namespace asio = boost::asio;

constexpr std::size_t most_bytes_in_memory = std::size_t{1} << 48U;

session& as_session(detail::operation_owner& core) { return static_cast<session&>(core); }

// What each rank passed to a split, and a random number from which the new groups get their ids.
struct split_choices {
  static constexpr std::size_t fields = 3;

  std::vector<std::int64_t> table;
  future<void> gathered;

  std::int64_t color(int rank) const { return table[rank * fields]; }
  std::int64_t key(int rank) const { return table[(rank * fields) + 1]; }
  std::uint64_t nonce(int rank) const { return table[(rank * fields) + 2]; }
};

asio::awaitable<communicator> finish_split(std::shared_ptr<session> parent,
                                           std::shared_ptr<detail::rank_resources> resources,
                                           std::unique_ptr<split_choices> choices, detail::time_point deadline) {
  const detail::listening_scope line(resources->board);
  co_await choices->gathered;
  const std::int64_t color = choices->color(parent->rank());
  if (color < 0) co_return communicator();

  std::vector<int> ranks(parent->job()->size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::erase_if(ranks, [&](int rank) { return choices->color(rank) != color; });
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return choices->key(rank); });
  const auto job = std::make_shared<detail::roster>();
  job->group = choices->nonce(ranks.front());
  job->network = parent->job()->network;
  for (const int rank : ranks) job->members.push_back(parent->job()->members[rank]);

  const auto rank = static_cast<int>(std::ranges::find(ranks, parent->rank()) - ranks.begin());
  detail::formation::begun child = detail::formation::begin(resources, job, rank);
  detail::scoped_task_group watcher(resources->board->strand());
  watcher.spawn(detail::formation::fail_with(parent, child.progress));
  co_await child.progress->complete(deadline);
  co_return std::move(child.handle);
}

}  // namespace

communicator& communicator::operator=(communicator&& other) noexcept {
  communicator previous(std::move(other));
  std::swap(session_, previous.session_);
  std::swap(join_failure_, previous.join_failure_);
  return *this;
}

communicator::~communicator() {
  if (session_) as_session(*session_).release();
}

const communicator::owner_pointer& communicator::owner() const {
  if (!session_) {
    detail::raise(errc::invalid_state, "the communicator belongs to no job{}",
                  join_failure_ ? ": " + join_failure_->message : "");
  }
  return session_;
}

communicator::owner_pointer communicator::new_operation() const {
  return detail::coroutine_operation::make_on(get_executor(),
                                              session_ ? as_session(*session_).log() : detail::logger());
}

communicator::executor_type communicator::get_executor() const { return session_ ? session_->get_executor() : nullptr; }

int communicator::rank() const noexcept { return session_ ? as_session(*session_).rank() : -1; }

int communicator::size() const noexcept { return session_ ? as_session(*session_).job()->size() : 0; }

bool communicator::is_open() const noexcept { return session_ && as_session(*session_).is_open(); }

std::optional<failure> communicator::failure() const {
  if (join_failure_) return *join_failure_;
  return session_ ? as_session(*session_).fault() : std::nullopt;
}

stats communicator::stats() const { return session_ ? as_session(*session_).stats() : rondo::stats(); }

void communicator::abort(std::string_view reason) noexcept {
  if (session_) as_session(*session_).abort(reason.empty() ? "aborted" : "aborted: " + std::string(reason));
}

std::shared_ptr<void> communicator::allocate_bytes(std::size_t count, std::size_t element_size) {
  if (count > most_bytes_in_memory / element_size)
    detail::raise(errc::limit_reached, "allocate: {} elements are too many", count);
  const std::shared_ptr<detail::segment> memory = as_session(*owner()).segments()->allocate(count * element_size);
  return {memory, memory->data()};
}

registration communicator::register_buffer(const_buffer_view memory) {
  detail::memory_registry& registry = *as_session(*owner()).segments()->registered();
  if (memory.stream() || memory.count() == 0) return {};
  if (memory.data() == nullptr) detail::raise(errc::invalid_argument, "register_buffer: the buffer is null");
  if (memory.element_size() == 0 || memory.count() > most_bytes_in_memory / memory.element_size())
    detail::raise(errc::invalid_argument, "register_buffer: no buffer has {} such elements", memory.count());
  return registration(
      registry.add({static_cast<const std::byte*>(memory.data()), memory.count() * memory.element_size()}));
}

future<void> communicator::start(detail::request& what) {
  future<void> pending = as_session(*owner()).start(what);
  if (!pending.valid()) detail::future_access::set_succeeded(pending, session_);
  return pending;
}

void communicator::start(detail::operation_owner& core, detail::request& what, const call_options& chosen,
                         detail::completion<> done) {
  what.options = chosen;
  as_session(core).start(what, std::move(done));
}

void communicator::start_group(detail::operation_owner& core, std::vector<detail::request> all,
                               const call_options& shared, detail::completion<> done) {
  as_session(core).start_group(all, shared, std::move(done));
}

void communicator::start_wait_failure(detail::operation_owner& core, detail::completion<> done) {
  as_session(core).wait_failure(std::move(done));
}

void communicator::start_wait_applicant(detail::operation_owner& core, detail::completion<> done) {
  as_session(core).wait_applicant(std::move(done));
}

void communicator::start_split(detail::operation_owner& core, const owner_pointer& parent, int color, int key,
                               const call_options& chosen, detail::completion<communicator> done) {
  const std::shared_ptr<session> self = as_session(*parent).shared_from_this();
  const std::shared_ptr<detail::rank_resources> resources = self->resources();
  if (!resources) return session::refuse(std::move(done), session::without_resources());
  const detail::switchboard& board = *resources->board;

  // The exchange starts here, so that it takes the split's place in the order of collectives.
  auto choices = std::make_unique<split_choices>();
  choices->table.resize(self->job()->size() * split_choices::fields);
  const auto own = std::span(choices->table).subspan(self->rank() * split_choices::fields, split_choices::fields);
  std::ranges::copy(std::array<std::int64_t, 3>{color, key, static_cast<std::int64_t>(detail::random_id())},
                    own.begin());
  choices->gathered = detail::launch<void>(self, as_future, [&](session& old, detail::completion<> exchanged) {
    detail::request exchange(verb::split, own, choices->table);
    exchange.options = {chosen.deadline, chosen.tag, chosen.key, chosen.fail_alone};
    old.start(exchange, std::move(exchanged));
  });

  const detail::time_point deadline =
      chosen.deadline.value_or(detail::later_by(detail::clock::now(), board.settings().timeout));
  static_cast<detail::coroutine_operation&>(core).run(board.strand(),
                                                      finish_split(self, resources, std::move(choices), deadline), {},
                                                      std::move(done), session::failed_communicator);
}

}  // namespace rondo
