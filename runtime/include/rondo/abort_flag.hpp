#pragma once

#include <rondo/version.hpp>

#include <stop_token>

namespace rondo {

/// A one-way switch that ends every wait of the sockets and communicators that were given it.
/// Copies share one flag, and any thread may set it.
class abort_flag {
 public:
  /// Sets it for good.
  void set() noexcept { source_.request_stop(); }
  /// Whether any copy has been set.
  bool is_set() const noexcept { return source_.stop_requested(); }

  /// For a `std::stop_callback`, which then runs on the thread that calls `set`.
  std::stop_token token() const noexcept { return source_.get_token(); }

 private:
  std::stop_source source_;
};

}  // namespace rondo
