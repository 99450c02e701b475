// The operations that move elements unchanged.

#include "apps/torch/backend/backend.hpp"
#include "apps/torch/backend/lists.hpp"

namespace rondo_torch {
namespace {

void check_even_blocks(at::TensorList blocks, int ranks, const at::Tensor& one) {
  TORCH_CHECK_VALUE(are_even(counts_of(blocks, ranks, one.scalar_type())), "the list's tensors differ in size");
  check_types(blocks.front(), one);
}

/// No `rows` means as many for each rank.
std::vector<std::size_t> counts_of_rows(const at::Tensor& whole, std::vector<std::int64_t> rows, int ranks) {
  TORCH_CHECK_VALUE(whole.dim() > 0, "all_to_all_single cannot split a scalar");
  if (rows.empty()) {
    TORCH_CHECK_VALUE(whole.size(0) % ranks == 0, whole.size(0), " rows do not divide among ", ranks, " ranks");
    rows.assign(ranks, whole.size(0) / ranks);
  }
  TORCH_CHECK_VALUE(
      std::cmp_equal(rows.size(), ranks) && std::ranges::min(rows) >= 0 && c10::sum_integers(rows) == whole.size(0),
      "the split sizes ", at::IntArrayRef(rows), " do not divide ", whole.size(0), " rows among ", ranks, " ranks");
  const std::size_t row = c10::multiply_integers(whole.sizes().slice(1)) * encoding_of(whole.scalar_type()).count;
  std::vector<std::size_t> counts(rows.size());
  std::ranges::transform(rows, counts.begin(), [row](std::int64_t each) { return each * row; });
  return counts;
}

}  // namespace

using c10d::OpType;

backend::handle backend::broadcast(tensors& data, const c10d::BroadcastOptions& opts) {
  return submit({OpType::BROADCAST, "rondo:broadcast", data}, terms_of(opts), [&](call& next) {
    const int root = root_of(opts.rootRank);
    if (root == rank_) next.add_result(only(data));
    next.operations.broadcast(root == rank_ ? next.source(only(data)) : next.sink(only(data)), root);
  });
}

void backend::add_all_gather(call& next, at::TensorList outputs, const at::Tensor& input) const {
  const std::vector<std::size_t> counts = counts_of(outputs, size_, input.scalar_type());
  check_types(outputs.front(), input);
  if (are_even(counts)) {
    next.operations.all_gather(next.source(input), next.sink(outputs));
  } else {
    next.operations.all_gather_v(next.source(input), next.sink(outputs), counts);
  }
}

backend::handle backend::allgather(tensor_lists& outputs, tensors& inputs, const c10d::AllgatherOptions& opts) {
  return submit({OpType::ALLGATHER, "rondo:all_gather", inputs}, terms_of(opts),
                [&](call& next) { add_all_gather(next, only(outputs), only(inputs)); });
}

backend::handle backend::allgather_coalesced(tensor_lists& outputs, tensors& inputs,
                                             const c10d::AllgatherOptions& opts) {
  return submit({OpType::ALLGATHER_COALESCED, "rondo:all_gather", inputs}, terms_of(opts), [&](call& next) {
    for (const tensors& from_rank : outputs) check_pairs(from_rank, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      tensors column;
      for (const tensors& from_rank : outputs) column.push_back(from_rank[i]);
      add_all_gather(next, column, inputs[i]);
    }
  });
}

backend::handle backend::_allgather_base(at::Tensor& output, at::Tensor& input, const c10d::AllgatherOptions& opts) {
  tensors outputs{output};
  tensors inputs{input};
  return allgather_into_tensor_coalesced(outputs, inputs, opts);
}

backend::handle backend::allgather_into_tensor_coalesced(tensors& outputs, tensors& inputs,
                                                         const c10d::AllgatherOptions& opts) {
  return submit({OpType::_ALLGATHER_BASE, "rondo:all_gather", inputs}, terms_of(opts), [&](call& next) {
    check_pairs(outputs, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      check_types(outputs[i], inputs[i]);
      next.operations.all_gather(next.source(inputs[i]), next.sink(outputs[i]));
    }
  });
}

backend::handle backend::gather(tensor_lists& outputs, tensors& inputs, const c10d::GatherOptions& opts) {
  return submit({OpType::GATHER, "rondo:gather", inputs}, terms_of(opts), [&](call& next) {
    const int root = root_of(opts.rootRank);
    if (root == rank_) check_even_blocks(only(outputs), size_, only(inputs));
    next.operations.gather(next.source(only(inputs)), root == rank_ ? next.sink(only(outputs)) : rondo::buffer_view(),
                           root);
  });
}

backend::handle backend::gather_single(at::Tensor& output, at::Tensor& input, const c10d::GatherOptions& opts) {
  return submit({OpType::GATHER, "rondo:gather", input}, terms_of(opts), [&](call& next) {
    const int root = root_of(opts.rootRank);
    if (root == rank_) check_types(output, input);
    next.operations.gather(next.source(input), root == rank_ ? next.sink(output) : rondo::buffer_view(), root);
  });
}

backend::handle backend::scatter(tensors& outputs, tensor_lists& inputs, const c10d::ScatterOptions& opts) {
  const int root = root_of(opts.rootRank);
  const at::TensorList blocks = root == rank_ ? at::TensorList(only(inputs)) : at::TensorList();
  return submit({OpType::SCATTER, "rondo:scatter", blocks}, terms_of(opts), [&](call& next) {
    if (root == rank_) check_even_blocks(blocks, size_, only(outputs));
    next.operations.scatter(root == rank_ ? next.source(blocks) : rondo::buffer_view(), next.sink(only(outputs)), root);
  });
}

// Both all-to-alls always take the uneven form, since a rank cannot tell whether the others' blocks are even.
backend::handle backend::alltoall(tensors& outputs, tensors& inputs, const c10d::AllToAllOptions& opts) {
  return submit({OpType::ALLTOALL, "rondo:all_to_all", inputs}, terms_of(opts), [&](call& next) {
    TORCH_CHECK_VALUE(!inputs.empty(), "the list has 0 tensors for ", size_, " ranks");
    const std::vector<std::size_t> to_each = counts_of(inputs, size_, inputs.front().scalar_type());
    const std::vector<std::size_t> from_each = counts_of(outputs, size_, inputs.front().scalar_type());
    check_types(outputs.front(), inputs.front());
    const bool is_in_place = size_ == 1 && inputs.front().is_alias_of(outputs.front());
    next.operations.all_to_all_v(is_in_place ? next.source(inputs.front().clone()) : next.source(inputs), to_each,
                                 next.sink(outputs), from_each);
  });
}

backend::handle backend::alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<std::int64_t>& output_rows,
                                       std::vector<std::int64_t>& input_rows, const c10d::AllToAllOptions& opts) {
  return submit({OpType::ALLTOALL_BASE, "rondo:all_to_all", input}, terms_of(opts), [&](call& next) {
    const std::vector<std::size_t> to_each = counts_of_rows(input, input_rows, size_);
    const std::vector<std::size_t> from_each = counts_of_rows(output, output_rows, size_);
    check_types(output, input);
    next.operations.all_to_all_v(next.source(input.is_alias_of(output) ? input.clone() : input), to_each,
                                 next.sink(output), from_each);
  });
}

backend::handle backend::send(tensors& data, int peer, int tag) {
  return submit({OpType::SEND, "rondo:send", data}, {}, [&](call& next) {
    next.add_result(only(data));
    next.operations.send(next.source(only(data)), peer, tag);
  });
}

backend::handle backend::recv(tensors& data, int peer, int tag) {
  return submit({OpType::RECV, "rondo:recv", data}, {.is_receive = true}, [&](call& next) {
    next.sender = std::make_shared<arrival>(arrival{peer});
    next.operations.recv(next.sink(only(data)), peer, tag);
  });
}

backend::handle backend::recvAnysource(tensors& data, int tag) {
  TORCH_CHECK_VALUE(coalescing_thread_ != std::this_thread::get_id(), "a receive in a batch must name its source");
  const no_autograd unrecorded;
  const auto found = std::make_shared<arrival>();
  call next;
  next.sender = found;
  const std::size_t count = only(data).numel() * encoding_of(only(data).scalar_type()).count;
  next.add_last_step([found, count] {
    TORCH_CHECK_WITH(DistBackendError, found->count == count, "rank ", found->source, " sent ", found->count,
                     " elements to a receive of ", count);
  });
  const rondo::buffer_view into = next.sink(only(data));
  return launch(
      {OpType::RECVANYSOURCE, "rondo:recvAnySource", data}, {}, std::move(next),
      [&](channel& link, continuation then) { return link.start_receive_from_any(into, tag, found, std::move(then)); });
}

}  // namespace rondo_torch
