#pragma once

#include <rondo/options.hpp>

#include <string>
#include <vector>

namespace rondo {

/// One port of an InfiniBand or RoCE adapter, as a rank would find it.
struct rdma_port {
  /// Such as `mlx5_0`.
  std::string adapter;
  /// From 1, or 0 if the adapter cannot be opened.
  int number = 0;
  /// Whether links may use it.
  bool usable = false;
  /// For people: how links on it would be addressed, or why there can be none.
  std::string description;
};

/// Throws `error`, saying why, if libibverbs is missing or finds no adapter, or if `settings.ib_disable` is set.
std::vector<rdma_port> list_rdma_ports(const options& settings = {});

}  // namespace rondo
