#pragma once

#include <rondo/address.hpp>
#include <rondo/detail/launch.hpp>

#include <vector>

namespace rondo {
namespace detail {

std::shared_ptr<operation_owner> make_lookup(const asio::any_io_executor& executor);
void start_lookup(operation_owner& lookup, const std::string& text, address_family family,
                  completion<std::vector<address>> done);

}  // namespace detail

/// Finds the addresses of `name:port`, or of anything that `address::parse` reads. It yields at least one, or fails
/// with `name_not_found`. Names are looked up on Asio's resolver thread. Cancelling completes the operation at once,
/// though `io_context::run` does not return before the system's resolver has.
///
/// Completes as `void(error_code, std::vector<address>)`.
template <token_for<std::vector<address>> Token = as_future_t>
auto async_resolve(const boost::asio::any_io_executor& executor, std::string host_and_port,
                   address_family family = address_family::any, Token&& token = {}) {
  return detail::launch<std::vector<address>>(
      detail::make_lookup(executor), std::forward<Token>(token),
      [text = std::move(host_and_port), family](detail::operation_owner& lookup, auto done) {
        detail::start_lookup(lookup, text, family, std::move(done));
      });
}

}  // namespace rondo
