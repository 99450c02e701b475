#include "net/launch/locate_root.hpp"

#include "net/bootstrap/root_address.hpp"
#include "net/launch/slurm.hpp"
#include "test/support/network_namespace.hpp"
#include "test/support/skip.hpp"
#include "test/support/socket_bench.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <fmt/format.h>

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

// NOLINTBEGIN(concurrency-mt-unsafe): the environment changes only in children that have one thread.
BOOST_AUTO_TEST_SUITE(locate_root_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;
using detail::job_location;

job_location locate(const options& settings, std::chrono::milliseconds timeout = 60s, bool cancel = false) {
  asio::io_context io;
  asio::cancellation_signal signal;
  job_location found;
  asio::co_spawn(
      io, detail::locate_root(settings, std::chrono::steady_clock::now() + timeout, detail::logger(settings)),
      asio::bind_cancellation_slot(signal.slot(), [&](const std::exception_ptr& thrown, job_location result) {
        if (thrown) std::rethrow_exception(thrown);
        found = std::move(result);
      }));
  io.poll();
  if (cancel) signal.emit(asio::cancellation_type::terminal);
  io.run();
  return found;
}

void set_variables(std::initializer_list<std::pair<const char*, std::string>> variables) {
  for (const auto& [name, value] : variables) ::setenv(name, value.c_str(), 1);
}

BOOST_AUTO_TEST_CASE(a_root_that_is_set_wins_and_one_is_needed) {
  const job_location given = locate({.root = "head:5", .launcher = launcher::pmi, .secret = "s"});
  BOOST_TEST((given.root == "head:5" && given.secret == "s"));
  expect_error([] { locate({.size = 2}); }, errc::invalid_setting, {"RONDO_ROOT"});
}

BOOST_AUTO_TEST_CASE(compressed_node_lists_give_their_names) {
  using names = std::vector<std::string>;
  BOOST_TEST(detail::slurm_nodes_in("node7") == names{"node7"});
  BOOST_TEST(detail::slurm_nodes_in("gpu[008-010,20],a") == names({"gpu008", "gpu009", "gpu010", "gpu20", "a"}));
  BOOST_TEST(detail::slurm_nodes_in("r[3,5]n[9-10]-ib") == names({"r3n9-ib", "r3n10-ib", "r5n9-ib", "r5n10-ib"}));
  for (const char* list : {"", "n[1", "n[]", "n[2-1]", "n[0-4000000000]", "a[1-999]b[1-999]"}) {
    expect_error([&] { detail::slurm_nodes_in(list); }, errc::launcher_failed);
  }
}

BOOST_AUTO_TEST_CASE(rank_0_of_a_heterogeneous_step_is_in_its_first_component) {
  in_network_namespace([] {
    set_variables({{"SLURM_JOB_ID", "7"},
                   {"SLURM_STEP_ID", "0"},
                   {"SLURM_STEP_NODELIST", "cpu[1-2],gpu[4-5]"},
                   {"SLURM_JOB_NODELIST_HET_GROUP_0", "login"},
                   {"SLURM_JOB_NODELIST_HET_GROUP_1", "gpu[3-5]"},
                   {"SLURM_JOB_NODELIST_HET_GROUP_2", "cpu[1-2]"}});
    BOOST_TEST(detail::root_of_slurm_step(0).starts_with("gpu4:"));
  });
}

BOOST_AUTO_TEST_CASE(without_a_store_the_root_follows_from_variables) {
  in_network_namespace([] {
    set_variables({{"SLURM_JOB_ID", "4294967295"}, {"SLURM_STEP_ID", "0"}, {"SLURM_STEP_NODELIST", "n[3-4]"}});
    const std::string first = detail::root_of_slurm_step(0);
    BOOST_TEST(first != detail::root_of_slurm_step(1));
    set_variables({{"SLURM_STEP_ID", "1"}});
    BOOST_TEST(first != detail::root_of_slurm_step(0));
    BOOST_TEST(locate({.launcher = launcher::slurm}).root.starts_with("n3:"));

    set_variables({{"MASTER_ADDR", "fd00::1"}, {"MASTER_PORT", "29500"}, {"TORCHELASTIC_USE_AGENT_STORE", "False"}});
    const address beside = address::parse(locate({.launcher = launcher::torchrun}).root);
    BOOST_TEST((beside.with_port(0) == address::parse("fd00::1") && beside.port() > 29500));
  });
}

BOOST_AUTO_TEST_CASE(a_mute_launcher_yields_to_the_deadline_a_cancellation_and_an_abort) {
  for (const errc code : {errc::timed_out, errc::cancelled, errc::aborted}) {
    in_network_namespace([code] {
      std::array<int, 2> ends{};
      BOOST_TEST_REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
      set_variables({{"PMI_FD", std::to_string(ends[0])}});
      options settings{.rank = 1, .size = 2, .launcher = launcher::pmi};
      if (code == errc::aborted) settings.abort_flag.emplace().set();
      expect_error([&] { locate(settings, code == errc::timed_out ? 20ms : 60s, code == errc::cancelled); }, code);
      expect_error([&] { locate(settings); }, errc::launcher_failed, {"an earlier join", "RONDO_ROOT"});
    });
  }
}

BOOST_AUTO_TEST_CASE(if_slurms_pmix_does_not_answer_the_root_is_found_as_under_plain_srun) {
  in_network_namespace([] {
    set_variables({{"PMIX_NAMESPACE", "slurm.pmix.7.0"}, {"PMIX_RANK", "1"}});
    set_variables({{"SLURM_JOB_ID", "7"}, {"SLURM_STEP_ID", "0"}, {"SLURM_STEP_NODELIST", "n[3-4]"}});
    BOOST_TEST(locate({.rank = 1, .size = 2, .launcher = launcher::pmix}).root.starts_with("n3:"));
  });
}

BOOST_AUTO_TEST_CASE(under_slurms_pmix_a_failed_first_join_holds_up_no_later_one) {
  in_network_namespace([] {
    set_variables({{"PMIX_NAMESPACE", "slurm.pmix.7.0"}, {"PMIX_RANK", "1"}});
    set_variables({{"SLURM_JOB_ID", "seven"}, {"SLURM_STEP_ID", "0"}, {"SLURM_STEP_NODELIST", "n[3-4]"}});
    options settings{.rank = 1, .size = 2, .launcher = launcher::pmix};
    expect_error([&] { locate(settings); }, errc::launcher_failed, {"SLURM_JOB_ID"});
    set_variables({{"SLURM_JOB_ID", "7"}});
    expect_error([&] { locate(settings); }, errc::launcher_failed, {"an earlier join", "RONDO_ROOT"});
    settings.secret = "s";
    BOOST_TEST(locate(settings).root.starts_with("n3:"));
  });
}

BOOST_AUTO_TEST_CASE(a_long_wait_for_the_launcher_is_warned_of) {
  in_network_namespace([] {
    std::array<int, 2> ends{};
    BOOST_TEST_REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
    set_variables({{"PMI_FD", std::to_string(ends[0])}});
    options settings{.rank = 1, .size = 2, .launcher = launcher::pmi};
    settings.abort_flag.emplace();
    std::string warning;
    settings.log_sink = [&](log_level, std::string_view text) {
      warning = text;
      settings.abort_flag->set();
    };
    expect_error([&] { locate(settings); }, errc::aborted);
    BOOST_TEST(warning.find("still waiting for an answer on PMI_FD") != std::string::npos, warning);
  });
}

void launch_every_plan(const std::string& program, const std::string& flags, const std::string& library) {
  // NOLINTNEXTLINE(cert-env33-c)
  if (std::system(fmt::format("command -v {} > /dev/null", program).c_str()) != 0) {
    skip(program + " is not installed");
    return;
  }
  in_network_namespace([&] {
    // The MPI libraries are not built for the sanitizers, and UCX's hooks on memory calls crash under them.
    set_variables({{"ASAN_OPTIONS", "detect_leaks=0"}, {"TSAN_OPTIONS", "report_bugs=0"}, {"UCX_MEM_EVENTS", "no"}});
    for (const char* plan : {"jj", "ijjf", "jijf"}) {
      set_variables({{"LAUNCHED_PLAN", plan}, {"LAUNCHED_MPI", library}});
      run_command(fmt::format("timeout 120 {} {} -n 2 '{}' --run_test=as_a_launched_rank --report_level=no < /dev/null",
                              program, flags, std::filesystem::read_symlink("/proc/self/exe").string()));
    }
  });
}

BOOST_AUTO_TEST_CASE(mpich_allows_two_joins_and_mpi_beside_them) {
  launch_every_plan("mpiexec.mpich", "", "libmpich.so.12");
}

BOOST_AUTO_TEST_CASE(open_mpi_allows_two_joins_and_mpi_beside_them) {
  launch_every_plan("mpirun.openmpi", "--allow-run-as-root --oversubscribe --mca pml ob1", "libmpi.so.40");
}

BOOST_AUTO_TEST_SUITE_END()

// What each of two ranks does under a real launcher, in the order that LAUNCHED_PLAN spells: `j` joins, and `i` and
// `f` call MPI_Init and MPI_Finalize of the library LAUNCHED_MPI.
// It is outside the suite, since naming a suite runs its disabled cases too.
BOOST_AUTO_TEST_CASE(as_a_launched_rank, *boost::unit_test::disabled()) {
  using namespace locate_root_test;
  const bool has_pmi = std::getenv("PMI_FD") != nullptr;
  const options settings{.rank = std::stoi(std::getenv(has_pmi ? "PMI_RANK" : "PMIX_RANK")),
                         .size = 2,
                         .launcher = has_pmi ? launcher::pmi : launcher::pmix};
  const auto mpi_function = [](const char* name) {
    void* const library = ::dlopen(std::getenv("LAUNCHED_MPI"), RTLD_NOW | RTLD_GLOBAL);
    BOOST_TEST_REQUIRE(library != nullptr);
    return ::dlsym(library, name);
  };
  for (const char step : std::string_view(std::getenv("LAUNCHED_PLAN"))) {
    if (step == 'i')
      BOOST_TEST(reinterpret_cast<int (*)(int*, char***)>(mpi_function("MPI_Init"))(nullptr, nullptr) == 0);
    if (step == 'f') BOOST_TEST(reinterpret_cast<int (*)()>(mpi_function("MPI_Finalize"))() == 0);
    if (step != 'j') continue;
    const job_location found = locate(settings);
    BOOST_TEST(!found.secret.empty());
    const socket_bench bench;
    rondo::socket end = bench.make({.secret = found.secret});
    future<std::vector<address>> root =
        async_resolve(bench.io->get_executor(), detail::parse_root(found.root, address_family::any).names.front());
    while (!root.ready()) bench.io->run_one();
    if (settings.rank == 0) {
      end.listen(root.get().front());
      end.accept();
    } else {
      end.connect(root.get().front());
    }
  }
}

// NOLINTEND(concurrency-mt-unsafe)
