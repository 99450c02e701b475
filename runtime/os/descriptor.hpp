#pragma once

#include <cerrno>
#include <mutex>
#include <utility>
#include <vector>

namespace rondo::detail {

/// Owns a file descriptor. A forked child finds an inert one in its place, since a copy that stayed open there
/// would hide the parent's death from its peers.
class descriptor {
 public:
  descriptor() = default;
  descriptor(descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  descriptor& operator=(descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~descriptor();

  /// Owns what `create` returns, and lets no fork come in between. If that is -1, the result is empty and `errno`
  /// is the one that `create` left. `create` must not block.
  template <class Create>
  static descriptor open(Create create) {
    const std::unique_lock<std::mutex> no_fork = hold_forks();
    return descriptor(create());
  }

  /// The same for a `create` that returns a range of them.
  template <class Create>
  static std::vector<descriptor> open_all(Create create) {
    std::vector<descriptor> owned;  // It outlives the lock, which closing takes too.
    const std::unique_lock<std::mutex> no_fork = hold_forks();
    const auto numbers = create();
    owned.reserve(numbers.size());
    for (const int number : numbers) owned.push_back(descriptor(number));
    return owned;
  }

  /// For a descriptor that was made elsewhere. A child that is forked before this call keeps its copy.
  static descriptor adopt(int number) {
    return open([number] { return number; });
  }

  int get() const noexcept { return number_; }
  explicit operator bool() const noexcept { return number_ >= 0; }

  /// Gives up ownership, and with it the protection from forks.
  int release() noexcept;

 private:
  explicit descriptor(int number);
  static std::unique_lock<std::mutex> hold_forks();

  int number_ = -1;
};

/// Repeats a system call that a signal interrupted.
template <class Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace rondo::detail
