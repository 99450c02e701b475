#pragma once

namespace rondo::nccl {

/// The version of NCCL whose functions the library has, whichever nccl.h it is built with.
inline constexpr int major_version = 2;
inline constexpr int minor_version = 32;
inline constexpr int patch_version = 7;

}  // namespace rondo::nccl
