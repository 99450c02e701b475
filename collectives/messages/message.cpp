#include <rondo/message.hpp>

#include "runtime/errors/raise.hpp"

#include <boost/align/aligned_alloc.hpp>

#include <algorithm>

namespace rondo {

void message::deleter::operator()(std::byte* memory) const noexcept { boost::alignment::aligned_free(memory); }

void* message::data_as(dtype type, std::size_t element_size) const {
  if (memory_ && (type != type_ || element_size != element_size_)) {
    detail::raise(errc::mismatch, "the message from rank {} with tag {} holds {} of {} bytes each, not {} of {}",
                  source(), tag(), to_string(type_), element_size_, to_string(type), element_size);
  }
  return memory_.get();
}

std::byte* detail::message_access::allocate(message& target, dtype type, std::size_t element_size) noexcept {
  // A type's alignment divides its size.
  const std::size_t alignment = element_size & ~(element_size - 1);
  const std::size_t bytes = std::max<std::size_t>(target.receipt_.count * element_size, 1);
  target.type_ = type;
  target.element_size_ = element_size;
  target.memory_.reset(static_cast<std::byte*>(boost::alignment::aligned_alloc(alignment, bytes)));
  return target.memory_.get();
}

}  // namespace rondo
