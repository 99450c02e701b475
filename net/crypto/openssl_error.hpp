#pragma once

#include <string_view>

namespace rondo::detail {

/// Throws the reason that OpenSSL gives for not having done `action`.
[[noreturn]] void raise_openssl(std::string_view action);

}  // namespace rondo::detail
