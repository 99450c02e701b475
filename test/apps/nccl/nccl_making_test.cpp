#include "test/apps/nccl/job.hpp"
#include "test/apps/nccl/later_functions.hpp"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <future>

using namespace rondo::test;

namespace {

ncclUniqueId new_id() {
  ncclUniqueId id;
  ok(ncclGetUniqueId(&id));
  return id;
}

ncclConfig_t non_blocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

// What the library writes while a job starts and a call fails.
std::string debug_output(const char* level) {
  const std::filesystem::path folder = std::filesystem::temp_directory_path();
  const std::filesystem::path file = folder / ("rondo-nccl-" + std::to_string(::getpid()) + ".log");
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  {
    const variable_setting debug("NCCL_DEBUG", level);
    const variable_setting debug_file("NCCL_DEBUG_FILE", folder / "rondo-nccl-%p.log");
    ncclResetDebugInit();
    const nccl_job job(2, on_host);
    ncclGroupEnd();
  }
  ncclResetDebugInit();
#pragma GCC diagnostic pop
  std::string text;
  std::ifstream written(file);
  std::getline(written, text, '\0');
  std::filesystem::remove(file);
  return text;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(nccl_making_test)

BOOST_AUTO_TEST_CASE(one_thread_joins_many_ranks_in_a_group) {
  const ncclUniqueId id = new_id();
  nccl_job job(3);
  grouped(3, [&](int index) { return ncclCommInitRank(&job[index], 3, id, 2 - index); });
  BOOST_TEST(rank_of(job[0]) == 2);
  BOOST_TEST(size_of(job[0]) == 3);
  BOOST_TEST(state_of(job[0]) == ncclSuccess);
  BOOST_TEST(sum_over(job.comms) == 7);
}

BOOST_AUTO_TEST_CASE(a_thread_a_rank_with_several_ids) {
  std::array ids{new_id(), new_id()};
  nccl_job job(3);
  std::vector<std::future<int>> sums(3);
  for (int rank = 0; rank < 3; ++rank) {
    sums[rank] = std::async(std::launch::async, [&, rank] {
      ok(ncclCommInitRankScalable(&job[rank], 3, rank, 2, ids.data(), nullptr));
      int value = rank;
      for (int round = 0; round < 4; ++round)
        ok(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, job[rank], nullptr));
      return value;
    });
  }
  for (auto& each : sums) BOOST_TEST(each.get() == 81);
}

BOOST_AUTO_TEST_CASE(bad_arguments) {
  const ncclUniqueId id = new_id();
  ncclComm_t comm = nullptr;
  BOOST_TEST(fails(ncclCommInitRank(&comm, 2, id, 2), ncclInvalidArgument, "the rank is 2"));
  BOOST_TEST(fails(ncclCommInitRank(&comm, 0, id, 0), ncclInvalidArgument, "0 ranks"));
  BOOST_TEST(fails(ncclCommInitRank(nullptr, 1, id, 0), ncclInvalidArgument, "null"));
  BOOST_TEST(fails(ncclCommInitRank(&comm, 1, {}, 0), ncclInvalidArgument, "not a unique id"));
  BOOST_TEST(fails(ncclCommInitRankScalable(&comm, 1, 0, 0, nullptr, nullptr), ncclInvalidArgument, "0 ids"));
  ncclConfig_t config{};
  BOOST_TEST(fails(ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclInvalidArgument, "INITIALIZER"));
  config = non_blocking();
  config.netName = "AWS Libfabric";
  BOOST_TEST(fails(ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclInvalidArgument, "plugins"));
  config.blocking = 2;
  BOOST_TEST(fails(ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclInvalidArgument, "blocking is 2"));
  const variable_setting address("NCCL_COMM_ID", "127.0.0.1");
  BOOST_TEST(fails(ncclCommInitRank(&comm, 1, id, 0), ncclInvalidArgument, "NCCL_COMM_ID=127.0.0.1 is not"));
  BOOST_TEST(comm == nullptr);
}

BOOST_AUTO_TEST_CASE(a_failed_init_leaves_no_handle) {
  const ncclUniqueId id = new_id();
  nccl_job job(2);
  BOOST_TEST(try_grouped(2, [&](int rank) { return ncclCommInitRank(&job[rank], 2 + rank, id, rank); }) ==
             ncclInvalidUsage);
  BOOST_TEST((job.comms == std::vector<ncclComm_t>(2)));
  BOOST_TEST(try_grouped(2, [&](int rank) { return ncclCommInitRank(&job[rank], 2, id, 2 * rank); }) ==
             ncclInvalidArgument);
  BOOST_TEST((job.comms == std::vector<ncclComm_t>(2)));
}

BOOST_AUTO_TEST_CASE(a_non_blocking_init_and_split_are_polled) {
  const ncclUniqueId id = new_id();
  ncclConfig_t config = non_blocking();
  nccl_job job(2);
  BOOST_TEST(ncclCommInitRankConfig(&job[0], 2, id, 0, &config) == ncclInProgress);
  BOOST_TEST(state_of(job[0]) == ncclInProgress);
  BOOST_TEST(ncclCommInitRankConfig(&job[1], 2, id, 1, &config) == ncclInProgress);
  for (ncclComm_t each : job.comms) BOOST_TEST(state_after(each, ncclInProgress) == ncclSuccess);
  BOOST_TEST(sum_over(job.comms) == 3);

  nccl_job children(2);
  BOOST_TEST(ncclCommSplit(job[0], 0, 1, &children[0], nullptr) == ncclInProgress);
  BOOST_TEST(state_of(job[0]) == ncclInProgress);
  BOOST_TEST(ncclCommSplit(job[1], 0, 0, &children[1], nullptr) == ncclInProgress);
  for (ncclComm_t each : job.comms) BOOST_TEST(state_after(each, ncclInProgress) == ncclSuccess);
  BOOST_TEST(state_of(children[0]) == ncclSuccess);
  BOOST_TEST(rank_of(children[0]) == 1);
}

BOOST_AUTO_TEST_CASE(a_non_blocking_init_can_fail_or_be_aborted) {
  const ncclUniqueId id = new_id();
  const variable_setting forced("NCCL_COMM_BLOCKING", "0");
  ncclComm_t lonely = nullptr;
  BOOST_TEST(ncclCommInitRank(&lonely, 2, id, 0) == ncclInProgress);
  ok(ncclCommAbort(lonely));

  const variable_setting soon("RONDO_JOIN_TIMEOUT", "50ms");
  BOOST_TEST(ncclCommInitRank(&lonely, 2, id, 0) == ncclInProgress);
  BOOST_TEST(fails(state_after(lonely, ncclInProgress), ncclRemoteError, "misses rank 1"));
  ok(ncclCommAbort(lonely));
}

BOOST_AUTO_TEST_CASE(split) {
  nccl_job job(5, on_host);
  nccl_job parts(5);
  grouped(5, [&](int rank) {
    return ncclCommSplit(job[rank], rank == 4 ? NCCL_SPLIT_NOCOLOR : rank % 2, -rank, &parts[rank], nullptr);
  });
  BOOST_TEST(parts[4] == nullptr);
  BOOST_TEST(rank_of(parts[0]) == 1);
  BOOST_TEST(rank_of(parts[3]) == 0);
  BOOST_TEST(sum_over({parts[0], parts[2]}) == 3);
  BOOST_TEST(sum_over(job.comms) == 31);
  for (ncclComm_t& each : job.comms) ok(ncclCommAbort(std::exchange(each, nullptr)));
  BOOST_TEST(sum_over({parts[1], parts[3]}) == 3);
  BOOST_TEST(fails(ncclCommSplit(parts[0], -2, 0, &parts[4], nullptr), ncclInvalidArgument, "the color is -2"));
}

BOOST_AUTO_TEST_CASE(shrink_needs_no_excluded_rank_and_spares_the_parent) {
  nccl_job job(4, on_host);
  std::array excluded{2, 0};
  nccl_job small(2);
  grouped(2, [&](int index) {
    return ncclCommShrink(job[(2 * index) + 1], excluded.data(), 2, &small[index], nullptr, NCCL_SHRINK_DEFAULT);
  });
  BOOST_TEST(rank_of(small[1]) == 1);
  BOOST_TEST(sum_over(small.comms) == 3);
  BOOST_TEST(sum_over(job.comms) == 15);

  nccl_job smaller(1);
  ok(ncclCommShrink(small[1], &excluded[1], 1, &smaller[0], nullptr, NCCL_SHRINK_DEFAULT));
  BOOST_TEST(size_of(smaller[0]) == 1);
}

BOOST_AUTO_TEST_CASE(shrinks_with_the_same_lowest_rank_take_turns) {
  nccl_job job(3, on_host);
  nccl_job pairs(4);
  grouped(4, [&](int index) {
    int excluded = 2 - (index / 2);
    const int rank = index % 2 == 0 ? 0 : 3 - excluded;
    return ncclCommShrink(job[rank], &excluded, 1, &pairs[index], nullptr, NCCL_SHRINK_DEFAULT);
  });
  BOOST_TEST(sum_over({pairs[0], pairs[1]}) == 3);
  BOOST_TEST(sum_over({pairs[2], pairs[3]}) == 3);
}

BOOST_AUTO_TEST_CASE(bad_shrinks) {
  nccl_job job(3, on_host);
  const auto rejects = [&](std::vector<int> excluded, int flags, const char* words) {
    ncclComm_t child = nullptr;
    return fails(ncclCommShrink(job[0], excluded.data(), static_cast<int>(excluded.size()), &child, nullptr, flags),
                 ncclInvalidArgument, words);
  };
  BOOST_TEST(rejects({}, 0, "empty"));
  BOOST_TEST(rejects({3}, 0, "from 0 to 2"));
  BOOST_TEST(rejects({1, 1}, 0, "twice"));
  BOOST_TEST(rejects({0}, NCCL_SHRINK_ABORT, "must not call"));
  BOOST_TEST(rejects({1}, 2, "flags"));
  BOOST_TEST(sum_over(job.comms) == 7);
}

BOOST_AUTO_TEST_CASE(growing_keeps_the_ranks_and_spares_the_parent_and_can_be_repeated) {
  nccl_job job(2, on_host);
  const auto grow_to = [](nccl_job& old, nccl_job& grown) {
    const int old_size = size_of(old[0]);
    const int size = static_cast<int>(grown.comms.size());
    ncclUniqueId id;
    ok(get_unique_id(old[1], &id));
    grouped(size, [&](int rank) {
      return rank < old_size ? grow(old[rank], size, rank == 1 ? &id : nullptr, -1, &grown[rank], nullptr)
                             : grow(nullptr, size, &id, rank, &grown[rank], nullptr);
    });
    for (int rank = 0; rank < size; ++rank) BOOST_TEST(rank_of(grown[rank]) == rank);
    BOOST_TEST(sum_over(grown.comms) == (1 << size) - 1);
  };
  nccl_job four(4);
  nccl_job five(5);
  nccl_job three(3);
  grow_to(job, four);
  grow_to(four, five);
  grow_to(job, three);
  BOOST_TEST(sum_over(job.comms) == 3);
}

BOOST_AUTO_TEST_CASE(bad_growth) {
  nccl_job job(2, on_host);
  ncclUniqueId id;
  ok(get_unique_id(job[0], &id));
  ncclComm_t grown = nullptr;
  BOOST_TEST(fails(grow(job[0], 2, &id, -1, &grown, nullptr), ncclInvalidArgument, "no more than the 2"));
  BOOST_TEST(fails(grow(job[0], 3, &id, 0, &grown, nullptr), ncclInvalidArgument, "passes -1"));
  BOOST_TEST(fails(grow(nullptr, 3, nullptr, 2, &grown, nullptr), ncclInvalidArgument, "uniqueId is null"));
  BOOST_TEST(fails(grow(nullptr, 3, &id, 3, &grown, nullptr), ncclInvalidArgument, "the rank is 3"));
  BOOST_TEST(fails(grow(nullptr, 3, &id, 0, &grown, nullptr), ncclInvalidArgument, "already"));
  BOOST_TEST(sum_over(job.comms) == 3);
}

BOOST_AUTO_TEST_CASE(nccl_debug_chooses_what_is_written) {
  const auto has = [](const std::string& text, const char* words) { return text.find(words) != std::string::npos; };
  const std::string version = debug_output("VERSION");
  BOOST_TEST((has(version, "NCCL version 2.") && !has(version, "WARN")), version);
  const std::string warnings = debug_output("warn");
  BOOST_TEST((has(warnings, "NCCL WARN ncclGroupEnd: ") && !has(warnings, "INFO")), warnings);
  const std::string all = debug_output("INFO");
  BOOST_TEST((has(all, "NCCL INFO rank 1 of 2") && has(all, "NCCL WARN")), all);
  BOOST_TEST(debug_output("") == "");
}

BOOST_AUTO_TEST_SUITE_END()
