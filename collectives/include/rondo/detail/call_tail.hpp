#pragma once

#include <rondo/call_options.hpp>
#include <rondo/detail/launch.hpp>

namespace rondo::detail {

/// The first of the two parameters that end every operation: its options, or its token if it has no options.
template <class T, class Result = void>
concept options_or_token = std::same_as<std::decay_t<T>, call_options> || token_for<T, Result>;

/// Whether an operation that ends in these two starts at once, and returns a future.
template <class First, class Second>
concept returns_future =
    std::same_as<std::decay_t<Second>, as_future_t> &&
    (std::same_as<std::decay_t<First>, call_options> || std::same_as<std::decay_t<First>, as_future_t>);

inline call_options options_in(const call_options& first) noexcept { return first; }
inline call_options options_in(as_future_t /*first*/) noexcept { return {}; }

/// `launch`, for an operation that ends in `(options, token)`, `(options)`, `(token)` or `()`.
/// `start` gets the options after the completion.
template <class Result, class Owner, class First, class Second, class Start>
auto launch_call(const std::shared_ptr<Owner>& owner, First&& first, Second&& second, Start start) {
  const auto with = [&start](const call_options& options) {
    return [start = std::move(start), options](Owner& core, completion<Result> done) mutable {
      start(core, std::move(done), options);
    };
  };
  if constexpr (std::same_as<std::decay_t<First>, call_options>) {
    return launch<Result>(owner, std::forward<Second>(second), with(first));
  } else {
    static_assert(std::same_as<std::decay_t<Second>, as_future_t>, "the call_options come before the token");
    return launch<Result>(owner, std::forward<First>(first), with({}));
  }
}

}  // namespace rondo::detail
