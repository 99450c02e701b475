#include "collectives/engine/signature.hpp"

#include <fmt/core.h>

namespace rondo::detail {
namespace {

std::string describe_arguments(const signature& call) {
  const std::string type = call.type == dtype::opaque ? fmt::format("{}-byte elements", call.element_size)
                                                      : std::string(to_string(call.type));
  std::string text = fmt::format("{} x {}", call.count, type);
  if (call.form == call_form::uneven && call.kind != collective::all_to_all) {
    text = fmt::format("{}, counts with digest {:016x}", type, call.count);
  } else if (call.form == call_form::uneven) {
    text = call.count == 0 ? type + ", uneven counts" : text + " between the two";
  }
  if (reduces(call.kind)) text += fmt::format(", {}", to_string(call.reduction));
  if (has_root(call.kind)) text += fmt::format(", root {}", call.root);
  return fmt::format("{}, {}", text, to_string(call.algorithm));
}

}  // namespace

std::string describe(const signature& call, std::optional<std::uint64_t> key) {
  const std::string which = key ? fmt::format("with key {}", *key) : fmt::format("#{}", call.number);
  if (call.form == call_form::barrier || call.form == call_form::split) {
    return fmt::format("{} {}{}", call.form == call_form::split ? "split" : "barrier", which,
                       call.tag == 0 ? "" : fmt::format(" (tag {})", call.tag));
  }
  std::string text = describe_arguments(call);
  if (call.form == call_form::fused) {
    text += fmt::format(", a group with digest {:016x}", call.tag);
  } else if (call.tag != 0) {
    text += fmt::format(", tag {}", call.tag);
  }
  return fmt::format("{} {} ({})", to_string(call.kind), which, text);
}

}  // namespace rondo::detail
