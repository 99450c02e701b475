#include "runtime/os/simd_targets.hpp"
#include "test/support/reference.hpp"

#include <boost/test/unit_test.hpp>
#include <fmt/core.h>
#include <hwy/targets.h>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

BOOST_AUTO_TEST_SUITE(kernels_test)

using namespace rondo;
using namespace rondo::test;
using bytes = std::vector<std::byte>;

constexpr long double infinity = std::numeric_limits<long double>::infinity();
constexpr long double not_a_number = std::numeric_limits<long double>::quiet_NaN();
constexpr std::array floating_dtypes{dtype::float16, dtype::bfloat16, dtype::float32, dtype::float64};

struct target_kernel {
  const char* target;
  detail::fold_kernel run;
};

std::vector<target_kernel> kernels_of_all_targets(dtype type, reduction_kind kind) {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  std::vector<target_kernel> kernels;
  for (const std::int64_t target : targets) {
    hwy::SetSupportedTargetsForTest(target);
    kernels.push_back({hwy::TargetName(target), detail::find_kernel(type, kind)});
  }
  hwy::SetSupportedTargetsForTest(0);
  return kernels;
}

struct problem {
  dtype type;
  reduction_kind kind;
  std::vector<bytes> inputs;
  /// Empty means one each.
  std::vector<std::uint32_t> weights;
  /// The ranks of the reduction that no operand stands for.
  std::uint32_t absent = 0;

  // Runs on copies at odd addresses. The output is the operand `in_place`, or a buffer of its own.
  bytes solve(auto kernel, std::size_t in_place = SIZE_MAX) const {
    const std::size_t size = inputs[0].size();
    std::vector<bytes> copies(inputs.size() + 1, bytes(1 + size));
    std::vector<detail::fold_operand> operands;
    std::uint32_t ranks = absent;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      std::ranges::copy(inputs[i], copies[i].begin() + 1);
      operands.push_back({copies[i].data() + 1, weights.empty() ? 1 : weights[i]});
      ranks += operands.back().weight;
    }
    std::byte* out = copies[std::min(in_place, inputs.size())].data() + 1;
    kernel(detail::fold{out, operands, size / size_of(type), ranks});
    return {out, out + size};
  }

  // Returns the result, having checked that every target agrees with the reference on it.
  bytes check(std::size_t in_place = SIZE_MAX) const {
    bytes expected = solve([this](const detail::fold& job) { reference_fold(type, kind, job); });
    for (const auto [target, run] : kernels_of_all_targets(type, kind)) {
      const bytes actual = solve(run, in_place);
      if (actual == expected) continue;
      const dtype scalar = scalar_of(type);
      const std::size_t index = (std::ranges::mismatch(actual, expected).in1 - actual.begin()) / size_of(scalar);
      BOOST_FAIL(fmt::format("{} {} of {} operands on {}: element {} of {} is {}, not {}", to_string(type),
                             to_string(kind), inputs.size(), target, index, actual.size() / size_of(scalar),
                             read_element(scalar, actual.data(), index), read_element(scalar, expected.data(), index)));
    }
    return expected;
  }
};

long double fold_values(dtype type, reduction_kind kind, const std::vector<long double>& values,
                        std::vector<std::uint32_t> weights = {}, std::uint32_t absent = 0) {
  // Long enough for the unrolled loop, a single vector and the tail.
  const std::size_t count = (5 * 64 + 8) / size_of(type);
  problem task{type, kind, {}, std::move(weights), absent};
  for (const long double value : values) {
    bytes& input = task.inputs.emplace_back(count * size_of(type));
    for (std::size_t index = 0; index < count; ++index) write_element(type, input.data(), index, value);
  }
  return read_element(type, task.check().data());
}

long double rounded(dtype type, long double value) {
  std::array<std::byte, 8> element{};
  write_element(type, element.data(), 0, value);
  return read_element(type, element.data());
}

long double largest(dtype type) {
  switch (type) {
    case dtype::float16: return 65504;
    case dtype::bfloat16: return 0x1.fep127;
    case dtype::float32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

long double smallest(dtype type) {
  switch (type) {
    case dtype::float16: return 0x1p-24;
    case dtype::bfloat16: return 0x1p-133;
    case dtype::float32: return std::numeric_limits<float>::denorm_min();
    default: return std::numeric_limits<double>::denorm_min();
  }
}

// Floats near 1 or -1, whose products stay finite; `with_edges` mixes in edge cases and arbitrary bits.
bytes random_input(dtype type, std::size_t count, bool with_edges, std::mt19937_64& random) {
  if (scalar_of(type) != type) return random_input(scalar_of(type), 2 * count, with_edges, random);
  bytes input(count * size_of(type));
  for (std::byte& byte : input) byte = static_cast<std::byte>(random());
  make_valid(type, input);
  if (!is_floating(type)) return input;
  const std::array edges{0.0L, infinity, largest(type), smallest(type)};
  for (std::size_t index = 0; index < count; ++index) {
    const std::size_t choice = with_edges ? random() % 8 : 0;
    const long double sign = random() % 2 == 0 ? 1 : -1;
    if (choice < 3) write_element(type, input.data(), index, sign * std::uniform_real_distribution(0.7, 1.35)(random));
    if (choice > 3) write_element(type, input.data(), index, sign * edges.at(choice - 4));
  }
  return input;
}

BOOST_AUTO_TEST_CASE(each_target_has_its_own_kernels_for_what_applies) {
  for (const dtype type : numeric_dtypes) {
    for (const reduction_kind kind : builtin_reductions) {
      BOOST_TEST((detail::find_kernel(type, kind) != nullptr) == applies_to(kind, type));
    }
    BOOST_TEST(!detail::find_kernel(type, reduction_kind::user_defined));
  }
  BOOST_TEST(!detail::find_kernel(dtype::opaque, sum));

  const auto kernels = kernels_of_all_targets(dtype::float32, sum);
  for (const target_kernel& kernel : kernels) BOOST_TEST_MESSAGE("testing " << kernel.target);
  BOOST_TEST((std::ranges::adjacent_find(kernels, {}, &target_kernel::run) == kernels.end()));
}

BOOST_AUTO_TEST_CASE(random_folds_match_the_reference) {
  std::mt19937_64 random(1);
  for (const dtype type : numeric_dtypes) {
    for (const reduction_kind kind : builtin_reductions) {
      if (!applies_to(kind, type)) continue;
      for (std::size_t round = 0; round < 40; ++round) {
        const std::size_t operands = round == 39 ? 1024 : round % 2 == 0 ? 2 : 3 + random() % 6;
        const std::size_t count = round < 10 ? round : random() % (700 / size_of(type));
        problem task{type, kind, {}, {}, round % 3 == 0 ? 1U : 0U};
        for (std::size_t i = 0; i < operands; ++i) {
          task.inputs.push_back(random_input(type, count, round % 4 < 2, random));
          task.weights.push_back(1 + random() % (round % 5 == 0 ? 300 : 2));
        }
        task.check(random() % (operands + 1));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(all_16_bit_values_match_the_reference) {
  std::vector<std::uint16_t> values(65536);
  std::iota(values.begin(), values.end(), 0);
  const auto as_input = [&] {
    return bytes(std::as_bytes(std::span(values)).begin(), std::as_bytes(std::span(values)).end());
  };
  const bytes all = as_input();
  std::ranges::rotate(values, values.begin() + 1);
  const bytes neighbours = as_input();
  std::ranges::shuffle(values, std::mt19937(2));
  const bytes shuffled = as_input();

  for (const dtype type : {dtype::float16, dtype::bfloat16}) {
    for (const reduction_kind kind : {sum, prod, min, max, avg}) {
      for (const bytes& other : {bytes(all.size()), all, neighbours, shuffled})
        problem{type, kind, {all, other}}.check();
    }
    const bytes mean = problem{type, avg, {all, all, all}, {5, 1, 1}}.check();
    for (std::size_t index = 0; index < values.size(); ++index) {
      if (std::isnan(read_element(type, all.data(), index))) continue;
      BOOST_REQUIRE(std::memcmp(&mean[2 * index], &all[2 * index], 2) == 0);
    }
  }
}

BOOST_AUTO_TEST_CASE(nothing_beyond_the_count_is_touched) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  void* mapping = ::mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  BOOST_REQUIRE(mapping != MAP_FAILED);
  std::byte* const open = static_cast<std::byte*>(mapping) + page;
  BOOST_REQUIRE(::mprotect(open, page, PROT_READ | PROT_WRITE) == 0);

  for (const dtype type : numeric_dtypes) {
    for (const reduction_kind kind : builtin_reductions) {
      if (!applies_to(kind, type)) continue;
      for (const target_kernel& kernel : kernels_of_all_targets(type, kind)) {
        for (std::size_t count = 0; count * size_of(type) <= 600; ++count) {
          std::byte* const last = open + page - count * size_of(type);
          const std::array<detail::fold_operand, 3> operands{{{open, 1}, {last, 1}, {last, 1}}};
          kernel.run({last, std::span(operands).first(2), count, 2});
          kernel.run({open, operands, count, 3});
        }
      }
    }
  }
  ::munmap(mapping, 3 * page);
}

BOOST_AUTO_TEST_CASE(halves_round_once) {
  BOOST_TEST(fold_values(dtype::float16, sum, {2048, 1, 1}) == 2050);
  BOOST_TEST(fold_values(dtype::float16, sum, {60000, 60000, -60000}) == 60000);
  BOOST_TEST(fold_values(dtype::float16, sum, {65504, 16}) == infinity);
  BOOST_TEST(fold_values(dtype::bfloat16, sum, {256, 1}) == 256);
  BOOST_TEST(fold_values(dtype::bfloat16, sum, {256, 1, 1, 1}) == 260);
}

BOOST_AUTO_TEST_CASE(integers_wrap_and_their_mean_truncates) {
  BOOST_TEST(fold_values(dtype::int8, sum, {127, 1}) == -128);
  BOOST_TEST(fold_values(dtype::uint8, prod, {200, 3}) == 88);
  BOOST_TEST(fold_values(dtype::uint16, prod, {65535, 65535}) == 1);
  BOOST_TEST(fold_values(dtype::int16, avg, {-3, -4}) == -3);
  BOOST_TEST(fold_values(dtype::int32, avg, {-3, -4}) == -3);
  BOOST_TEST(fold_values(dtype::int64, avg, {-3, -4}) == -3);
  BOOST_TEST(fold_values(dtype::uint32, avg, {0xffff'fffe, 1}) == 0x7fff'ffff);
  BOOST_TEST(fold_values(dtype::int32, avg, {3, 4}, {}, 1) == 7);
  BOOST_TEST(fold_values(dtype::int8, avg, {-100, -28}, {127, 1}) == -1);
  BOOST_TEST(fold_values(dtype::uint8, avg, {200, 55}, {255, 1}) == 0);
}

BOOST_AUTO_TEST_CASE(min_and_max_keep_nan_and_order_the_zeros) {
  for (const dtype type : floating_dtypes) {
    for (const reduction_kind kind : {min, max}) {
      BOOST_TEST(std::isnan(fold_values(type, kind, {not_a_number, 1, -infinity})));
      BOOST_TEST(std::isnan(fold_values(type, kind, {infinity, not_a_number})));
      BOOST_TEST(std::signbit(fold_values(type, kind, {0.0, -0.0})) == (kind == min));
      BOOST_TEST(std::signbit(fold_values(type, kind, {-0.0, 0.0})) == (kind == min));
    }
  }
}

BOOST_AUTO_TEST_CASE(the_mean_of_equal_values_is_exact) {
  for (const dtype type : floating_dtypes) {
    for (const long double value : {largest(type), -largest(type), smallest(type), rounded(type, 0.1), -infinity}) {
      for (const std::size_t ranks : {2, 3, 7, 1024}) {
        BOOST_TEST(fold_values(type, avg, std::vector(ranks, value)) == value);
        BOOST_TEST(fold_values(type, avg, {value, value}, {static_cast<std::uint32_t>(ranks), 1}) == value);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(the_mean_overflows_only_where_an_operand_is_infinite) {
  for (const dtype type : floating_dtypes) {
    const long double top = largest(type);
    BOOST_TEST(fold_values(type, avg, {top, top, -top, top}) == top / 2);
    BOOST_TEST(fold_values(type, avg, {top, -top}, {8, 8}) == 0);
    BOOST_TEST(fold_values(type, avg, {top, top, -infinity}) == -infinity);
    BOOST_TEST(std::isnan(fold_values(type, avg, {infinity, 1, -infinity})));
    BOOST_TEST(std::isnan(fold_values(type, avg, {1, not_a_number})));
  }
}

BOOST_AUTO_TEST_CASE(the_mean_of_small_integers_is_correctly_rounded) {
  std::mt19937 random(3);
  for (const dtype type : floating_dtypes) {
    std::vector<long double> values{1};
    while (values.size() < 100) {
      values.push_back(std::uniform_int_distribution(-50, 200)(random));
      const long double mean = std::accumulate(values.begin(), values.end(), 0.0L) / values.size();
      BOOST_TEST(fold_values(type, avg, values) == rounded(type, mean));
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
