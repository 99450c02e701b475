// The operations that reduce.

#include "apps/torch/backend/backend.hpp"
#include "apps/torch/backend/lists.hpp"

namespace rondo_torch {

using c10d::OpType;

backend::handle backend::allreduce(tensors& data, const c10d::AllreduceOptions& opts) {
  if (only(data).is_sparse()) return allreduce_sparse(data, opts);
  return allreduce_coalesced(data, {opts});
}

backend::handle backend::allreduce_coalesced(tensors& data, const c10d::AllreduceCoalescedOptions& opts) {
  return submit({OpType::ALLREDUCE, "rondo:all_reduce", data}, terms_of(opts), [&](call& next) {
    for (const at::Tensor& each : data) {
      const rondo::reduction op = reduction_of(opts.reduceOp, each.scalar_type());
      next.operations.all_reduce(next.source(each, &opts.reduceOp), next.sink(each, &opts.reduceOp), op);
    }
  });
}

backend::handle backend::reduce(tensors& data, const c10d::ReduceOptions& opts) {
  return submit({OpType::REDUCE, "rondo:reduce", data}, terms_of(opts), [&](call& next) {
    const at::Tensor& own = only(data);
    const rondo::reduction op = reduction_of(opts.reduceOp, own.scalar_type());
    const int root = root_of(opts.rootRank);
    if (root != rank_) next.add_result(own);
    next.operations.reduce(next.source(own, &opts.reduceOp),
                           root == rank_ ? next.sink(own, &opts.reduceOp) : rondo::buffer_view(), op, root);
  });
}

backend::handle backend::reduce_scatter(tensors& outputs, tensor_lists& inputs,
                                        const c10d::ReduceScatterOptions& opts) {
  return submit({OpType::REDUCE_SCATTER, "rondo:reduce_scatter", only(inputs)}, terms_of(opts), [&](call& next) {
    const at::Tensor& output = only(outputs);
    const rondo::reduction op = reduction_of(opts.reduceOp, output.scalar_type());
    const std::vector<std::size_t> counts = counts_of(only(inputs), size_, widened(output.scalar_type()));
    check_types(output, only(inputs).front());
    const rondo::buffer_view from = next.source(only(inputs), &opts.reduceOp);
    const rondo::buffer_view to = next.sink(output, &opts.reduceOp);
    if (are_even(counts)) {
      next.operations.reduce_scatter(from, to, op);
    } else {
      next.operations.reduce_scatter_v(from, to, counts, op);
    }
  });
}

backend::handle backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                              const c10d::ReduceScatterOptions& opts) {
  tensors outputs{output};
  tensors inputs{input};
  return reduce_scatter_tensor_coalesced(outputs, inputs, opts);
}

backend::handle backend::reduce_scatter_tensor_coalesced(tensors& outputs, tensors& inputs,
                                                         const c10d::ReduceScatterOptions& opts) {
  return submit({OpType::_REDUCE_SCATTER_BASE, "rondo:reduce_scatter", inputs}, terms_of(opts), [&](call& next) {
    check_pairs(outputs, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      check_types(outputs[i], inputs[i]);
      const rondo::reduction op = reduction_of(opts.reduceOp, inputs[i].scalar_type());
      next.operations.reduce_scatter(next.source(inputs[i], &opts.reduceOp), next.sink(outputs[i], &opts.reduceOp), op);
    }
  });
}

}  // namespace rondo_torch
