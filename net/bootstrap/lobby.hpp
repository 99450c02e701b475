#pragma once

#include "net/bootstrap/application.hpp"
#include "net/bootstrap/frames.hpp"
#include "runtime/async/weak_list.hpp"

#include <atomic>

namespace rondo::detail {

/// A running job's answer to an application.
struct welcome {
  std::optional<failure> refusal;
  roster job;
  /// As in `rondo::recovery`.
  std::vector<std::int32_t> new_ranks;
  std::uint64_t first_incomplete = 0;

  /// Throws `protocol_error` unless a communicator can be made from it.
  void check() const;

  static void fields(auto& self, auto& wire) { wire(self.refusal, self.job, self.new_ranks, self.first_incomplete); }
};

/// Where the processes that have applied to this rank wait to be admitted. One that is hung up on applies again.
/// Only `size` and `observers` may be called from outside the switchboard's strand.
class lobby {
 public:
  static constexpr std::size_t capacity = 256;

  struct waiting_applicant {
    member identity;
    socket connection;
  };

  class observer {
   public:
    observer(const observer&) = delete;
    observer& operator=(const observer&) = delete;
    virtual void applicant_arrived() = 0;

   protected:
    observer() = default;
    ~observer() = default;
  };

  explicit lobby(const options& settings) : shared_settings_(shared_settings_of(settings)) {}

  /// Tells it this rank's `member::host_key`, and its `switchboard::why_loopback_only`.
  void set_host(std::uint64_t key, std::string why_loopback_only) {
    host_key_ = key;
    why_loopback_only_ = std::move(why_loopback_only);
  }

  /// Keeps `caller` here until it hangs up or is taken, unless its settings differ from the job's.
  static asio::awaitable<void> receive(std::shared_ptr<lobby> self, socket caller);

  int size() const noexcept { return size_; }
  weak_list<observer>& observers() noexcept { return observers_; }
  /// The taker closes their connections.
  std::vector<std::shared_ptr<waiting_applicant>> take_all();

 private:
  std::optional<failure> objection_to(const application& form) const;

  std::string shared_settings_;
  std::uint64_t host_key_ = 0;
  std::string why_loopback_only_;
  std::vector<std::weak_ptr<waiting_applicant>> applicants_;
  std::atomic<int> size_ = 0;
  weak_list<observer> observers_;
};

}  // namespace rondo::detail
