#include "runtime/os/cpu_quota.hpp"

#include "test/support/scratch_folder.hpp"

#include <boost/test/unit_test.hpp>

BOOST_AUTO_TEST_SUITE(cpu_quota_test)

struct machine : rondo::test::scratch_folder {
  rondo::detail::cpu_quota quota_of(std::string_view memberships) const {
    write("proc/self/cgroup", memberships);
    return rondo::detail::read_cpu_quota(path());
  }
};

BOOST_FIXTURE_TEST_CASE(version_2_has_the_tightest_of_all_ancestors, machine) {
  write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  write("sys/fs/cgroup/pod/free/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/pod/loose/cpu.max", "400000 100000\n");
  write("sys/fs/cgroup/pod/a:b/cpu.max", "25000 50000\n");
  BOOST_TEST(quota_of("0::/pod/free\n").millicores == 1500U);
  BOOST_TEST(quota_of("0::/pod/a:b\n").millicores == 500U);
  BOOST_TEST(quota_of("0::/pod/free\n").group == quota_of("0::/pod/loose\n").group);
  BOOST_TEST(quota_of("0::/pod/free\n").group != quota_of("0::/pod/a:b\n").group);
  BOOST_TEST(quota_of("0::/\n").millicores == 0U);
}

BOOST_FIXTURE_TEST_CASE(version_1_is_found_among_other_controllers, machine) {
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  BOOST_TEST(quota_of("5:memory:/\n4:cpu,cpuacct:/job\n0::/\n").millicores == 500U);
  BOOST_TEST(quota_of("5:cpuset:/job\n4:cpu,cpuacct:/\n").millicores == 0U);
}

BOOST_FIXTURE_TEST_CASE(a_container_sees_its_own_group_as_the_mount, machine) {
  write("sys/fs/cgroup/cpu.max", "200000 100000\n");
  BOOST_TEST(quota_of("0::/docker/abc\n").millicores == 2000U);
}

BOOST_FIXTURE_TEST_CASE(what_cannot_be_read_is_no_quota, machine) {
  BOOST_TEST(rondo::detail::read_cpu_quota(path()).millicores == 0U);
  write("sys/fs/cgroup/cpu.max", "50000 0\n");
  BOOST_TEST(quota_of("0::/\n").millicores == 0U);
}

BOOST_AUTO_TEST_SUITE_END()
