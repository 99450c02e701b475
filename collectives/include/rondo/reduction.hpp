#pragma once

#include <rondo/dtype.hpp>

#include <cstring>
#include <functional>
#include <memory>

namespace rondo {

/// A built-in reduction, or none. The values travel between ranks, so they never change.
///
/// For `bool`, `sum` and `max` are "or", `prod` and `min` are "and", and there is no `avg`.
/// Complex numbers have only `sum` and `avg`.
enum class reduction_kind : std::uint8_t { sum, prod, min, max, avg, bit_and, bit_or, bit_xor, user_defined };

/// The enumerator's name.
std::string_view to_string(reduction_kind kind) noexcept;

/// Integers wrap.
inline constexpr reduction_kind sum = reduction_kind::sum;
/// Integers wrap.
inline constexpr reduction_kind prod = reduction_kind::prod;
/// A NaN on any rank makes the result NaN.
inline constexpr reduction_kind min = reduction_kind::min;
/// A NaN on any rank makes the result NaN.
inline constexpr reduction_kind max = reduction_kind::max;
/// For integers, the wrapped sum divided toward zero. For floating point, it does not overflow where the result fits.
inline constexpr reduction_kind avg = reduction_kind::avg;
/// For integers and `bool` only.
inline constexpr reduction_kind bit_and = reduction_kind::bit_and;
/// For integers and `bool` only.
inline constexpr reduction_kind bit_or = reduction_kind::bit_or;
/// For integers and `bool` only.
inline constexpr reduction_kind bit_xor = reduction_kind::bit_xor;

namespace detail {

struct user_reduction {
  dtype type;
  std::size_t element_size;
  /// `out[i] = f(left[i], right[i])`. The buffers need no alignment, and `out` may be `left` or `right`.
  std::function<void(std::byte* out, const std::byte* left, const std::byte* right, std::size_t count)> apply;
};

struct reduction_access;

}  // namespace detail

/// How the ranks' elements combine: `rondo::sum` and its kin, or a function of the user's.
class reduction {
 public:
  /// A built-in one.
  reduction(reduction_kind kind) noexcept : kind_(kind) {}  // NOLINT(*-explicit-constructor)

  /// Folds `function(T, T)` over the ranks in rank order, so it need be neither commutative nor associative.
  /// It runs inside the communicator, and must not call it. If it throws, the communicator fails.
  template <element T, std::regular_invocable<const T&, const T&> Function>
  static reduction of(Function function) {
    auto apply = [function = std::move(function)](std::byte* out, const std::byte* left, const std::byte* right,
                                                  std::size_t count) {
      for (std::size_t at = 0; at < count * sizeof(T); at += sizeof(T)) {
        T a;
        T b;
        std::memcpy(&a, left + at, sizeof(T));
        std::memcpy(&b, right + at, sizeof(T));
        const T result = function(a, b);
        std::memcpy(out + at, &result, sizeof(T));
      }
    };
    reduction made(reduction_kind::user_defined);
    made.user_ = std::make_shared<detail::user_reduction>(detail::user_reduction{dtype_of<T>, sizeof(T), apply});
    return made;
  }

  /// `user_defined` if `of` made it.
  reduction_kind kind() const noexcept { return kind_; }

 private:
  friend detail::reduction_access;

  reduction_kind kind_;
  std::shared_ptr<const detail::user_reduction> user_;
};

struct detail::reduction_access {
  static const user_reduction* user_function(const reduction& op) noexcept { return op.user_.get(); }
};

}  // namespace rondo
