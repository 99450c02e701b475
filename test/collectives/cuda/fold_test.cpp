#include "collectives/cuda/fold.hpp"

#include "test/support/cuda/gpu.hpp"
#include "test/support/reference.hpp"

#include <boost/test/unit_test.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <random>

BOOST_AUTO_TEST_SUITE(fold_test)

using namespace rondo;
using namespace rondo::test;

/// A fold whose buffers lie in one arena. All of that is compared, so a stray write shows too.
struct arena_fold {
  dtype type;
  reduction_kind kind;
  std::size_t count;
  std::vector<std::byte> arena;
  std::vector<std::size_t> operands;
  std::vector<std::uint32_t> weights;
  std::size_t out = 0;
  /// The ranks of the reduction that no operand stands for.
  std::uint32_t absent = 0;

  /// Returns the offset of a new buffer, which lies `skew` bytes after a 16-byte boundary.
  std::size_t add_buffer(std::size_t skew) {
    const std::size_t at = (arena.size() + 31) / 16 * 16 + skew;
    arena.resize(at + count * size_of(type) + 16, std::byte{0x5a});
    return at;
  }

  std::span<std::byte> add_operand(std::size_t skew, std::uint32_t weight) {
    operands.push_back(add_buffer(skew));
    weights.push_back(weight);
    return {&arena[operands.back()], count * size_of(type)};
  }

  void run_at(std::byte* base, auto kernel) const {
    std::vector<detail::fold_operand> list;
    std::uint32_t ranks = absent;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      list.push_back({base + operands[i], weights[i]});
      ranks += weights[i];
    }
    kernel(detail::fold{base + out, list, count, ranks});
  }

  void check() const {
    std::vector<std::byte> expected = arena;
    run_at(expected.data(), detail::find_kernel(type, kind));

    const gpu_stream stream;
    const device_buffer<std::byte> memory(arena);
    run_at(memory.data(), [&](const detail::fold& job) { require_cuda(launch_fold(type, kind, job, stream.get())); });
    stream.synchronize();
    const std::vector<std::byte> actual = memory.download();

    const bool same = std::memcmp(actual.data(), expected.data(), actual.size()) == 0;
    const std::ptrdiff_t wrong = same ? 0 : std::ranges::mismatch(actual, expected).in1 - actual.begin() - out;
    BOOST_REQUIRE_MESSAGE(same, fmt::format("{} {} of {} operands of {} elements: output byte {} is not the host's",
                                            to_string(type), to_string(kind), operands.size(), count, wrong));
  }
};

void fill_with_bits(std::span<std::byte> bytes, std::mt19937_64& random) {
  for (std::size_t at = 0; at < bytes.size(); at += 8) {
    const std::uint64_t bits = random();
    std::memcpy(&bytes[at], &bits, std::min<std::size_t>(8, bytes.size() - at));
  }
}

/// Floats near 1 or -1, whose products stay finite; `with_edges` mixes in edge cases and arbitrary bits.
void fill_with_values(std::span<std::byte> bytes, dtype type, bool with_edges, std::mt19937_64& random) {
  type = scalar_of(type);
  fill_with_bits(bytes, random);
  make_valid(type, bytes);
  if (!is_floating(type)) return;
  const std::size_t size = size_of(type);
  for (std::size_t index = 0; index < bytes.size() / size; ++index) {
    const std::size_t choice = with_edges ? random() % 8 : 0;
    if (choice == 3) continue;
    const long double magnitude = choice < 3   ? std::uniform_real_distribution(0.7, 1.35)(random)
                                  : choice < 6 ? 0
                                               : std::numeric_limits<long double>::infinity();
    write_element(type, bytes.data(), index, random() % 2 == 0 ? magnitude : -magnitude);
    // The least number comes after zero, and the greatest before infinity.
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[index * size], size);
    bits += choice == 5 ? 1 : choice == 6 ? -1 : 0;
    std::memcpy(&bytes[index * size], &bits, size);
  }
}

BOOST_AUTO_TEST_CASE(every_type_and_reduction_gives_the_hosts_bits) {
  if (skip_without_gpu()) return;
  std::mt19937_64 random(1);
  for (const dtype type : numeric_dtypes) {
    for (const reduction_kind kind : builtin_reductions) {
      if (!applies_to(kind, type)) continue;
      for (std::size_t round = 0; round < 12; ++round) {
        const std::size_t operands = std::array{2, 3, 2, 2, 4, 2, 16, 17, 2, 5, 2, 1024}[round];
        const std::size_t count = operands > 5 ? 21 : round % 4 == 0 ? 500 : random() % 200;
        const std::size_t alignment = std::array{16, 1, 4}[round % 3];
        const auto skew = [&] { return random() * alignment % 16; };
        arena_fold task{type, kind, count};
        for (std::size_t i = 0; i < operands; ++i) {
          const std::uint32_t weight = 1 + random() % (round % 5 == 0 ? 300 : 2);
          fill_with_values(task.add_operand(skew(), weight), type, round % 4 < 2, random);
        }
        task.out = random() % 2 == 0 ? task.add_buffer(skew()) : task.operands[random() % operands];
        task.absent = round % 4 == 1;
        task.check();
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(any_alignment_and_any_short_length_is_right) {
  if (skip_without_gpu()) return;
  std::mt19937_64 random(2);
  for (const dtype type : {dtype::uint8, dtype::bfloat16, dtype::int32, dtype::uint64}) {
    for (std::size_t skew = 0; skew < 16; ++skew) {
      for (const std::size_t bytes : {0, 1, 8, 14, 16, 24, 50, 4096}) {
        arena_fold task{type, sum, bytes / size_of(type)};
        fill_with_bits(task.add_operand(skew, 1), random);
        fill_with_bits(task.add_operand(random() % 16, 1), random);
        task.out = task.add_buffer(skew);
        task.check();
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(every_8_and_16_bit_value_gives_the_hosts_bits) {
  if (skip_without_gpu()) return;
  std::mt19937_64 random(3);
  for (const dtype type : {dtype::float16, dtype::bfloat16, dtype::float8_e4m3, dtype::float8_e5m2}) {
    for (const reduction_kind kind : {sum, prod, min, max, avg}) {
      arena_fold task{type, kind, 65536};
      const std::span<std::byte> all = task.add_operand(0, 2);
      for (std::size_t value = 0; value < task.count; ++value)
        std::memcpy(&all[size_of(type) * value], &value, size_of(type));
      fill_with_bits(task.add_operand(0, 1), random);
      task.out = task.operands[1];
      task.check();
    }
  }
}

BOOST_AUTO_TEST_CASE(a_fold_larger_than_the_grid_is_covered_once) {
  if (skip_without_gpu()) return;
  int multiprocessors = 0;
  require_cuda(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  std::mt19937_64 random(4);
  arena_fold task{dtype::uint32, sum, std::size_t{150'001} * multiprocessors};
  fill_with_bits(task.add_operand(4, 1), random);
  fill_with_bits(task.add_operand(4, 1), random);
  task.out = task.operands[0];
  task.check();
}

BOOST_AUTO_TEST_CASE(the_longest_list_works_and_what_has_no_kernel_is_refused) {
  if (skip_without_gpu()) return;
  std::mt19937_64 random(5);
  arena_fold task{dtype::int64, bit_xor, 3};
  while (task.operands.size() < 2048) fill_with_bits(task.add_operand(0, 1), random);
  task.check();

  const auto launch = [](dtype type, reduction_kind kind, std::size_t operands) {
    const std::vector<detail::fold_operand> list(operands, {nullptr, 1});
    return launch_fold(type, kind, detail::fold{nullptr, list, 1, 2}, nullptr);
  };
  BOOST_TEST(launch(dtype::int64, sum, 2049) == cudaErrorInvalidValue);
  BOOST_TEST(launch(dtype::int64, sum, 1) == cudaErrorInvalidValue);
  BOOST_TEST(launch(dtype::float32, bit_or, 2) == cudaErrorInvalidValue);
  BOOST_TEST(launch(dtype::int32, reduction_kind::user_defined, 2) == cudaErrorInvalidValue);
  BOOST_TEST(launch(dtype::boolean, avg, 2) == cudaErrorInvalidValue);
  BOOST_TEST(launch(dtype::complex64, prod, 2) == cudaErrorInvalidValue);
  BOOST_TEST(launch(dtype::opaque, sum, 2) == cudaErrorInvalidValue);
}

BOOST_AUTO_TEST_SUITE_END()
