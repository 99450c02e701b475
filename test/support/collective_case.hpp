#pragma once

#include <rondo/detail/request.hpp>

#include "test/support/random_problem.hpp"

#include <functional>
#include <string>

namespace rondo::test {

/// One collective with random arguments and data on all ranks, and a plain reference to check it against.
class collective_case {
 public:
  /// Gives `bytes` of memory to `rank`.
  using allocator = std::function<std::shared_ptr<std::byte>(int rank, std::size_t bytes)>;

  /// Blocks have up to `most` elements. The buffers are misaligned at random.
  collective_case(dice& random, detail::collective kind, dtype type, reduction_kind op, int size, std::uint64_t most,
                  const allocator& allocate = {});
  /// Of a random kind, type and reduction.
  static collective_case any(dice& random, int size, std::uint64_t most, const allocator& allocate = {});

  detail::request request_of(int rank) const;

  /// Empty if the rank's output is right, and its input and the memory around its buffers are as they were.
  std::string fault_of(int rank) const;
  /// Empty if, for an all-reduce, the two have the same bits.
  std::string difference(int rank, int other) const;
  std::string describe() const;

 private:
  struct side {
    std::shared_ptr<std::byte> memory;
    std::vector<std::byte> before;
    std::span<std::byte> input;
    std::span<std::byte> output;
  };

  void lay_out(dice& random, int rank, const allocator& allocate);
  void fill(dice& random, std::span<std::byte> input) const;
  std::span<const std::byte> original_input(int rank) const;
  std::vector<std::byte> expected(int rank) const;

  std::vector<detail::problem> shapes_;
  dtype type_;
  reduction_kind op_;
  std::vector<side> sides_;
};

}  // namespace rondo::test
