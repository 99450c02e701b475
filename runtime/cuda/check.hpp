#pragma once

#include <rondo/error.hpp>

#include <cuda_runtime_api.h>

#include <string_view>

namespace rondo::detail {

/// A `device_failed` that names `what` and the status.
failure cuda_failure(cudaError_t status, std::string_view what);

/// Throws that, unless `status` is a success.
void check_cuda(cudaError_t status, std::string_view what);

/// 0 if there is no GPU or no driver. Throws if the driver is too old or broken, since there may well be a GPU then.
int count_devices();

}  // namespace rondo::detail
