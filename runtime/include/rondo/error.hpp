#pragma once

#include <rondo/version.hpp>

#include <boost/system/error_code.hpp>
#include <boost/system/system_error.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace rondo {

using boost::system::error_code;

/// Why an operation failed. The values travel between ranks, so they never change.
enum class errc : std::uint8_t {
  invalid_argument = 1,        ///< The call was refused, and had no effect.
  invalid_setting = 2,         ///< An option or a variable has a bad value.
  invalid_state = 3,           ///< The object cannot do this now, or belongs to the parent of a forked process.
  timed_out = 4,               ///< A deadline passed.
  cancelled = 5,               ///< The operation was cancelled.
  aborted = 6,                 ///< A rank aborted, or an `abort_flag` was set.
  closed = 7,                  ///< The object has been closed.
  connection_ended = 8,        ///< The other end hung up.
  connection_refused = 9,      ///< Nothing listens at the address.
  unreachable = 10,            ///< A host does not answer.
  name_not_found = 11,         ///< A host's name has no address.
  no_such_interface = 12,      ///< No network interface fits the settings.
  address_in_use = 13,         ///< The port is taken.
  protocol_error = 14,         ///< A peer sent something that makes no sense.
  version_mismatch = 15,       ///< A peer runs a version of Rondo with another protocol.
  wrong_socket_type = 16,      ///< The two ends have different `socket_type`s.
  authentication_failed = 17,  ///< The secrets differ.
  launcher_failed = 18,        ///< The launcher did not say where rank 0 listens.
  duplicate_rank = 19,         ///< Two processes claim one rank.
  mismatch = 20,               ///< The ranks' calls or settings disagree.
  rank_died = 21,              ///< A rank ended without closing.
  rank_left = 22,              ///< A rank closed while it was still needed.
  no_quorum = 23,              ///< This rank is not among those that go on after a recovery.
  limit_reached = 24,          ///< A limit of Rondo's or of the system's was reached.
  system_call_failed = 25,     ///< The message names the call.
  would_deadlock = 26,         ///< A handler tried to block on its own context.
  broken_promise = 27,         ///< The context was destroyed before the operation completed.
  device_failed = 28,          ///< CUDA reported an error.
  rdma_failed = 29,            ///< An RDMA adapter reported an error.
};

/// The category of `errc`.
const boost::system::error_category& error_category() noexcept;

/// Lets an `errc` convert to, and compare with, an `error_code`.
inline error_code make_error_code(errc value) noexcept { return {static_cast<int>(value), error_category()}; }

/// A rank that a failure blames.
struct culprit {
  /// In the communicator that failed.
  int rank = 0;
  /// The name of the rank's host.
  std::string host;

  friend bool operator==(const culprit&, const culprit&) = default;
};

/// A diagnosis, as data.
struct failure {
  /// An `errc`.
  error_code code;
  /// The whole diagnosis, for people.
  std::string message;
  /// Empty if no rank is known to be at fault.
  std::vector<culprit> culprits;
  /// The number of the collective concerned, counted from 0 on each communicator.
  std::optional<std::uint64_t> operation;
};

/// What futures and blocking calls throw. `what()` is the whole diagnosis.
class error : public boost::system::system_error {
 public:
  /// Carries a whole diagnosis.
  explicit error(rondo::failure diagnosis);
  /// Blames no rank.
  error(errc code, std::string message);

  /// The diagnosis's `message`.
  const char* what() const noexcept override { return diagnosis_->message.c_str(); }
  /// The diagnosis as data.
  const rondo::failure& failure() const noexcept { return *diagnosis_; }

 private:
  std::shared_ptr<const rondo::failure> diagnosis_;  // Shared, so that copying the exception cannot throw.
};

}  // namespace rondo

/// @cond
template <>
struct boost::system::is_error_code_enum<rondo::errc> : std::true_type {};
/// @endcond
