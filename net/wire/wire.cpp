#include "net/wire/wire.hpp"

#include "runtime/errors/raise.hpp"

namespace rondo::detail {

void wire_writer::append(const void* data, std::size_t size) {
  const auto* first = static_cast<const std::byte*>(data);
  bytes_.insert(bytes_.end(), first, first + size);
}

void wire_reader::expect_end() const {
  if (!rest_.empty()) raise(errc::protocol_error, "a message has {} bytes too many", rest_.size());
}

void wire_reader::get(bool& value) {
  const auto byte = next<std::uint8_t>();
  if (byte > 1) raise(errc::protocol_error, "a message has {} where 0 or 1 belongs", byte);
  value = byte == 1;
}

void wire_reader::get(std::string& text) {
  const std::span<const std::byte> bytes = take(next<std::uint32_t>());
  text.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void wire_reader::get(failure& diagnosis) {
  diagnosis.code = next<errc>();
  if (!diagnosis.code) raise(errc::protocol_error, "a failure was reported without a cause");
  (*this)(diagnosis.message, diagnosis.culprits, diagnosis.operation);
}

std::span<const std::byte> wire_reader::take(std::size_t size) {
  if (size > rest_.size()) raise(errc::protocol_error, "a message ends {} bytes early", size - rest_.size());
  const std::span<const std::byte> taken = rest_.first(size);
  rest_ = rest_.subspan(size);
  return taken;
}

}  // namespace rondo::detail
