#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace rondo::detail {

/// Finds objects again without keeping them alive. Any thread may use it.
template <class T>
class weak_list {
 public:
  void add(std::weak_ptr<T> member) {
    const std::lock_guard lock(mutex_);
    // Sweeping only when the vector would grow keeps this amortised O(1).
    if (members_.size() == members_.capacity()) {
      std::erase_if(members_, [](const auto& weak) { return weak.expired(); });
      members_.reserve(2 * members_.size());
    }
    members_.push_back(std::move(member));
  }

  std::vector<std::shared_ptr<T>> living() {
    const std::lock_guard lock(mutex_);
    std::vector<std::shared_ptr<T>> found;
    for (const auto& weak : members_) {
      if (auto member = weak.lock()) found.push_back(std::move(member));
    }
    return found;
  }

  /// Empties the list.
  std::vector<std::weak_ptr<T>> take_all() {
    const std::lock_guard lock(mutex_);
    return std::move(members_);
  }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<T>> members_;
};

}  // namespace rondo::detail
