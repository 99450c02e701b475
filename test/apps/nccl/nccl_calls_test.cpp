#include "test/apps/nccl/later_functions.hpp"
#include "test/apps/nccl/value_cases.hpp"

#include <array>
#include <future>
#include <set>

using namespace rondo::test;

BOOST_AUTO_TEST_SUITE(nccl_calls_test)

BOOST_AUTO_TEST_CASE(every_type_and_reduction) { check_every_type_and_reduction(on_host); }

BOOST_AUTO_TEST_CASE(every_collective) {
  for (const std::size_t count : {1, 30'011}) {
    for (const bool in_place : {false, true}) check_every_collective(on_host, count, in_place);
  }
}

BOOST_AUTO_TEST_CASE(messages) {
  for (const std::size_t count : {1, 30'011}) check_messages(on_host, count);
}

BOOST_AUTO_TEST_CASE(premultiplied_sums) {
  for (const auto residence : {ncclScalarHostImmediate, ncclScalarDevice}) check_premultiplied_sums(on_host, residence);
}

BOOST_AUTO_TEST_CASE(empty_buffers_may_be_null) {
  nccl_job job(2, on_host);
  grouped(2, [&](int rank) {
    ok(ncclAllReduce(nullptr, nullptr, 0, ncclFloat, ncclSum, job[rank], nullptr));
    ok(ncclSend(nullptr, 0, ncclFloat, 1 - rank, job[rank], nullptr));
    return ncclRecv(nullptr, 0, ncclFloat, 1 - rank, job[rank], nullptr);
  });
  BOOST_TEST(sum_over(job.comms) == 3);
}

BOOST_AUTO_TEST_CASE(only_the_outermost_group_end_starts_anything) {
  nccl_job job(1, on_host);
  const int input = 7;
  int output = 0;
  ok(ncclGroupStart());
  grouped(1, [&](int) { return pncclAllReduce(&input, &output, 1, ncclInt, ncclSum, job[0], nullptr); });
  BOOST_TEST(output == 0);
  ok(ncclGroupEnd());
  BOOST_TEST(output == 7);
  BOOST_TEST(fails(ncclGroupEnd(), ncclInvalidUsage, "no group"));
}

BOOST_AUTO_TEST_CASE(a_group_belongs_to_its_thread) {
  nccl_job first(1, on_host);
  nccl_job second(1, on_host);
  const int input = 7;
  int held_back = 0;
  int at_once = 0;
  ok(ncclGroupStart());
  ok(ncclAllReduce(&input, &held_back, 1, ncclInt, ncclSum, first[0], nullptr));
  auto other = std::async(std::launch::async, [&] {
    ok(ncclAllReduce(&input, &at_once, 1, ncclInt, ncclSum, second[0], nullptr));
    return ncclGroupEnd();
  });
  BOOST_TEST(other.get() == ncclInvalidUsage);
  BOOST_TEST(at_once == 7);
  BOOST_TEST(held_back == 0);
  ok(ncclGroupEnd());
  BOOST_TEST(held_back == 7);
}

BOOST_AUTO_TEST_CASE(a_bad_call_spoils_its_group_and_nothing_else) {
  nccl_job job(2, on_host);
  std::array values{1, 2};
  const ncclResult_t result = try_grouped(
      2, [&](int rank) { return ncclBcast(&values.at(rank), 1, ncclInt, rank == 1 ? 2 : 0, job[rank], nullptr); });
  BOOST_TEST(fails(result, ncclInvalidArgument, "the root is 2"));
  BOOST_TEST(values[1] == 2);
  BOOST_TEST(sum_over(job.comms) == 3);
}

BOOST_AUTO_TEST_CASE(a_rank_that_is_refused_at_group_end_leaves_none_waiting) {
  nccl_job job(2, on_host);
  std::array<int, 7> data{};
  const ncclResult_t result = try_grouped(2, [&](int rank) {
    return ncclAllReduce(&data.at(rank * 4), &data.at(rank == 0 ? 2 : 5), 2, ncclInt, ncclSum, job[rank], nullptr);
  });
  BOOST_TEST(fails(result, ncclInvalidArgument, "overlap"));
}

BOOST_AUTO_TEST_CASE(ranks_that_disagree_are_told) {
  nccl_job job(2, on_host);
  std::array<std::array<int, 2>, 2> data{};
  const ncclResult_t result = try_grouped(2, [&](int rank) {
    return ncclAllReduce(data.at(rank).data(), data.at(rank).data(), rank + 1, ncclInt, ncclSum, job[rank], nullptr);
  });
  BOOST_TEST(fails(result, ncclInvalidUsage, "the ranks disagree"));
  BOOST_TEST(state_of(job[1]) == ncclInvalidUsage);
}

BOOST_AUTO_TEST_CASE(bad_arguments) {
  nccl_job job(1, on_host);
  int x = 0;
  const auto rejects = [](ncclResult_t result, const char* words) { return fails(result, ncclInvalidArgument, words); };
  BOOST_TEST(rejects(ncclAllReduce(&x, &x, 1, ncclInt, ncclSum, nullptr, nullptr), "ncclAllReduce: the communicator"));
  BOOST_TEST(rejects(ncclAllReduce(nullptr, &x, 1, ncclInt, ncclSum, job[0], nullptr), "send buffer is null"));
  BOOST_TEST(rejects(ncclAllGather(&x, nullptr, 1, ncclInt, job[0], nullptr), "receive buffer is null"));
  BOOST_TEST(rejects(ncclAllGather(&x, &x, SIZE_MAX, ncclInt, job[0], nullptr), "too large"));
  BOOST_TEST(rejects(ncclAllReduce(&x, &x, 1, ncclNumTypes, ncclSum, job[0], nullptr), "no data type"));
  BOOST_TEST(rejects(ncclAllReduce(&x, &x, 1, ncclInt, ncclNumOps, job[0], nullptr), "no reduction"));
  BOOST_TEST(rejects(ncclSend(&x, 1, ncclInt, -1, job[0], nullptr), "the peer is -1"));
  BOOST_TEST(rejects(ncclCommCount(job[0], nullptr), "count is null"));

  ncclRedOp_t op = ncclSum;
  BOOST_TEST(rejects(ncclRedOpDestroy(op, job[0]), "no pre-multiplied sum"));
  BOOST_TEST(rejects(ncclRedOpCreatePreMulSum(&op, nullptr, ncclInt, ncclScalarDevice, job[0]), "scalar is null"));
  ok(ncclRedOpCreatePreMulSum(&op, &x, ncclInt, ncclScalarHostImmediate, job[0]));
  BOOST_TEST(rejects(ncclAllReduce(&x, &x, 1, ncclFloat, op, job[0], nullptr), "another data type"));
  ok(ncclRedOpDestroy(op, job[0]));
  BOOST_TEST(rejects(ncclAllReduce(&x, &x, 1, ncclInt, op, job[0], nullptr), "no reduction"));
  BOOST_TEST(sum_over(job.comms) == 1);
}

BOOST_AUTO_TEST_CASE(what_is_unsupported_says_so) {
  nccl_job job(1, on_host);
  int input = 1;
  int output = 0;
  BOOST_TEST(fails(suspend(job[0], 1), ncclInvalidUsage, "ncclCommSuspend: suspended communicators are not supp"));
  encryption wanted;
  ok(set_encryption(&wanted));
  wanted.mode = 1;
  BOOST_TEST(fails(set_encryption(&wanted), ncclInvalidUsage, "encrypted connections are not supp"));
  ncclWindow_t window = nullptr;
  BOOST_TEST(fails(ncclCommWindowRegister(job[0], &input, 4, &window, 0), ncclInvalidUsage, "windows are not supp"));
  BOOST_TEST(fails(ncclCommWindowDeregister(job[0], window), ncclInvalidUsage, "Deregister: windows are not supp"));

  ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
  ok(ncclGroupStart());
  ok(ncclAllGather(&input, &output, 1, ncclInt, job[0], nullptr));
  BOOST_TEST(fails(ncclGroupSimulateEnd(&estimate), ncclInvalidUsage, "estimates of time are not supported"));
  BOOST_TEST(fails(ncclGroupEnd(), ncclInvalidUsage, "no group"));
  BOOST_TEST(output == 0);
}

BOOST_AUTO_TEST_CASE(calls_with_a_config_match_those_without) {
  nccl_job job(2, on_host);
  std::array data{1, 2};
  call_config config;
  grouped(2, [&](int rank) {
    int* const own = &data.at(rank);
    return rank == 0 ? all_reduce_with(own, own, 1, ncclInt, ncclProd, job[0], nullptr, &config)
                     : ncclAllReduce(own, own, 1, ncclInt, ncclProd, job[1], nullptr);
  });
  BOOST_TEST((data == std::array{2, 2}));
  const std::array blocks{5, 6};
  grouped(2, [&](int rank) {
    return scatter_with(blocks.data(), &data.at(rank), 1, ncclInt, 1, job[rank], nullptr, nullptr);
  });
  BOOST_TEST((data == blocks));

  const auto call = [&] { return all_reduce_with(&data, &data, 1, ncclInt, ncclSum, job[0], nullptr, &config); };
  config.algorithms = "NVLS";
  BOOST_TEST(fails(call(), ncclInvalidArgument, "algSelection is NVLS"));
  config.head.magic = 0;
  BOOST_TEST(fails(call(), ncclInvalidArgument, "INITIALIZER"));
}

BOOST_AUTO_TEST_CASE(the_properties_offer_nothing_on_the_device) {
  nccl_job job(3, on_host);
  properties found;
  ok(query_properties(job[1], &found));
  BOOST_TEST((found.rank == 1 && found.ranks == 3 && !found.has_device_api));
  found.head.size = 8;
  BOOST_TEST(fails(query_properties(job[1], &found), ncclInvalidArgument, "INITIALIZER"));
}

BOOST_AUTO_TEST_CASE(registered_buffers) {
  nccl_job job(2, on_host);
  std::array<std::vector<int>, 2> data{std::vector(50'000, 1), std::vector(50'000, 2)};
  std::array<void*, 2> handles{};
  for (const int rank : {0, 1}) ok(ncclCommRegister(job[rank], data.at(rank).data(), 200'000, &handles.at(rank)));
  grouped(2, [&](int rank) {
    return ncclAllReduce(data.at(rank).data(), data.at(rank).data(), 50'000, ncclInt, ncclSum, job[rank], nullptr);
  });
  BOOST_TEST((data[1] == std::vector(50'000, 3)));
  ok(ncclCommDeregister(job[0], handles[0]));
  BOOST_TEST(fails(ncclCommDeregister(job[0], handles[0]), ncclInvalidArgument, "no registration"));
  BOOST_TEST(fails(ncclCommRegister(job[0], nullptr, 8, handles.data()), ncclInvalidArgument, "null"));
  ok(ncclCommDeregister(job[1], handles[1]));
}

BOOST_AUTO_TEST_CASE(allocated_memory_serves_as_a_buffer) {
  nccl_job job(1, on_host);
  void* memory = nullptr;
  ok(ncclMemAlloc(&memory, 4096));
  BOOST_TEST(ncclAllReduce(memory, memory, 4096, ncclUint8, ncclMax, job[0], nullptr) == ncclSuccess);
  ok(ncclMemFree(memory));
  ok(ncclMemFree(nullptr));
  BOOST_TEST(fails(ncclMemAlloc(nullptr, 1), ncclInvalidArgument, "ptr is null"));
}

BOOST_AUTO_TEST_CASE(version_and_error_strings) {
  int version = 0;
  ok(ncclGetVersion(&version));
  BOOST_TEST(version == NCCL_VERSION(2, 32, 7));
  std::set<std::string> strings;
  for (int result = 0; result <= 9; ++result) strings.insert(ncclGetErrorString(static_cast<ncclResult_t>(result)));
  BOOST_TEST(strings.size() == 10U);
}

BOOST_AUTO_TEST_SUITE_END()
