#include "test/apps/nccl/value_cases.hpp"

#include <rondo/dtype.hpp>

#include <cuda_fp8.h>

#include <algorithm>
#include <array>
#include <span>

namespace rondo::test {
namespace {

constexpr int ranks = value_case_ranks;

using formula = std::function<double(int rank, std::size_t at)>;

template <class T>
T element_from(double value) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<std::int64_t>(value));
  return static_cast<T>(static_cast<float>(value));
}

template <class T>
double rounded(double value) {
  return std::is_integral_v<T> ? value : static_cast<float>(element_from<T>(value));
}

template <class T>
std::vector<T> tabulate(int rank, std::size_t count, const formula& value) {
  std::vector<T> values(count);
  for (std::size_t at = 0; at < count; ++at) values[at] = element_from<T>(value(rank, at));
  return values;
}

double untouched(int /*rank*/, std::size_t /*at*/) { return 99; }

// A buffer on every rank.
template <class T>
class spread {
 public:
  spread(const placement& where, std::size_t count, const formula& value) : count_(count) {
    for (int rank = 0; rank < ranks; ++rank) buffers_.emplace_back(where, rank, tabulate<T>(rank, count, value));
  }

  T* operator[](int rank) const { return buffers_[rank].data(); }

  bool holds(const formula& value) const {
    for (int rank = 0; rank < ranks; ++rank) {
      const std::vector<T> expected = tabulate<T>(rank, count_, value);
      if (!std::ranges::equal(std::as_bytes(std::span(expected)), bytes_at(rank))) return false;
    }
    return true;
  }

 private:
  std::vector<std::byte> bytes_at(int rank) const {
    const std::vector<T> values = buffers_[rank].read();
    const auto bytes = std::as_bytes(std::span(values));
    return {bytes.begin(), bytes.end()};
  }

  std::size_t count_;
  std::vector<placed<T>> buffers_;
};

template <class Function>
void for_each_type(Function check) {
  check(std::int8_t(), ncclInt8);
  check(std::uint8_t(), ncclUint8);
  check(std::int32_t(), ncclInt32);
  check(std::uint32_t(), ncclUint32);
  check(std::int64_t(), ncclInt64);
  check(std::uint64_t(), ncclUint64);
  check(float16(), ncclFloat16);
  check(bfloat16(), ncclBfloat16);
  check(float(), ncclFloat32);
  check(double(), ncclFloat64);
  check(__nv_fp8_e4m3(), ncclFloat8e4m3);
  check(__nv_fp8_e5m2(), ncclFloat8e5m2);
}

// 1, 2 and 6 in turn, or -1, 2 and 5, whose results tell all five reductions apart.
template <class T>
double reduction_input(int rank, std::size_t at) {
  return (std::is_unsigned_v<T> ? std::array{1, 2, 6} : std::array{-1, 2, 5})[(rank + at) % ranks];
}

double distinct(int rank, std::size_t at) { return static_cast<double>((at * 4) + rank + 100); }
double distinct_sum(std::size_t at) { return distinct(0, at) + distinct(1, at) + distinct(2, at); }

// One collective on `int`s. In place, the smaller buffer is the rank's block of the larger.
struct collective_check {
  const placement& where;
  std::size_t count;
  bool in_place;

  // `result` is negative where the output is not written.
  void operator()(const char* name, std::size_t input_blocks, std::size_t output_blocks,
                  const std::function<ncclResult_t(int, int*, int*)>& call, const formula& result) const {
    BOOST_TEST_INFO_SCOPE(name << (in_place ? " in place" : "") << " of " << count);
    const auto start_of = [&](std::size_t blocks, int rank) {
      return in_place && blocks < std::max(input_blocks, output_blocks) ? rank * count : 0;
    };
    const auto within = [&](std::size_t blocks, const formula& inside, const formula& outside) -> formula {
      return [=, this](int rank, std::size_t at) {
        const std::size_t offset = at - start_of(blocks, rank);
        return offset < blocks * count && inside(rank, offset) >= 0 ? inside(rank, offset) : outside(rank, at);
      };
    };
    const formula before = within(input_blocks, distinct, untouched);
    const spread<int> first(where, std::max(input_blocks, output_blocks) * count, before);
    const spread<int> second(where, (output_blocks * count) + 1, untouched);
    grouped(ranks, [&](int rank) {
      return call(rank, first[rank] + start_of(input_blocks, rank),
                  in_place ? first[rank] + start_of(output_blocks, rank) : second[rank]);
    });
    BOOST_TEST(first.holds(in_place ? within(output_blocks, result, before) : before));
    if (!in_place) BOOST_TEST(second.holds(within(output_blocks, result, untouched)));
  }
};

}  // namespace

void check_every_type_and_reduction(const placement& where) {
  constexpr std::size_t count = 1001;
  nccl_job job(ranks, where);
  for_each_type([&]<class T>(T, ncclDataType_t type) {
    const spread<T> input(where, count, reduction_input<T>);
    const auto results = std::is_unsigned_v<T> ? std::array{9, 12, 6, 1, 3} : std::array{6, -10, 5, -1, 2};
    for (const ncclRedOp_t op : {ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg}) {
      BOOST_TEST_INFO_SCOPE("type " << type << ", reduction " << op);
      const spread<T> output(where, count, untouched);
      grouped(ranks, [&](int rank) {
        return ncclAllReduce(input[rank], output[rank], count, type, op, job[rank], where.stream(rank));
      });
      BOOST_TEST(output.holds([&](int, std::size_t) { return results.at(op); }));
    }
  });
}

void check_every_collective(const placement& where, std::size_t count, bool in_place) {
  constexpr int root = 1;
  nccl_job job(ranks, where);
  const collective_check check{where, count, in_place};
  const auto gathered = [&](int, std::size_t at) { return distinct(static_cast<int>(at / count), at % count); };
  const auto only_root = [](int rank, int* buffer) { return rank == root ? buffer : nullptr; };

  check(
      "all-reduce", 1, 1,
      [&](int rank, int* in, int* out) {
        return ncclAllReduce(in, out, count, ncclInt, ncclSum, job[rank], where.stream(rank));
      },
      [](int, std::size_t at) { return distinct_sum(at); });
  check(
      "reduce", 1, 1,
      [&](int rank, int* in, int* out) {
        return ncclReduce(in, only_root(rank, out), count, ncclInt, ncclSum, root, job[rank], where.stream(rank));
      },
      [](int rank, std::size_t at) { return rank == root ? distinct_sum(at) : -1; });
  check(
      "broadcast", 1, 1,
      [&](int rank, int* in, int* out) {
        if (in_place) return ncclBcast(out, count, ncclInt, root, job[rank], where.stream(rank));
        return ncclBroadcast(only_root(rank, in), out, count, ncclInt, root, job[rank], where.stream(rank));
      },
      [](int, std::size_t at) { return distinct(root, at); });
  check(
      "reduce-scatter", ranks, 1,
      [&](int rank, int* in, int* out) {
        return ncclReduceScatter(in, out, count, ncclInt, ncclSum, job[rank], where.stream(rank));
      },
      [&](int rank, std::size_t at) { return distinct_sum((rank * count) + at); });
  check(
      "all-gather", 1, ranks,
      [&](int rank, int* in, int* out) {
        return ncclAllGather(in, out, count, ncclInt, job[rank], where.stream(rank));
      },
      gathered);
  check(
      "gather", 1, ranks,
      [&](int rank, int* in, int* out) {
        return ncclGather(in, only_root(rank, out), count, ncclInt, root, job[rank], where.stream(rank));
      },
      [&](int rank, std::size_t at) { return rank == root ? gathered(rank, at) : -1; });
  check(
      "scatter", ranks, 1,
      [&](int rank, int* in, int* out) {
        return ncclScatter(only_root(rank, in), out, count, ncclInt, root, job[rank], where.stream(rank));
      },
      [&](int rank, std::size_t at) { return distinct(root, (rank * count) + at); });
  check(
      "all-to-all", ranks, ranks,
      [&](int rank, int* in, int* out) { return ncclAlltoAll(in, out, count, ncclInt, job[rank], where.stream(rank)); },
      [&](int rank, std::size_t at) { return distinct(static_cast<int>(at / count), (rank * count) + (at % count)); });
}

// An all-to-all as programs write it: every rank sends to every rank, itself included, before it receives.
void check_messages(const placement& where, std::size_t count) {
  nccl_job job(ranks, where);
  const spread<int> input(where, ranks * count, distinct);
  const spread<int> output(where, ranks * count, untouched);
  grouped(ranks, [&](int rank) {
    ok(ncclGroupStart());
    for (int peer = 0; peer < ranks; ++peer)
      ok(ncclSend(input[rank] + (peer * count), count, ncclInt, peer, job[rank], where.stream(rank)));
    for (int peer = 0; peer < ranks; ++peer)
      ok(ncclRecv(output[rank] + (peer * count), count, ncclInt, peer, job[rank], where.stream(rank)));
    return ncclGroupEnd();
  });
  BOOST_TEST(output.holds(
      [&](int rank, std::size_t at) { return distinct(static_cast<int>(at / count), (rank * count) + (at % count)); }));
}

void check_premultiplied_sums(const placement& where, ncclScalarResidence_t residence) {
  constexpr std::size_t count = 700;
  nccl_job job(ranks, where);
  for_each_type([&]<class T>(T, ncclDataType_t type) {
    BOOST_TEST_INFO_SCOPE("type " << type);
    const formula factor = [](int rank, std::size_t) { return rank + (std::is_integral_v<T> ? 2 : 0.5); };
    const formula total = [&](int, std::size_t at) {
      double sum = 0;
      for (int rank = 0; rank < ranks; ++rank) sum += rounded<T>(factor(rank, 0) * reduction_input<T>(rank, at));
      return sum;
    };

    // An immediate scalar changes after the reduction is made, and one on the device only then gets its value.
    const spread<T> late(where, 1, untouched);
    std::array<ncclRedOp_t, ranks> ops{};
    for (int rank = 0; rank < ranks; ++rank) {
      T scalar = element_from<T>(factor(rank, 0));
      T* const given = residence == ncclScalarDevice ? late[rank] : &scalar;
      ok(ncclRedOpCreatePreMulSum(&ops.at(rank), given, type, residence, job[rank]));
      where.copy(rank, late[rank], &scalar, sizeof(T));
      scalar = element_from<T>(0);
    }

    const spread<T> input(where, ranks * count, reduction_input<T>);
    const spread<T> in_place(where, count, reduction_input<T>);
    const spread<T> everywhere(where, count, untouched);
    const spread<T> at_root(where, count, untouched);
    const spread<T> scattered(where, count, untouched);
    grouped(ranks, [&](int rank) {
      const ncclRedOp_t op = ops.at(rank);
      ok(ncclAllReduce(input[rank], everywhere[rank], count, type, op, job[rank], where.stream(rank)));
      ok(ncclAllReduce(in_place[rank], in_place[rank], count, type, op, job[rank], where.stream(rank)));
      ok(ncclReduce(input[rank], at_root[rank], count, type, op, 2, job[rank], where.stream(rank)));
      ok(ncclReduceScatter(input[rank], scattered[rank], count, type, op, job[rank], where.stream(rank)));
      ok(ncclRedOpDestroy(op, job[rank]));
      return ncclSuccess;
    });
    BOOST_TEST(input.holds(reduction_input<T>));
    BOOST_TEST(everywhere.holds(total));
    BOOST_TEST(in_place.holds(total));
    BOOST_TEST(at_root.holds([&](int rank, std::size_t at) { return (rank == 2 ? total : untouched)(rank, at); }));
    BOOST_TEST(scattered.holds([&](int rank, std::size_t at) { return total(rank, (rank * count) + at); }));
  });
}

}  // namespace rondo::test
