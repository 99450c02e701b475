#pragma once

#include <rondo/dtype.hpp>

#include <memory>
#include <optional>
#include <span>

namespace rondo {

namespace detail {
struct message_access;
}

/// Which messages a receive takes. What is left empty matches anything.
struct match {
  /// The sender's rank.
  std::optional<int> source = {};
  /// The send's `call_options::tag`.
  std::optional<std::uint64_t> tag = {};
};

/// What `async_recv_some` has received.
struct receipt {
  /// The sender's rank.
  int source = -1;
  /// The send's tag.
  std::uint64_t tag = 0;
  /// The elements at the start of the buffer that it has filled.
  std::size_t count = 0;
};

/// What `async_recv_message` has received. It owns its elements, and may outlive the communicator.
class message {
 public:
  /// -1 if it is empty, as after a failed receive.
  int source() const noexcept { return receipt_.source; }
  /// The send's tag.
  std::uint64_t tag() const noexcept { return receipt_.tag; }
  /// The elements' type.
  dtype type() const noexcept { return type_; }
  /// The number of elements.
  std::size_t count() const noexcept { return memory_ ? receipt_.count : 0; }

  /// The elements, which last as long as the message. Throws `mismatch` unless they were sent as `T`.
  template <element T>
  std::span<T> as() & {
    return {static_cast<T*>(data_as(dtype_of<T>, sizeof(T))), count()};
  }
  /// The same, to read.
  template <element T>
  std::span<const T> as() const& {
    return {static_cast<const T*>(data_as(dtype_of<T>, sizeof(T))), count()};
  }
  /// The elements as bytes, whatever their type.
  std::span<const std::byte> bytes() const& noexcept { return {memory_.get(), count() * element_size_}; }
  // Those of a temporary would dangle.
  template <element T>
  void as() const&& = delete;
  void bytes() const&& = delete;

 private:
  friend detail::message_access;

  struct deleter {
    void operator()(std::byte* memory) const noexcept;
  };

  void* data_as(dtype type, std::size_t element_size) const;

  receipt receipt_;
  dtype type_ = dtype::uint8;
  std::size_t element_size_ = 1;
  std::unique_ptr<std::byte, deleter> memory_;
};

struct detail::message_access {
  static receipt& receipt_of(message& target) noexcept { return target.receipt_; }
  /// Room for the receipt's count of such elements, or null if memory has run out.
  static std::byte* allocate(message& target, dtype type, std::size_t element_size) noexcept;
};

}  // namespace rondo
