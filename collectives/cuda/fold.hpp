#pragma once

#include "collectives/reduce/kernels.hpp"

#include <cuda_runtime_api.h>

namespace rondo::detail {

/// Puts `job` on `stream`, for the current device. Its memory is the device's, or pinned; its list of operands need not
/// outlive the call. The bits are those of `find_kernel(type, kind)`, which must exist. It takes up to 2,048 operands.
cudaError_t launch_fold(dtype type, reduction_kind kind, const fold& job, cudaStream_t stream);

/// Loads every kernel on the current device. Else CUDA does so at each one's first launch, which then may block.
cudaError_t load_folds();

}  // namespace rondo::detail
