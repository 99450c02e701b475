#pragma once

#include <rondo/dtype.hpp>

#include <memory>
#include <ranges>
#include <span>
#include <utility>

namespace rondo {

/// Elements that lie one after another in memory that someone else owns: a named container or a span, but not a
/// temporary container, which would be gone before the operation is.
template <class Range>
concept element_range = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                        std::ranges::borrowed_range<Range> && element<std::ranges::range_value_t<Range>>;

namespace detail {
class accelerator_driver;
struct stream_access;
struct needs_enable_element {};
}  // namespace detail

/// The stream on which device memory is being worked on, or none for host memory. `cuda::stream` makes one.
class device_stream {
 public:
  device_stream() = default;

  /// False for host memory.
  explicit operator bool() const noexcept { return driver_ != nullptr; }
  /// The `cudaStream_t`.
  void* native_handle() const noexcept { return handle_; }
  friend bool operator==(const device_stream&, const device_stream&) = default;

 private:
  friend detail::stream_access;

  device_stream(const detail::accelerator_driver& driver, void* handle) noexcept : driver_(&driver), handle_(handle) {}

  const detail::accelerator_driver* driver_ = nullptr;
  void* handle_ = nullptr;
};

struct detail::stream_access {
  static device_stream make(const accelerator_driver& driver, void* handle) noexcept { return {driver, handle}; }
  static const accelerator_driver& driver(const device_stream& stream) noexcept { return *stream.driver_; }
};

/// A buffer whose element type is known at run time. Every `element_range` converts to one. It needs no alignment.
/// With a stream it is device memory, which an operation leaves alone until the work now on that stream is done.
template <class Void>
class basic_buffer_view {
 public:
  basic_buffer_view() = default;
  /// `count` elements of `type` at `data`.
  basic_buffer_view(Void* data, std::uint64_t count, dtype type, device_stream stream = {}) noexcept
      : data_(data), count_(count), element_size_(size_of(type)), type_(type), stream_(stream) {}

  /// All the elements of a range.
  template <element_range Range>
    requires std::convertible_to<decltype(std::ranges::data(std::declval<Range&>())), Void*>
  basic_buffer_view(Range&& elements, device_stream stream = {}) noexcept  // NOLINT(*-explicit-constructor, *-forward*)
      : data_(std::ranges::data(elements)),
        count_(std::ranges::size(elements)),
        element_size_(sizeof(std::ranges::range_value_t<Range>)),
        type_(dtype_of<std::ranges::range_value_t<Range>>),
        stream_(stream) {}

  /// Deleted rather than absent, so that the compiler's error says what the element type lacks.
  template <std::ranges::contiguous_range Range>
    requires(!element<std::ranges::range_value_t<Range>>)
  basic_buffer_view(Range&&, device_stream = {}, detail::needs_enable_element = {}) = delete;

  /// A writable view converts to a read-only one.
  template <std::same_as<void> Writable>
    requires std::is_const_v<Void>
  basic_buffer_view(const basic_buffer_view<Writable>& other) noexcept  // NOLINT(*-explicit-constructor)
      : data_(other.data()),
        count_(other.count()),
        element_size_(other.element_size()),
        type_(other.type()),
        stream_(other.stream()) {}

  /// The first element.
  Void* data() const noexcept { return data_; }
  /// The number of elements.
  std::uint64_t count() const noexcept { return count_; }
  /// In bytes.
  std::size_t element_size() const noexcept { return element_size_; }
  /// The elements' type.
  dtype type() const noexcept { return type_; }
  /// Empty for host memory.
  const device_stream& stream() const noexcept { return stream_; }

 private:
  Void* data_ = nullptr;
  std::uint64_t count_ = 0;
  std::size_t element_size_ = 1;
  dtype type_ = dtype::uint8;
  device_stream stream_;
};

/// A buffer that an operation writes.
using buffer_view = basic_buffer_view<void>;
/// A buffer that an operation only reads.
using const_buffer_view = basic_buffer_view<const void>;

class communicator;

/// Zeroed memory from `communicator::allocate`, which ranks on the same host read where it lies. They never write it.
/// It may outlive the communicator. A forked child does not inherit it.
template <class T>
class shared_buffer {
  // As a constraint, this would hide the reason from clang's error for `allocate`.
  static_assert(element<T>, "T must be a built-in element type, or trivially copyable and named by enable_element");

 public:
  shared_buffer() = default;
  /// Leaves `other` empty. The elements stay where they are.
  shared_buffer(shared_buffer&& other) noexcept
      : memory_(std::move(other.memory_)), size_(std::exchange(other.size_, 0)) {}
  /// Frees this one's elements first.
  shared_buffer& operator=(shared_buffer&& other) noexcept {
    memory_ = std::move(other.memory_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }
  ~shared_buffer() = default;

  /// @name Access
  /// @{

  /// As for `std::vector`.
  T* data() noexcept { return static_cast<T*>(memory_.get()); }
  const T* data() const noexcept { return static_cast<const T*>(memory_.get()); }
  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  T* begin() noexcept { return data(); }
  const T* begin() const noexcept { return data(); }
  T* end() noexcept { return data() + size_; }
  const T* end() const noexcept { return data() + size_; }
  T& operator[](std::size_t index) noexcept { return data()[index]; }
  const T& operator[](std::size_t index) const noexcept { return data()[index]; }
  /// @}

 private:
  friend communicator;
  shared_buffer(std::shared_ptr<void> memory, std::size_t size) noexcept : memory_(std::move(memory)), size_(size) {}

  std::shared_ptr<void> memory_;
  std::size_t size_ = 0;
};

}  // namespace rondo
