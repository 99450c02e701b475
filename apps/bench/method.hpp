#pragma once

// The one method by which every library is timed and checked. Each library's program takes `COLLECTIVE BYTES...`, works
// on float32 out of place, and has rank 0 print `bytes microseconds` for each size.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

enum class collective : std::uint8_t { all_reduce, broadcast, all_gather, reduce_scatter, all_to_all };

inline collective collective_named(const std::string& name) {
  constexpr std::array names{"all_reduce", "broadcast", "all_gather", "reduce_scatter", "all_to_all"};
  const auto* const found = std::ranges::find(names, name);
  if (found == names.end()) throw std::invalid_argument("no such collective: " + name);
  return static_cast<collective>(found - names.begin());
}

/// One rank's side of one measurement. A broadcast is from rank 0, and has only an output.
struct job {
  collective kind;
  int rank;
  int size;
  /// Of the larger buffer.
  std::size_t count;

  std::size_t block() const { return count / size; }
  std::size_t inputs() const { return kind == collective::all_gather ? block() : count; }
  std::size_t outputs() const { return kind == collective::reduce_scatter ? block() : count; }

  static float value(std::size_t from, std::size_t index) {
    return static_cast<float>(((index * 7) + (from * 13)) % 251);
  }

  float expected(std::size_t index) const {
    if (kind == collective::broadcast) return value(0, index);
    if (kind == collective::all_gather) return value(index / block(), index % block());
    if (kind == collective::all_to_all) return value(index / block(), (rank * block()) + (index % block()));
    float sum = 0;
    for (int from = 0; from < size; ++from)
      sum += value(from, index + (kind == collective::reduce_scatter ? rank * block() : 0));
    return sum;
  }
};

/// A rank's buffers, and the checks of what the calls leave in them.
///
/// Checking a whole result takes as long as computing it, so that is done between batches, on an output that was
/// spoilt before the batch. Each single call is checked too: the last element of every block of its input differs from
/// the call before, and must show in its output.
class trial {
 public:
  trial(const job& given, std::span<float> in, std::span<float> out) : work(given), input(in), output(out) {
    for (std::size_t i = 0; i < input.size(); ++i) input[i] = job::value(work.rank, i);
    const bool is_broadcast = work.kind == collective::broadcast;
    const bool is_whole = is_broadcast || work.kind == collective::all_reduce;
    block_ = is_whole ? work.count : work.block();
    if (block_ == 0) throw std::invalid_argument("the buffer is too small for so many ranks");
    for (std::size_t i = 0; i < output.size(); ++i) expected_.push_back(work.expected(i));
    source_ = !is_broadcast ? input : work.rank == 0 ? output : std::span<float>();
    if (is_broadcast && work.rank == 0) std::ranges::copy(input, output.begin());
    const bool sums = work.kind == collective::all_reduce || work.kind == collective::reduce_scatter;
    growth_ = sums ? static_cast<float>(work.size) : 1;
  }

  void before_batch() {
    if (source_.data() != output.data()) std::ranges::fill(output, -1.0F);
  }

  void before_call() {
    // It goes up and down, so that the values stay exact.
    if (++calls_ % 1024 == 0) step_ = -step_;
    for (std::size_t end = block_; end <= source_.size(); end += block_) source_[end - 1] += step_;
  }

  void after_call() {
    for (std::size_t end = block_; end <= output.size(); end += block_) {
      expected_[end - 1] += step_ * growth_;
      if (output[end - 1] != expected_[end - 1]) reject(end - 1);
    }
  }

  void after_batch() const {
    if (std::memcmp(output.data(), expected_.data(), output.size_bytes()) != 0)
      reject(std::ranges::mismatch(output, expected_).in1 - output.begin());
  }

  const job work;
  const std::span<float> input;
  const std::span<float> output;

 private:
  [[noreturn]] void reject(std::size_t index) const {
    throw std::runtime_error("call " + std::to_string(calls_) + " has a wrong result at element " +
                             std::to_string(index));
  }

  std::vector<float> expected_;
  /// What this rank contributes.
  std::span<float> source_;
  std::size_t block_;
  /// How much a result grows when every input grows by 1.
  float growth_;
  float step_ = 1;
  std::uint64_t calls_ = 0;
};

/// The median of nine batches of about 20 ms, each the slowest rank's mean over back-to-back calls. Calls that take
/// over half a second get three batches.
template <class Library>
double median_microseconds(Library& library, trial& buffers) {
  const auto batch = [&](int calls) {
    buffers.before_batch();
    library.slowest(0.0);
    const auto start = std::chrono::steady_clock::now();
    library.repeat(buffers, calls);
    const double mean = library.slowest(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls);
    buffers.after_batch();
    return mean;
  };
  batch(2);
  const double estimate = batch(3);
  const int calls = std::clamp(static_cast<int>(20'000 / estimate), 1, 20'000);
  std::vector<double> means(estimate > 500'000 ? 3 : 9);
  for (double& mean : means) mean = batch(calls);
  std::ranges::sort(means);
  return means[means.size() / 2];
}

/// `Library` has `rank()`, `size()`, `allocate(count)`, `slowest(time)`, and `repeat(trial, calls)`, which puts each
/// call between the trial's `before_call` and `after_call`.
template <class Library>
void measure(Library& library, const std::vector<std::string>& arguments) {
  if (arguments.size() < 2) throw std::invalid_argument("expected COLLECTIVE BYTES...");
  for (const std::string& bytes : std::span(arguments).subspan(1)) {
    const job work{collective_named(arguments[0]), library.rank(), library.size(), std::stoull(bytes) / sizeof(float)};
    auto input = library.allocate(work.inputs());
    auto output = library.allocate(work.outputs());
    trial buffers(work, input, output);
    const double time = median_microseconds(library, buffers);
    if (work.rank == 0) std::cout << bytes << ' ' << time << '\n' << std::flush;
  }
}

}  // namespace bench
