#include "net/bootstrap/root.hpp"

#include "net/bootstrap/survey.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/units.hpp"

#include <set>

namespace rondo::detail {
namespace {

// After a conflict, ranks that are only now starting get this long to hear of it.
constexpr auto time_for_stragglers = std::chrono::seconds(2);

bool has_hung_up(socket& caller) {
  std::array<std::byte, 1> nothing{};
  std::size_t offset = 0;
  try {
    return caller.try_recv(nothing, offset) != socket::recv_status::pending;
  } catch (const error&) {
    return true;
  }
}

asio::awaitable<void> answer(socket caller, std::span<const std::byte> reply) {
  try {
    co_await send_frame(caller, reply);
  } catch (const error& trouble) {
    // Its neighbours will find that it is gone.
    if (trouble.code() == errc::cancelled) throw;
  }
}

class join_server {
 public:
  join_server(const asio::any_io_executor& strand, application own, time_point deadline)
      : changed_(strand), own_deadline_(deadline) {
    heard_from_.insert(0);
    applicants_[0].form = std::move(own);
  }

  static asio::awaitable<void> serve(std::shared_ptr<join_server> server, socket caller) {
    auto form = co_await receive_message<application>(caller);
    if (form.rank < 0 || form.rank >= form.size) co_return;
    const std::optional<failure> refusal = server->consider(std::move(form), caller);
    if (!refusal) co_return;
    const std::vector<std::byte> reply = encode(join_reply{refusal});
    co_await answer(std::move(caller), reply);
    server->changed_.notify();
  }

  void note(const failure& trouble) {
    turned_away_ = trouble.message;
    if (trouble.code == errc::duplicate_rank) refusal_ = refusal_.value_or(trouble);
    if (trouble.code == errc::mismatch) refuse_all(trouble);
    if (trouble.code == errc::limit_reached)
      refuse_all({trouble.code, "rank 0 cannot take more ranks: " + trouble.message});
    changed_.notify();
  }

  asio::awaitable<roster> gather() {
    const time_point started = clock::now();
    while (!refusal_ && !is_complete()) {
      if (clock::now() >= deadline()) {
        refusal_ = absence(clock::now() - started);
      } else {
        co_await changed_.wait(deadline());
      }
    }
    if (!refusal_) refusal_ = unreachable_rank();
    is_over_ = true;
    join_reply result{refusal_, {random_id(), {}}};
    std::vector<std::shared_ptr<socket>> lines;
    for (auto& [rank, each] : applicants_) {
      result.job.members.push_back(each.form.applicant);
      lines.push_back(std::make_shared<socket>(std::move(each.connection)));
    }
    try {
      if (!refusal_) co_await survey_network(result.job, lines, applicants_.at(0).form.network, deadline());
    } catch (const error& trouble) {
      if (trouble.code() != errc::timed_out) throw;
      result.refusal = refusal_ = trouble.failure();
    }
    const std::vector<std::byte> reply = encode(result);
    for (const std::shared_ptr<socket>& line : std::span(lines).subspan(1)) co_await answer(std::move(*line), reply);
    if (!result.refusal) co_return std::move(result.job);
    while (std::cmp_less(heard_from_.size(), size()) && clock::now() < linger_until_)
      co_await changed_.wait(linger_until_);
    throw error(*refusal_);
  }

 private:
  struct applicant {
    application form;
    socket connection;
    time_point gives_up = never;
  };

  int size() const { return applicants_.at(0).form.size; }

  // Takes `caller` if it is to wait for the roster. Otherwise returns what to tell it, or nothing to hang up on it.
  std::optional<failure> consider(application form, socket& caller) {
    heard_from_.insert(form.rank);
    if (refusal_) return refusal_;
    auto rival = applicants_.find(form.rank);
    if (rival != applicants_.end() && is_over_) {
      // A process that joins again has closed this job, and tries until we have too.
      const application& first = rival->second.form;
      if (first.process == form.process && first.applicant.machine == form.applicant.machine) return std::nullopt;
    } else if (rival != applicants_.end() && form.rank != 0 && has_hung_up(rival->second.connection)) {
      applicants_.erase(std::exchange(rival, applicants_.end()));
    }
    if (auto conflict = conflict_between((rival != applicants_.end() ? rival->second : applicants_.at(0)).form, form)) {
      refuse_all(*conflict);
      return conflict;
    }
    const auto patience = std::chrono::milliseconds(std::min<std::uint64_t>(form.patience_ms, 1ULL << 62U));
    const int rank = form.rank;
    applicants_[rank] = {std::move(form), std::move(caller), later_by(clock::now(), patience)};
    changed_.notify();
    return std::nullopt;
  }

  void refuse_all(failure why) {
    if (is_over_ || refusal_) return;
    refusal_ = std::move(why);
    linger_until_ = std::min(own_deadline_, clock::now() + time_for_stragglers);
  }

  // A rank that died while it waited leaves its place to its successor.
  void drop_the_dead() {
    for (auto each = std::next(applicants_.begin()); each != applicants_.end();) {
      each = has_hung_up(each->second.connection) ? applicants_.erase(each) : std::next(each);
    }
  }

  bool is_complete() {
    if (std::cmp_equal(applicants_.size(), size()) || clock::now() >= deadline()) drop_the_dead();
    return std::cmp_equal(applicants_.size(), size());
  }

  // The join fails with the first rank to give up, and that rank should learn why.
  time_point deadline() const {
    time_point first = own_deadline_;
    for (const auto& [rank, each] : applicants_) first = std::min(first, each.gives_up);
    return first;
  }

  // A rank that can offer only loopback is no trouble until the job turns out to span hosts.
  std::optional<failure> unreachable_rank() const {
    const auto is_elsewhere = [&](const auto& each) {
      return each.second.form.applicant.host_key != applicants_.at(0).form.applicant.host_key;
    };
    if (std::ranges::none_of(applicants_, is_elsewhere)) return std::nullopt;
    for (const auto& [rank, each] : applicants_) {
      if (each.form.why_loopback_only.empty()) continue;
      const std::string& host = each.form.applicant.host;
      return failure{errc::no_such_interface,
                     fmt::format("other hosts cannot reach rank {} ({}): {}", rank, host, each.form.why_loopback_only),
                     {{rank, host}}};
    }
    return std::nullopt;
  }

  failure absence(clock::duration waited) const {
    failure result{errc::timed_out};
    std::vector<int> absent;
    for (int rank = 0; rank < size(); ++rank) {
      if (applicants_.contains(rank)) continue;
      absent.push_back(rank);
      result.culprits.push_back({rank, {}});
    }
    result.message = fmt::format("the join's deadline passed: after {}, rank 0 ({}) still misses {} {} of {}",
                                 format_duration(waited), applicants_.at(0).form.applicant.host,
                                 absent.size() == 1 ? "rank" : "ranks", format_ranks(absent), size());
    if (!turned_away_.empty()) result.message += "; it turned a connection away: " + turned_away_;
    return result;
  }

  strand_event changed_;
  time_point own_deadline_;
  time_point linger_until_;
  std::map<int, applicant> applicants_;
  std::set<int> heard_from_;
  std::optional<failure> refusal_;
  std::string turned_away_;
  bool is_over_ = false;
};

}  // namespace

asio::awaitable<roster> admit_ranks(std::shared_ptr<switchboard> board, application own, time_point deadline) {
  const auto server = std::make_shared<join_server>(board->strand(), std::move(own), deadline);
  board->serve(switchboard::join_group,
               [server](socket caller) { return join_server::serve(server, std::move(caller)); });
  board->on_trouble = [server](const failure& trouble) { server->note(trouble); };
  co_return co_await server->gather();
}

}  // namespace rondo::detail
