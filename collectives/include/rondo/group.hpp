#pragma once

#include <rondo/detail/request.hpp>

namespace rondo {

/// Operations for `communicator::async_group` to start as one. Their sends and receives cannot deadlock, in whatever
/// order they were added, and small all-reduces travel together. All ranks must group their collectives alike, and no
/// operation may use a buffer that another one writes.
class group {
  using verb = detail::verb;
  using counts = std::vector<std::size_t>;

 public:
  /// @name Operations
  /// @{

  /// Adds the communicator's operation of the same name. Its buffers must stay valid until the group has completed.
  group& all_reduce(const_buffer_view input, buffer_view output, reduction op, std::uint64_t tag = 0) {
    return add({verb::all_reduce, input, output, 0, std::move(op)}, tag);
  }
  group& all_reduce(buffer_view data, reduction op, std::uint64_t tag = 0) {
    return all_reduce(data, data, std::move(op), tag);
  }
  group& broadcast(const_buffer_view input, buffer_view output, int root, std::uint64_t tag = 0) {
    return add({verb::broadcast, input, output, root}, tag);
  }
  group& broadcast(buffer_view data, int root, std::uint64_t tag = 0) { return broadcast(data, data, root, tag); }
  group& reduce(const_buffer_view input, buffer_view output, reduction op, int root, std::uint64_t tag = 0) {
    return add({verb::reduce, input, output, root, std::move(op)}, tag);
  }
  group& reduce(buffer_view data, reduction op, int root, std::uint64_t tag = 0) {
    return reduce(data, data, std::move(op), root, tag);
  }
  group& reduce_scatter(const_buffer_view input, buffer_view output, reduction op, std::uint64_t tag = 0) {
    return add({verb::reduce_scatter, input, output, 0, std::move(op)}, tag);
  }
  group& all_gather(const_buffer_view input, buffer_view output, std::uint64_t tag = 0) {
    return add({verb::all_gather, input, output}, tag);
  }
  group& gather(const_buffer_view input, buffer_view output, int root, std::uint64_t tag = 0) {
    return add({verb::gather, input, output, root}, tag);
  }
  group& scatter(const_buffer_view input, buffer_view output, int root, std::uint64_t tag = 0) {
    return add({verb::scatter, input, output, root}, tag);
  }
  group& all_to_all(const_buffer_view input, buffer_view output, std::uint64_t tag = 0) {
    return add({verb::all_to_all, input, output}, tag);
  }
  group& scan(const_buffer_view input, buffer_view output, reduction op, std::uint64_t tag = 0) {
    return add({verb::scan, input, output, 0, std::move(op)}, tag);
  }
  group& scan(buffer_view data, reduction op, std::uint64_t tag = 0) { return scan(data, data, std::move(op), tag); }
  group& exclusive_scan(const_buffer_view input, buffer_view output, reduction op, std::uint64_t tag = 0) {
    return add({verb::exclusive_scan, input, output, 0, std::move(op)}, tag);
  }
  group& exclusive_scan(buffer_view data, reduction op, std::uint64_t tag = 0) {
    return exclusive_scan(data, data, std::move(op), tag);
  }
  group& reduce_scatter_v(const_buffer_view input, buffer_view output, counts each, reduction op,
                          std::uint64_t tag = 0) {
    return add({verb::reduce_scatter_v, input, output, std::move(op), std::move(each)}, tag);
  }
  group& all_gather_v(const_buffer_view input, buffer_view output, counts each, std::uint64_t tag = 0) {
    return add({verb::all_gather_v, input, output, sum, std::move(each)}, tag);
  }
  group& gather_v(const_buffer_view input, buffer_view output, counts each, int root, std::uint64_t tag = 0) {
    return add({verb::gather_v, input, output, std::move(each), root}, tag);
  }
  group& scatter_v(const_buffer_view input, buffer_view output, counts each, int root, std::uint64_t tag = 0) {
    return add({verb::scatter_v, input, output, std::move(each), root}, tag);
  }
  group& all_to_all_v(const_buffer_view input, counts to_each, buffer_view output, counts from_each,
                      std::uint64_t tag = 0) {
    return add({verb::all_to_all_v, input, output, sum, std::move(to_each), std::move(from_each)}, tag);
  }
  group& send(const_buffer_view data, int peer, std::uint64_t tag = 0) {
    return add({verb::send, data, {}, peer}, tag);
  }
  group& recv(buffer_view data, int peer, std::uint64_t tag = 0) { return add({verb::recv, {}, data, peer}, tag); }
  /// @}

  /// The number of operations.
  std::size_t size() const noexcept { return requests_.size(); }
  /// Whether it has none.
  bool empty() const noexcept { return requests_.empty(); }

 private:
  friend communicator;

  group& add(detail::request call, std::uint64_t tag) {
    call.options.tag = tag;
    requests_.push_back(std::move(call));
    return *this;
  }

  std::vector<detail::request> requests_;
};

}  // namespace rondo
