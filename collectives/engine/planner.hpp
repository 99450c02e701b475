#pragma once

#include "collectives/algorithms/cost_model.hpp"
#include "collectives/engine/operation.hpp"
#include "collectives/plan/schedule.hpp"
#include "net/link/message_limits.hpp"
#include "runtime/log/logger.hpp"

#include <unordered_map>

namespace rondo::detail {

/// The settings that shape plans. Joining checks that all ranks have the same.
struct plan_settings {
  rondo::algorithm algorithm = algorithm::automatic;
  bool reproducible = false;
  /// Tests make chunks tiny, so that small buffers take many rounds. What is in flight shrinks with them.
  std::size_t chunk_limit = max_message_size;
};

/// Chooses each operation's algorithm and compiles its plan, or finds that it has done so before.
class planner {
 public:
  planner(int rank, cluster job, plan_settings settings, logger log);

  /// Sets `work` and the signature's algorithm. Throws if the forced algorithm cannot do what is asked.
  void prepare(operation& op);

  /// Whether chunks grow with the buffer from now on. All ranks must change that between the same two collectives.
  void use_device_chunks(bool wanted) noexcept;
  bool uses_device_chunks() const noexcept { return uses_device_chunks_; }

  const message_limits& limits() const noexcept { return limits_; }

 private:
  enum class order : std::uint8_t { any, preferred, required };

  struct entry {
    problem shape;
    std::uint32_t element_size;
    order rank_order;
    algorithm method;
    std::shared_ptr<const schedule> work;
    bool has_device_chunks;

    bool serves(const operation& op, order wanted) const {
      return shape == op.shape && element_size == op.call.element_size && rank_order == wanted;
    }
  };

  void forget_plans() noexcept;
  order rank_order_for(const signature& call) const noexcept;
  algorithm choose(const operation& op, std::uint64_t bytes, order rank_order) const;
  const entry& find_or_compile(const operation& op, order rank_order);
  entry compile(const operation& op, order rank_order) const;

  int rank_;
  cluster job_;
  plan_settings settings_;
  logger log_;
  message_limits limits_;
  bool uses_device_chunks_ = false;
  std::unordered_map<std::uint64_t, entry> cache_;
  const entry* latest_ = nullptr;
  std::size_t cached_steps_ = 0;
  std::size_t heaviest_plan_ = 0;
};

}  // namespace rondo::detail
