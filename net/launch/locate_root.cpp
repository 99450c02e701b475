#include "net/launch/locate_root.hpp"

#include "net/launch/launchers.hpp"
#include "net/launch/pmix_library.hpp"
#include "net/launch/slurm.hpp"
#include "net/launch/variables.hpp"
#include "runtime/errors/raise.hpp"

#include <boost/asio/error.hpp>

#include <dlfcn.h>

#include <atomic>

namespace rondo::detail {
namespace {

asio::awaitable<job_location> ask_store(launcher_meeting& meeting) {
  const options& settings = meeting.settings();
  job_location location{.secret = settings.secret};
  if (settings.rank == 0) location.reservation = unique_id::create(settings);
  const auto share = settings.launcher == launcher::pmi    ? share_through_pmi
                     : settings.launcher == launcher::pmix ? share_through_pmix
                                                           : share_through_torchrun;
  const unique_id id = co_await share(meeting, location.reservation);
  const options shared = id.options_for(settings.rank, settings.size);
  location.root = shared.root;
  if (location.secret.empty()) location.secret = shared.secret;
  co_return location;
}

asio::awaitable<job_location> ask_slurms_pmix_once(launcher_meeting& meeting) {
  try {
    pmix::library::instance();
  } catch (const error& trouble) {
    meeting.log().warn("{}; rank 0 is looked for as under plain srun", trouble.what());
    co_return job_location{root_of_slurm_step(0), meeting.settings().secret};
  }
  job_location location = co_await ask_store(meeting);
  // An MPI library that has yet to start could not connect again.
  if (::dlsym(RTLD_DEFAULT, "MPI_Init") == nullptr) pmix::library::instance().disconnect();
  co_return location;
}

struct set_flag {
  void operator()(std::atomic<bool>* flag) const noexcept { *flag = true; }
};

// Slurm kills a whole step if a rank dies while it is connected to PMIx, and then none could recover. So only the first
// join asks PMIx, and the later ones keep its secret.
asio::awaitable<job_location> ask_slurms_pmix(launcher_meeting& meeting) {
  static std::optional<std::string> first_secret;
  static std::atomic<bool> has_asked = false;
  if (meeting.join_number() == 0) {
    // However this ends, even with its `io_context`.
    const std::unique_ptr<std::atomic<bool>, set_flag> on_exit(&has_asked);
    job_location location = co_await ask_slurms_pmix_once(meeting);
    first_secret = location.secret;
    co_return location;
  }
  job_location location{root_of_slurm_step(meeting.join_number()), meeting.settings().secret};
  if (!location.secret.empty()) co_return location;
  for (const time_point began = clock::now(); !has_asked;)
    co_await meeting.pause(began, "this process's first join to hear from PMIx");
  if (!first_secret) raise(errc::launcher_failed, "an earlier join failed to get the job's secret from PMIx");
  location.secret = *first_secret;
  co_return location;
}

asio::awaitable<job_location> ask_launcher(launcher_meeting& meeting) {
  const options& settings = meeting.settings();
  if (settings.launcher == launcher::slurm)
    co_return job_location{root_of_slurm_step(meeting.join_number()), settings.secret};
  if (settings.launcher == launcher::torchrun && !torchrun_agent_has_store())
    co_return job_location{root_beside_torch_master(meeting.join_number()), settings.secret};
  if (settings.launcher == launcher::pmix && has_launcher_variable("PMIX_NAMESPACE") &&
      launcher_variable("PMIX_NAMESPACE").starts_with("slurm.pmix")) {
    co_return co_await ask_slurms_pmix(meeting);
  }
  co_return co_await ask_store(meeting);
}

}  // namespace

asio::awaitable<job_location> locate_root(options settings, time_point deadline, logger log) {
  if (!settings.root.empty()) co_return job_location{settings.root, settings.secret};
  if (settings.launcher == launcher::none) {
    raise(errc::invalid_setting, "nothing says where rank 0 is: set RONDO_ROOT to a HOST:PORT that it can listen on");
  }

  static std::atomic<unsigned> joins = 0;
  launcher_meeting meeting(settings, deadline, joins++, log);
  try {
    job_location location = co_await ask_launcher(meeting);
    log.debug("the launcher says that rank 0 listens at {}", location.root);
    co_return location;
  } catch (const boost::system::system_error& thrown) {
    if (thrown.code() == asio::error::operation_aborted) raise(errc::cancelled, "looking for rank 0 was cancelled");
    if (thrown.code() != errc::launcher_failed) throw;
    raise(errc::launcher_failed, "{}; set RONDO_ROOT to do without the launcher", thrown.what());
  }
}

}  // namespace rondo::detail
