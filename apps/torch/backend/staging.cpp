#include "apps/torch/backend/staging.hpp"

#include "apps/torch/backend/elements.hpp"
#include "apps/torch/bridge/channel.hpp"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace rondo_torch {
namespace {

bool is_usable_in_place(at::TensorList tensors, at::ScalarType type) {
  const at::Tensor& first = tensors.front();
  return tensors.size() == 1 && first.scalar_type() == type && first.is_contiguous() && !first.is_conj() &&
         !first.is_neg();
}

at::Tensor room_for(at::TensorList tensors, at::ScalarType type) {
  std::int64_t count = 0;
  for (const at::Tensor& each : tensors) count += each.numel();
  return at::empty({count}, tensors.front().options().dtype(type));
}

template <class Visit>
void for_each_part(at::TensorList tensors, const at::Tensor& flat, Visit visit) {
  std::int64_t offset = 0;
  for (const at::Tensor& each : tensors) {
    visit(each, flat.narrow(0, offset, each.numel()).view(each.sizes()));
    offset += each.numel();
  }
}

void multiply(const at::Tensor& flat, const c10d::ReduceOp& op) {
  const auto* const by = dynamic_cast<const c10d::NCCLPreMulSumSupplement*>(op.supplement_.get());
  TORCH_CHECK_VALUE(by != nullptr, "the pre-multiplied sum has no factor");
  if (by->tensor_factor.defined()) {
    flat.mul_(by->tensor_factor.reshape({}).to(flat.device()));
  } else {
    flat.mul_(by->double_factor);
  }
}

}  // namespace

at::ScalarType staging::admit(at::TensorList tensors, const c10d::ReduceOp* op) {
  const at::Tensor& first = tensors.front();
  if (!device_) {
    TORCH_CHECK_VALUE(first.is_cpu() || first.is_cuda(), "Rondo takes CPU and CUDA tensors, not ", first.device());
    device_ = first.device();
    if (first.is_cuda()) stream_ = c10::impl::VirtualGuardImpl(at::kCUDA).getStream(*device_);
  }
  for (const at::Tensor& each : tensors) {
    TORCH_CHECK_VALUE(each.device() == *device_, "one call has tensors on ", *device_, " and on ", each.device());
    TORCH_CHECK_VALUE(
        each.layout() == at::kStrided && !each.is_nested() && !each.is_quantized(),
        "Rondo takes dense tensors that are neither nested nor quantized, and sparse COO ones in all_reduce");
    TORCH_CHECK_VALUE(each.scalar_type() == first.scalar_type(), "one list has ", first.scalar_type(), " and ",
                      each.scalar_type(), " tensors");
  }
  return op != nullptr ? widened(first.scalar_type()) : first.scalar_type();
}

rondo::buffer_view staging::hold(const at::Tensor& flat) {
  held_.push_back(flat.storage());
  const encoding element = encoding_of(flat.scalar_type());
  return {flat.data_ptr(), flat.numel() * element.count, element.type,
          stream_ ? cuda_stream(stream_->native_handle()) : rondo::device_stream()};
}

rondo::buffer_view staging::source(at::TensorList tensors, const c10d::ReduceOp* op) {
  const at::ScalarType type = admit(tensors, op);
  const bool multiplies = op != nullptr && op->op_ == c10d::ReduceOp::PREMUL_SUM;
  if (!multiplies && is_usable_in_place(tensors, type)) return hold(tensors.front());
  const at::Tensor flat = room_for(tensors, type);
  for_each_part(tensors, flat, [](const at::Tensor& each, const at::Tensor& part) { part.copy_(each); });
  if (multiplies) multiply(flat, *op);
  return hold(flat);
}

rondo::buffer_view staging::sink(at::TensorList tensors, const c10d::ReduceOp* op) {
  const at::ScalarType type = admit(tensors, op);
  results_.insert(results_.end(), tensors.begin(), tensors.end());
  if (is_usable_in_place(tensors, type)) return hold(tensors.front());
  for (const at::Tensor& each : tensors) at::assert_no_internal_overlap(each);
  const at::Tensor flat = room_for(tensors, type);
  add_last_step([flat, targets = tensors.vec()] {
    for_each_part(targets, flat, [](const at::Tensor& each, const at::Tensor& part) { each.copy_(part); });
  });
  return hold(flat);
}

std::vector<at::Tensor> staging::finish() {
  if (has_last_steps()) {
    const no_autograd unrecorded;
    const std::optional<c10::Stream> side = stream_ ? std::optional(side_stream(*device_)) : std::nullopt;
    const c10::OptionalStreamGuard on_stream(side);
    std::exception_ptr thrown;
    try {
      for (const auto& step : last_steps_) step();
    } catch (const std::exception&) {
      thrown = std::current_exception();
    }
    // Also after a failure, since the copies are freed next.
    if (side) side->synchronize();
    if (thrown) std::rethrow_exception(thrown);
  }
  return std::move(results_);
}

c10::Stream side_stream(at::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device, true);
}

}  // namespace rondo_torch
