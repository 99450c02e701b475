#include "net/bootstrap/survey.hpp"

#include "net/bootstrap/path_classes.hpp"
#include "net/bootstrap/site_finder.hpp"
#include "net/socket/tcp_status.hpp"
#include "runtime/async/task_group.hpp"
#include "runtime/errors/raise.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace rondo::detail {
namespace {

using namespace std::chrono_literals;

// The target of a probe needs a descriptor for it.
constexpr std::size_t most_probes_at_once = 64;

struct probe_round {
  explicit probe_round(const asio::any_io_executor& strand) : changed(strand) {}

  strand_event changed;
  /// Both by rank.
  std::set<int> running;
  std::map<int, probe_result> results;
};

asio::awaitable<void> ask(std::shared_ptr<probe_round> round, int rank, std::shared_ptr<socket> line,
                          join_reply order) {
  try {
    co_await send_message(*line, order);
    const auto found = co_await receive_message<probe_result>(*line);
    round->results[rank] = found;
  } catch (const error&) {
    round->results[rank] = {};  // Its neighbours will find that it is gone.
  }
  round->running.erase(rank);
  round->changed.notify();
}

// A host's lowest rank speaks for it.
class surveyor {
 public:
  surveyor(roster& job, std::vector<std::shared_ptr<socket>> lines, time_point deadline)
      : job_(job), lines_(std::move(lines)), deadline_(deadline) {
    for (int rank = 0; rank < job.size(); ++rank) {
      if (host_numbers_.try_emplace(job.members[rank].host_key, speakers_.size()).second) speakers_.push_back(rank);
    }
  }

  bool is_one_host() const { return speakers_.size() == 1; }

  asio::awaitable<void> name_sites() {
    site_finder finder(speakers_.size());
    while (const std::optional<std::size_t> landmark = finder.landmark()) {
      std::vector<int> ranks;
      for (std::size_t host = 0; host < speakers_.size(); ++host) {
        if (finder.wants(host)) ranks.push_back(speakers_[host]);
      }
      std::map<int, probe_result> found = co_await probe(std::move(ranks), speakers_[*landmark], false);
      std::vector<std::optional<site_finder::distance>> round_trips(speakers_.size());
      for (std::size_t host = 0; host < speakers_.size(); ++host) {
        if (const std::uint32_t time = found[speakers_[host]].round_trip_us) round_trips[host].emplace(time);
      }
      finder.note(round_trips);
    }
    const std::vector<std::size_t>& sites = finder.sites();
    for (member& each : job_.members) each.site = std::to_string(sites[host_numbers_.at(each.host_key)]);
  }

  // One path of each kind stands for all: within the largest site, and from rank 0's site to the farthest.
  asio::awaitable<network_model> measure_paths() {
    std::map<std::string, std::vector<int>> sites;
    for (const int rank : speakers_) sites[job_.members[rank].site].push_back(rank);
    const std::vector<int> largest =
        std::ranges::max_element(sites, {}, [](const auto& site) { return site.second.size(); })->second;
    sites.erase(job_.members[0].site);

    network_model model;
    if (largest.size() > 1) model.within_site = co_await measure(largest.back(), largest.front(), true);
    model.between_sites = model.within_site;
    if (!sites.empty()) {
      std::vector<int> others;
      others.reserve(sites.size());
      for (const auto& [name, ranks] : sites) others.push_back(ranks.front());
      const int farthest = std::ranges::max(others, {}, [this](int rank) { return from_root(rank); });
      model.between_sites = co_await measure(farthest, 0, false);
    }
    if (largest.size() == 1) model.within_site = model.between_sites;
    co_return model;
  }

 private:
  asio::awaitable<network_path> measure(int rank, int target, bool within_site) {
    std::vector<int> ranks(1, rank);
    std::map<int, probe_result> found = co_await probe(std::move(ranks), target, true);
    (within_site ? job_.measured_within_site : job_.measured_between_sites) = found[rank].bits_per_second;
    co_return classify(found[rank], within_site);
  }

  std::chrono::microseconds from_root(int rank) const {
    return rank == 0 ? 0us : tcp_status::of(lines_[rank]->native_handle()).least_round_trip;
  }

  // A dial takes about five round trips, over a path that is hardly longer than the one through the root.
  std::uint32_t patience_ms(int rank, int target) const {
    return static_cast<std::uint32_t>((1s + (20 * (from_root(rank) + from_root(target)))) / 1ms);
  }

  asio::awaitable<std::map<int, probe_result>> probe(std::vector<int> ranks, int target, bool measures_rate) {
    const asio::any_io_executor strand = co_await asio::this_coro::executor;
    const auto round = std::make_shared<probe_round>(strand);
    scoped_task_group probes(strand);
    while (!ranks.empty() || !round->running.empty()) {
      if (!ranks.empty() && round->running.size() < most_probes_at_once) {
        const int rank = ranks.back();
        ranks.pop_back();
        round->running.insert(rank);
        join_reply order{.probe = probe_order{job_.members[target], measures_rate, patience_ms(rank, target)}};
        probes.spawn(ask(round, rank, lines_[rank], std::move(order)));
      } else if (clock::now() < deadline_) {
        co_await round->changed.wait(deadline_);
      } else {
        raise_overdue(*round->running.begin());
      }
    }
    co_return round->results;
  }

  [[noreturn]] void raise_overdue(int rank) const {
    const std::string& host = job_.members[rank].host;
    failure why = make_failure(
        errc::timed_out, "the join's deadline passed: rank {} ({}) has not finished measuring the network", rank, host);
    why.culprits.push_back({rank, host});
    throw error(std::move(why));
  }

  roster& job_;
  std::vector<std::shared_ptr<socket>> lines_;
  time_point deadline_;
  std::map<std::uint64_t, std::size_t> host_numbers_;
  /// Each host's lowest rank.
  std::vector<int> speakers_;
};

}  // namespace

asio::awaitable<void> survey_network(roster& job, std::vector<std::shared_ptr<socket>> lines,
                                     std::optional<network_model> given, time_point deadline) {
  job.network = given.value_or(network_model());
  surveyor root(job, std::move(lines), deadline);
  if (root.is_one_host()) co_return;
  if (job.members[0].site.empty()) co_await root.name_sites();
  if (!given) job.network = co_await root.measure_paths();
}

}  // namespace rondo::detail
