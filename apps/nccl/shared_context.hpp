#pragma once

#include <rondo/context.hpp>

#include <boost/asio/post.hpp>

#include <memory>
#include <mutex>

namespace rondo::nccl {

/// The context that the library's communicators share. Only the program's threads may own it.
///
/// It lasts only while there are communicators, since ending it waits until Rondo has let go of all that it has from
/// CUDA. A program may reset its devices right after its last `ncclCommDestroy`.
class shared_context {
 public:
  /// The one that there is, or a new one.
  static std::shared_ptr<shared_context> get();

  shared_context();

  /// Has a handler call `function(executor)`. False if it has ended.
  template <class Function>
  bool post(Function function) {
    const std::lock_guard lock(mutex_);
    if (!context_) return false;
    const auto executor = context_->get_executor();
    boost::asio::post(executor, [executor, function = std::move(function)]() mutable { function(executor); });
    return true;
  }

  /// Aborts the communicators that are still open, though other threads may still own this.
  void end();

 private:
  std::mutex mutex_;
  std::unique_ptr<context> context_;
};

}  // namespace rondo::nccl
