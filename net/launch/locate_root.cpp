#include "net/launch/locate_root.hpp"

#include "net/launch/launchers.hpp"
#include "net/launch/pmix_library.hpp"
#include "net/launch/slurm.hpp"
#include "net/launch/variables.hpp"
#include "runtime/errors/raise.hpp"

#include <boost/asio/error.hpp>

#include <atomic>

namespace rondo::detail {
namespace {

// `srun --mpi=pmix` also works with a libpmix that only Slurm's own plug-in can find.
bool is_slurm_without_pmix(const options& settings) try {
  if (settings.launcher == launcher::pmix && has_launcher_variable("SLURM_STEP_NODELIST") &&
      !has_launcher_variable("OMPI_COMM_WORLD_RANK")) {
    pmix::library::instance();
  }
  return settings.launcher == launcher::slurm;
} catch (const error&) {
  return true;
}

asio::awaitable<job_location> ask_launcher(launcher_meeting& meeting) {
  const options& settings = meeting.settings();
  job_location location{.secret = settings.secret};
  if (is_slurm_without_pmix(settings)) {
    location.root = root_of_slurm_step(meeting.join_number());
  } else if (settings.launcher == launcher::torchrun && !torchrun_agent_has_store()) {
    location.root = root_beside_torch_master(meeting.join_number());
  } else {
    if (settings.rank == 0) location.reservation = unique_id::create(settings);
    const auto share = settings.launcher == launcher::pmi    ? share_through_pmi
                       : settings.launcher == launcher::pmix ? share_through_pmix
                                                             : share_through_torchrun;
    const unique_id id = co_await share(meeting, location.reservation);
    const options shared = id.options_for(settings.rank, settings.size);
    location.root = shared.root;
    if (location.secret.empty()) location.secret = shared.secret;
  }
  co_return location;
}

}  // namespace

asio::awaitable<job_location> locate_root(options settings, time_point deadline, logger log) {
  if (!settings.root.empty()) co_return job_location{settings.root, settings.secret};
  if (settings.launcher == launcher::none) {
    raise(errc::invalid_setting, "nothing says where rank 0 is: set RONDO_ROOT to a HOST:PORT that it can listen on");
  }

  static std::atomic<unsigned> joins = 0;
  launcher_meeting meeting(settings, deadline, joins++);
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
