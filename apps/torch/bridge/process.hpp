#pragma once

#include <rondo/context.hpp>

#include "apps/torch/bridge/worker_pool.hpp"
#include "runtime/async/weak_list.hpp"
#include "runtime/os/per_process.hpp"
#include "runtime/os/process.hpp"

namespace rondo_torch {

class open_channel;

/// What all the channels of a process share. A forked child leaves its copy alone, and makes its own if it joins a job.
struct process : rondo::detail::home_process {
  static process& current() { return rondo::detail::per_process<process>(); }

  void refuse_child() const;

  rondo::context io;
  worker_pool workers;
  rondo::detail::weak_list<open_channel> channels;
  std::atomic<int> running_transfers = 0;
  std::once_flag interrupt_watch;
};

}  // namespace rondo_torch
