#include <rondo/join.hpp>

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/session/coroutine_operation.hpp"
#include "collectives/session/formation.hpp"
#include "net/bootstrap/application.hpp"
#include "net/bootstrap/rendezvous.hpp"
#include "net/ib/ports.hpp"
#include "runtime/settings/units.hpp"
#include "runtime/settings/validate.hpp"

#include <boost/asio/strand.hpp>

#include <algorithm>

namespace rondo::detail {
namespace {

// Whatever has a deadline of its own gets this long to say what it was waiting for.
constexpr auto time_to_explain = std::chrono::seconds(1);

void check_joinable(const options& settings) {
  validate(settings);
  if (settings.reproducible && settings.algorithm != algorithm::automatic && !folds_in_rank_order(settings.algorithm)) {
    raise(errc::invalid_setting,
          "RONDO_ALGORITHM={} cannot give what RONDO_REPRODUCIBLE asks for: use auto, one_shot or two_shot",
          to_string(settings.algorithm));
  }
  if (std::ranges::count(settings.transports, transport::ib) < std::ssize(settings.transports)) return;
  if (settings.encrypt) raise(errc::invalid_setting, "RONDO_TRANSPORT allows only ib, which RONDO_ENCRYPT rules out");
  try {
    usable_ports(settings);
  } catch (const error& trouble) {
    raise(errc::invalid_setting, "RONDO_TRANSPORT allows only ib, but {}", trouble.what());
  }
}

coroutine_operation::limits limits_for(const options& settings, time_point deadline) {
  return {settings.abort_flag, later_by(deadline, time_to_explain), [waited = settings.join_timeout] {
            return make_failure(errc::timed_out, "the join's deadline passed: after {}, rank 0 has not answered",
                                format_duration(waited));
          }};
}

asio::awaitable<communicator> join(asio::any_io_executor executor, options settings, time_point deadline) {
  check_joinable(settings);
  const auto resources = std::make_shared<rank_resources>(settings);
  rendezvous_result met = co_await rendezvous(executor, settings, deadline);
  resources->board = met.line.board();
  if (const std::string& site = met.job.members[settings.rank].site; !site.empty()) {
    resources->board->log().info(
        "to repeat this job's choice of algorithms, give this rank RONDO_SITE={} RONDO_NETWORK={}", site,
        to_string(met.job.network));
  }
  formation::begun joined =
      formation::begin(resources, std::make_shared<const roster>(std::move(met.job)), settings.rank);
  co_await joined.progress->complete(deadline);
  co_return std::move(joined.handle);
}

asio::awaitable<communicator> join_running(asio::any_io_executor executor, options settings, time_point deadline,
                                           std::shared_ptr<std::string> progress) {
  check_joinable(settings);
  const auto resources = std::make_shared<rank_resources>(settings);
  admitted_rank admitted = co_await seek_admission(executor, settings, progress);
  if (admitted.news.refusal) throw error(*admitted.news.refusal);
  *progress = "the job has admitted this process, but not all its neighbours have connected";
  resources->board = std::move(admitted.board);
  co_return co_await form_successor(resources, std::move(admitted.news), deadline);
}

asio::awaitable<std::vector<communicator>> join_local(asio::any_io_executor executor, options settings,
                                                      time_point deadline) {
  check_joinable(settings);
  const asio::any_io_executor strand = co_await asio::this_coro::executor;
  settings.secret = fmt::format("{:016x}{:016x}", random_id(), random_id());
  const auto job = std::make_shared<roster>();
  job->group = random_id();
  job->network = settings.network.value_or(network_model());
  std::vector<std::shared_ptr<rank_resources>> ranks;
  for (settings.rank = 0; settings.rank < settings.size; ++settings.rank) {
    rank_resources& added = *ranks.emplace_back(std::make_shared<rank_resources>(settings));
    added.board = std::make_shared<switchboard>(executor, strand, settings);
    added.board->listen(address::loopback(settings.socket_family), {});
    job->members.push_back(added.board->self());
  }
  std::vector<formation::begun> forming;
  std::vector<communicator> handles;
  forming.reserve(ranks.size());
  for (const auto& each : ranks) forming.push_back(formation::begin(each, job, each->board->settings().rank));
  for (formation::begun& each : forming) {
    co_await each.progress->complete(deadline);
    handles.push_back(std::move(each.handle));
  }
  co_return handles;
}

}  // namespace

void start_join(operation_owner& owner, options settings, completion<communicator> done) {
  const asio::any_io_executor executor = owner.get_executor();
  const time_point deadline = later_by(clock::now(), settings.join_timeout);
  static_cast<coroutine_operation&>(owner).run(asio::make_strand(executor), join(executor, settings, deadline),
                                               limits_for(settings, deadline), std::move(done),
                                               session::failed_communicator);
}

void start_join_running(operation_owner& owner, options settings, completion<communicator> done) {
  const asio::any_io_executor executor = owner.get_executor();
  const time_point deadline = later_by(clock::now(), settings.join_timeout);
  settings.rank = 0;
  settings.size = 1;
  const auto progress = std::make_shared<std::string>("nothing answers at " + settings.root);
  coroutine_operation::limits bounds{settings.abort_flag, deadline, [progress, waited = settings.join_timeout] {
                                       return make_failure(errc::timed_out, "the join's deadline passed: after {}, {}",
                                                           format_duration(waited), *progress);
                                     }};
  static_cast<coroutine_operation&>(owner).run(asio::make_strand(executor),
                                               join_running(executor, settings, deadline, progress), std::move(bounds),
                                               std::move(done), session::failed_communicator);
}

void start_join_local(operation_owner& owner, int ranks, options settings, completion<std::vector<communicator>> done) {
  const asio::any_io_executor executor = owner.get_executor();
  const time_point deadline = later_by(clock::now(), settings.join_timeout);
  settings.rank = 0;
  settings.size = ranks;
  static_cast<coroutine_operation&>(owner).run(asio::make_strand(executor), join_local(executor, settings, deadline),
                                               limits_for(settings, deadline), std::move(done),
                                               [](const failure&) { return std::vector<communicator>(); });
}

}  // namespace rondo::detail
