#pragma once

#include <rondo/buffer.hpp>

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <c10/core/Stream.h>

#include <torch/csrc/distributed/c10d/Types.hpp>

namespace rondo_torch {

/// Turns the tensors of one call into Rondo's buffers, and keeps them alive while it runs. A tensor that is contiguous
/// and of a type that Rondo knows is used where it lies; any other goes through a copy, as does a list of several.
///
/// On a GPU, every copy is allocated and filled on the stream that was current at the call. It is emptied on a side
/// stream, since by then that one may have unrelated work.
class staging {
 public:
  /// The elements of `tensors`, one after another, to be read. With `op`, they are to be reduced.
  rondo::buffer_view source(at::TensorList tensors, const c10d::ReduceOp* op = nullptr);
  /// The same, to be written. `finish` brings them to the tensors, which become results.
  rondo::buffer_view sink(at::TensorList tensors, const c10d::ReduceOp* op = nullptr);

  void add_result(const at::Tensor& tensor) { results_.push_back(tensor); }
  void add_last_step(std::function<void()> step) { last_steps_.push_back(std::move(step)); }
  bool has_last_steps() const noexcept { return !last_steps_.empty(); }
  /// Empty for host memory.
  const std::optional<c10::Stream>& stream() const noexcept { return stream_; }

  /// To be called once the operation has succeeded. The results that it returns are valid on every stream.
  std::vector<at::Tensor> finish();

 private:
  at::ScalarType admit(at::TensorList tensors, const c10d::ReduceOp* op);
  rondo::buffer_view hold(const at::Tensor& flat);

  std::optional<at::Device> device_;
  std::optional<c10::Stream> stream_;
  /// Not the tensors, which may be given other storage meanwhile.
  std::vector<c10::Storage> held_;
  std::vector<at::Tensor> results_;
  std::vector<std::function<void()>> last_steps_;
};

/// A stream of the highest priority from PyTorch's pool.
c10::Stream side_stream(at::Device device);

/// Hides the backend's own copies from autograd, which must not record them or count them as changes.
using no_autograd = at::AutoDispatchBelowADInplaceOrView;

}  // namespace rondo_torch
