#pragma once

#include <rondo/communicator.hpp>
#include <rondo/unique_id.hpp>

namespace rondo {
namespace detail {

std::shared_ptr<operation_owner> make_join(const asio::any_io_executor& executor, const options& settings);
void start_join(operation_owner& owner, options settings, completion<communicator> done);
void start_join_running(operation_owner& owner, options settings, completion<communicator> done);
void start_join_local(operation_owner& owner, int ranks, options settings, completion<std::vector<communicator>> done);

}  // namespace detail

/// Joins the job that `settings` describes, and completes once all its ranks have. They may start in any order.
///
/// Completes as `void(error_code, communicator)`; after an error, that one's `failure()` has the diagnosis.
/// docs/hosts.md lists the errors. Cancelling it withdraws this rank.
template <token_for<communicator> Token = as_future_t>
auto async_join(const boost::asio::any_io_executor& executor, options settings, Token&& token = {}) {
  const auto owner = detail::make_join(executor, settings);
  return detail::launch<communicator>(owner, std::forward<Token>(token),
                                      [settings = std::move(settings)](auto& core, auto done) mutable {
                                        detail::start_join(core, std::move(settings), std::move(done));
                                      });
}

/// Applies to a running job through any of the members that `settings.root` names, and completes once the job has
/// called `async_grow` or `async_admit`. Of `settings`, the rank, size and launcher are unused.
///
/// It completes as `async_join` does.
template <token_for<communicator> Token = as_future_t>
auto async_join_running(const boost::asio::any_io_executor& executor, options settings, Token&& token = {}) {
  const auto owner = detail::make_join(executor, settings);
  return detail::launch<communicator>(owner, std::forward<Token>(token),
                                      [settings = std::move(settings)](auto& core, auto done) mutable {
                                        detail::start_join_running(core, std::move(settings), std::move(done));
                                      });
}

/// Makes all the ranks of a job in this process, in rank order. Of `settings`, the rank, size, root and secret are
/// unused.
///
/// Completes as `void(error_code, std::vector<communicator>)`. After an error or a cancellation, the vector is empty.
template <token_for<std::vector<communicator>> Token = as_future_t>
auto async_join_local(const boost::asio::any_io_executor& executor, int ranks, options settings = {},
                      Token&& token = {}) {
  const auto owner = detail::make_join(executor, settings);
  return detail::launch<std::vector<communicator>>(
      owner, std::forward<Token>(token), [ranks, settings = std::move(settings)](auto& core, auto done) mutable {
        detail::start_join_local(core, ranks, std::move(settings), std::move(done));
      });
}

}  // namespace rondo
