// The sum of sparse tensors: every rank gathers all entries, and adds those that share an index.

#include "apps/torch/backend/backend.hpp"
#include "apps/torch/backend/lists.hpp"

#include <ATen/ATen.h>

namespace rondo_torch {

backend::handle backend::allreduce_sparse(tensors& data, const c10d::AllreduceOptions& opts) {
  const no_autograd unrecorded;
  const at::Tensor target = only(data);
  TORCH_CHECK_VALUE(opts.reduceOp.op_ == c10d::ReduceOp::SUM, "the only reduction of sparse tensors is SUM");
  const at::Tensor own = target.coalesce();
  const label name{c10d::OpType::_ALLREDUCE_SPARSE, "rondo:sparse_all_reduce", data};

  // This blocks, since a collective that started later would have no fixed place in the order.
  const at::Tensor entries = at::empty({size_}, at::kLong);
  call census;
  census.operations.all_gather(census.source(at::scalar_tensor(own._nnz(), at::kLong)), census.sink(entries));
  launch({name.type, "rondo:all_gather"}, {terms_of(opts).timeout, true}, std::move(census))->wait();
  const at::IntArrayRef each(entries.const_data_ptr<std::int64_t>(), size_);

  return submit(name, terms_of(opts), [&](call& next) {
    const auto gather_rows = [&](const at::Tensor& rows) {
      std::vector<std::int64_t> shape = rows.sizes().vec();
      shape.front() = c10::sum_integers(each);
      at::Tensor all = at::empty(shape, rows.options());
      const std::vector<std::size_t> counts = counts_of(all.split_with_sizes(each), size_, all.scalar_type());
      next.operations.all_gather_v(next.source(rows), next.source(all), counts);
      return all;
    };
    const at::Tensor indices = gather_rows(own._indices().t());
    const at::Tensor values = gather_rows(own._values());
    next.add_result(target);
    next.add_last_step([target, indices, values, callers = next.stream()] {
      // The peers' indices are checked, since their tensors may have another shape.
      at::_validate_sparse_coo_tensor_args(indices.t(), values, target.sizes());
      target.copy_(at::_sparse_coo_tensor_unsafe(indices.t(), values, target.sizes(), target.options()).coalesce());
      if (!callers) return;
      // Their new memory is the side stream's.
      for (const at::Tensor& part : {target._indices(), target._values()}) part.record_stream(*callers);
    });
  });
}

}  // namespace rondo_torch
