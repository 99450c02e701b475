#pragma once

#include <rondo/communicator.hpp>

#include "apps/perf/gpu.hpp"

#include <map>

namespace perf {

enum class pattern : std::uint8_t {
  all_reduce,
  broadcast,
  reduce,
  reduce_scatter,
  all_gather,
  gather,
  scatter,
  all_to_all,
  sendrecv,
  barrier
};

const std::map<std::string, pattern>& pattern_names();
bool reduces(pattern kind);
bool has_root(pattern kind);
bool applies_to(rondo::reduction_kind op, rondo::dtype type);

enum class placement : std::uint8_t { private_memory, shared_memory, gpu };

struct measurement {
  pattern kind = pattern::all_reduce;
  /// Of the largest buffer, before rounding down to whole elements and blocks.
  std::uint64_t bytes = 0;
  rondo::dtype type = rondo::dtype::float32;
  rondo::reduction_kind op = rondo::sum;
  int root = 0;
  bool in_place = false;
  placement buffers = placement::private_memory;
  /// Each call has a key of its own.
  bool is_keyed = false;
};

/// One rank's buffers for one measurement: how to fill them, run on them, and check them.
class workload {
 public:
  workload(rondo::communicator& comm, const measurement& what);

  std::uint64_t bytes() const noexcept { return total_ * rondo::size_of(what_.type); }
  /// As nccl-tests counts: the elements of one block.
  std::uint64_t count() const noexcept { return block_; }
  /// What turns the algorithm's bandwidth into the bus's, by nccl-tests' formulas.
  double bus_factor() const noexcept;

  void fill();
  rondo::future<void> start();
  /// After `fill` and one run.
  std::uint64_t count_wrong();

 private:
  double input_value(int rank, std::uint64_t index) const;
  double reduced_value(std::uint64_t index) const;
  double expected(std::uint64_t index) const;
  rondo::buffer_view make_buffer(std::uint64_t count);

  rondo::communicator& comm_;
  measurement what_;
  std::uint64_t block_;
  std::uint64_t total_;
  std::vector<std::vector<std::byte>> private_memory_;
  std::vector<rondo::shared_buffer<std::byte>> shared_memory_;
  std::vector<gpu_twin> twins_;
  /// What is filled and checked.
  rondo::buffer_view host_input_;
  rondo::buffer_view host_output_;
  /// What the collective gets: the same, or their twins.
  rondo::buffer_view input_;
  rondo::buffer_view output_;
};

}  // namespace perf
