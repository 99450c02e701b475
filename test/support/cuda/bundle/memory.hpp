#pragma once

#include "runtime/cuda/handles.hpp"

namespace rondo::detail {

using device_memory = std::unique_ptr<std::byte, cuda_deleter<cudaFree>>;
using pinned_memory = std::unique_ptr<std::byte, cuda_deleter<cudaFreeHost>>;

}  // namespace rondo::detail
