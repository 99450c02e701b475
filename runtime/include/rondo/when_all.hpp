#pragma once

#include <rondo/future.hpp>

#include <tuple>
#include <variant>

namespace rondo {
namespace detail {

template <class T>
using joined = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

/// Collects the results of several futures, and completes once the last has arrived.
template <class Result>
class future_join {
 public:
  future_join(std::size_t count, completion<Result> promise, stored<Result> values)
      : missing_(count + 1), promise_(std::move(promise)), values_(std::move(values)) {}

  /// `store(values, value)` puts the result of `source` in its place.
  template <class T, class Store>
  static void add(const std::shared_ptr<future_join>& self, future_chain& chain, future<T> source, Store store) {
    future_access::link(std::move(source), chain, [=](std::exception_ptr thrown, stored<T> value) {
      {
        const std::lock_guard lock(self->mutex_);
        if (!self->first_error_) self->first_error_ = std::move(thrown);
        if constexpr (!std::is_void_v<T>) store(self->values_, std::move(value));
      }
      self->count_down();
    });
  }

  /// Called for each result, and once more when all futures have been added.
  void count_down() {
    if (--missing_ == 0) promise_.finish(outcome_of(std::move(first_error_)), std::move(values_));
  }

 private:
  std::atomic<std::size_t> missing_;
  completion<Result> promise_;
  std::mutex mutex_;
  std::exception_ptr first_error_;
  stored<Result> values_;
};

template <class Result, class AddAll>
future<Result> join_futures(std::size_t count, stored<Result> values, AddAll add_all) {
  const auto chain = std::make_shared<future_chain>();
  auto all = future_access::make<Result>(chain);
  const auto join = std::make_shared<future_join<Result>>(count, std::move(all.second), std::move(values));
  add_all([&](auto source, auto store) { join->add(join, *chain, std::move(source), store); });
  join->count_down();
  return std::move(all.first);
}

}  // namespace detail

/// Waits for all the futures, even after one has failed, and then fails with the first failure seen.
/// The result is a vector of theirs, or `void`. Cancelling or dropping it does the same to each of them.
template <class T>
auto when_all(std::vector<future<T>> futures) {
  using result = std::conditional_t<std::is_void_v<T>, void, std::vector<detail::stored<T>>>;
  detail::stored<result> values;
  if constexpr (!std::is_void_v<T>) values.resize(futures.size());
  return detail::join_futures<result>(futures.size(), std::move(values), [&](auto add) {
    for (std::size_t i = 0; i < futures.size(); ++i) {
      add(std::move(futures[i]), [i](auto& all, auto value) { all[i] = std::move(value); });
    }
  });
}

/// The same for futures of any types. The result is `void` if all theirs are, else a tuple in which
/// `std::monostate` stands for `void`.
template <class... T>
auto when_all(future<T>... futures) {
  using result = std::conditional_t<(std::is_void_v<T> && ...), void, std::tuple<detail::joined<T>...>>;
  return detail::join_futures<result>(sizeof...(T), {}, [&](auto add) {
    [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      (add(std::move(futures), [](auto& all, auto value) { std::get<Index>(all) = std::move(value); }), ...);
    }(std::index_sequence_for<T...>{});
  });
}

}  // namespace rondo
