#include <rondo/detail/recycling_allocator.hpp>

#include <array>
#include <utility>

namespace rondo::detail {
namespace {

constexpr std::size_t size_step = 64;
constexpr std::size_t size_classes = 8;
#if defined(__SANITIZE_ADDRESS__)
constexpr int most_kept = 0;  // A block that is used again would hide a use after its free.
#else
constexpr int most_kept = 256;
#endif

struct free_block {
  free_block* next;
};

struct free_list {
  free_block* first = nullptr;
  int room = most_kept;
};

// It has no destructor, since futures may still be freed while the thread, or the process, is ending.
thread_local constinit std::array<free_list, size_classes> free_lists;

struct free_list_cleaner {
  ~free_list_cleaner() {
    for (free_list& list : free_lists) {
      while (list.first != nullptr) ::operator delete(std::exchange(list.first, list.first->next));
      list.room = 0;
    }
  }
};

std::size_t class_of(std::size_t bytes) { return (bytes - 1) / size_step; }

}  // namespace

void* allocate_recycled(std::size_t bytes) {
  if (class_of(bytes) >= size_classes) return ::operator new(bytes);
  free_list& list = free_lists[class_of(bytes)];
  if (list.first == nullptr) return ::operator new((class_of(bytes) + 1) * size_step);
  ++list.room;
  return std::exchange(list.first, list.first->next);
}

void recycle(void* block, std::size_t bytes) noexcept {
  if (class_of(bytes) >= size_classes || free_lists[class_of(bytes)].room == 0) return ::operator delete(block);
  [[maybe_unused]] thread_local const free_list_cleaner at_thread_exit;
  free_list& list = free_lists[class_of(bytes)];
  --list.room;
  list.first = new (block) free_block{list.first};
}

}  // namespace rondo::detail
