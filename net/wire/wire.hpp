#pragma once

#include <rondo/error.hpp>

#include <bit>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rondo::detail {

// Users' elements travel as they lie in memory, so there is no point in converting anything else.
static_assert(std::endian::native == std::endian::little, "Rondo's wire format is little-endian");

/// A type that travels as its bytes: it has no padding, and every bit pattern is a value.
template <class T>
concept wire_plain = std::has_unique_object_representations_v<T> && !std::is_same_v<T, bool>;

// A message lists its fields once, for both directions:
//   static void fields(auto& self, auto& wire) { wire(self.rank, self.host); }

class wire_writer {
 public:
  template <class... T>
  void operator()(const T&... values) {
    (put(values), ...);
  }
  std::vector<std::byte> take() { return std::move(bytes_); }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (requires { T::fields(value, *this); }) {
      T::fields(value, *this);
    } else {
      static_assert(wire_plain<T>);
      append(&value, sizeof value);
    }
  }
  void put(bool value) { put(static_cast<std::uint8_t>(value)); }
  void put(const std::string& text) {
    put(static_cast<std::uint32_t>(text.size()));
    append(text.data(), text.size());
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<std::uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  void put(const culprit& blamed) { (*this)(blamed.rank, blamed.host); }
  void put(const failure& diagnosis) {
    (*this)(static_cast<errc>(diagnosis.code.value()), diagnosis.message, diagnosis.culprits, diagnosis.operation);
  }
  void append(const void* data, std::size_t size);

  std::vector<std::byte> bytes_;
};

/// Throws `protocol_error` for anything malformed, and allocates only for bytes that have arrived.
class wire_reader {
 public:
  explicit wire_reader(std::span<const std::byte> bytes) noexcept : rest_(bytes) {}

  template <class... T>
  void operator()(T&... values) {
    (get(values), ...);
  }
  void expect_end() const;

 private:
  template <class T>
  void get(T& value) {
    if constexpr (requires { T::fields(value, *this); }) {
      T::fields(value, *this);
    } else {
      static_assert(wire_plain<T>);
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
    }
  }
  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }
  template <class T>
  void get(std::vector<T>& items) {
    for (auto left = next<std::uint32_t>(); left > 0; --left) items.push_back(next<T>());
  }
  template <class T>
  void get(std::optional<T>& value) {
    if (next<bool>()) value = next<T>();
  }
  void get(culprit& blamed) { (*this)(blamed.rank, blamed.host); }
  void get(bool& value);
  void get(std::string& text);
  void get(failure& diagnosis);
  std::span<const std::byte> take(std::size_t size);

  std::span<const std::byte> rest_;
};

template <class Message>
std::vector<std::byte> encode(const Message& message) {
  wire_writer writer;
  writer(message);
  return writer.take();
}

template <class Message>
Message decode(std::span<const std::byte> bytes) {
  Message message{};
  wire_reader reader(bytes);
  reader(message);
  reader.expect_end();
  return message;
}

}  // namespace rondo::detail
