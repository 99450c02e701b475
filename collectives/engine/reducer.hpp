#pragma once

#include "collectives/reduce/kernels.hpp"
#include "runtime/os/copy.hpp"

#include <vector>

namespace rondo::detail {

/// Does a run's copies and reductions on a device: in order, and later than it is asked to.
class reducer {
 public:
  reducer() = default;
  reducer(const reducer&) = delete;
  reducer& operator=(const reducer&) = delete;
  virtual ~reducer() = default;

  /// Says what the jobs from now on work on.
  virtual void select(dtype type, std::size_t element_size, const reduction& op) = 0;

  /// With one operand the job is a copy. The list of operands need not outlive the call.
  virtual void start(const fold& job) = 0;

  /// How many of the jobs started have not finished.
  virtual std::size_t unfinished() = 0;
};

/// Does them on the host, at once.
class host_reducer {
 public:
  /// `user` takes the place of `kernel` if it is not null. A copy needs neither.
  void run(const fold& job, std::size_t element_size, fold_kernel kernel, const user_reduction* user = nullptr) {
    if (job.count == 0) return;
    if (job.operands.size() == 1) return copy_bytes(job.out, job.operands[0].data, job.count * element_size);
    user == nullptr ? kernel(job) : apply(*user, job);
  }

 private:
  void apply(const user_reduction& user, const fold& job);

  std::vector<std::byte> partial_;
};

}  // namespace rondo::detail
