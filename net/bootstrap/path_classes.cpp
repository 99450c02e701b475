#include "net/bootstrap/path_classes.hpp"

#include <algorithm>
#include <array>

namespace rondo::detail {
namespace {

constexpr auto round_trip_classes_us =
    std::to_array<std::uint64_t>({50, 200, 500, 2'000, 5'000, 20'000, 50'000, 200'000});
constexpr auto rate_classes_mbit =
    std::to_array<std::uint64_t>({10, 30, 100, 300, 1'000, 3'000, 10'000, 30'000, 100'000, 300'000});
// RDMA bypasses the kernels, which take most of TCP's round trip in a data centre.
constexpr std::chrono::microseconds rdma_round_trip{10};
constexpr std::chrono::microseconds longest_in_a_data_centre{200};

// The nearest by ratio.
std::uint64_t nearest_of(std::span<const std::uint64_t> classes, std::uint64_t value) {
  value = std::min(value, classes.back());
  return *std::ranges::min_element(classes, {}, [value](std::uint64_t each) {
    return std::max(each, value) * 1024 / std::max<std::uint64_t>(std::min(each, value), 1);
  });
}

// The rate sizes the data in flight. Too low a class leaves the wire idle, and usually costs more than too high a one.
std::uint64_t rate_class_for(std::uint64_t mbit) {
  mbit = std::min(mbit, rate_classes_mbit.back());
  return *std::ranges::find_if(rate_classes_mbit, [mbit](std::uint64_t each) { return mbit <= each * 7 / 5; });
}

}  // namespace

network_path classify(const probe_result& measured, bool within_site) {
  network_path path;
  if (measured.round_trip_us != 0)
    path.round_trip = std::chrono::microseconds(nearest_of(round_trip_classes_us, measured.round_trip_us));
  const bool is_rdma = within_site && measured.rdma_bits_per_second != 0 && path.round_trip <= longest_in_a_data_centre;
  if (const std::uint64_t rate = is_rdma ? measured.rdma_bits_per_second : measured.bits_per_second)
    path.bits_per_second = rate_class_for(rate / 1'000'000) * 1'000'000;
  if (is_rdma) path.round_trip = rdma_round_trip;
  return path;
}

}  // namespace rondo::detail
