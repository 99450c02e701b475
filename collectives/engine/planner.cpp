#include "collectives/engine/planner.hpp"

#include "collectives/engine/device_chunks.hpp"
#include "runtime/errors/raise.hpp"

#include <numeric>

namespace rondo::detail {
namespace {

constexpr std::size_t most_cached_steps = 16384;

std::size_t weight_of(const schedule& work, const problem& shape) {
  return work.plan.steps.size() + shape.counts.size() + 1;
}

// The size that the choice goes by. It must be the same on all ranks, and those of an uneven all-to-all have nothing
// in common.
std::uint64_t typical_bytes(const operation& op) {
  const std::vector<std::uint64_t>& counts = op.shape.counts;
  if (counts.empty()) return op.bytes();
  if (op.shape.kind == collective::all_to_all) return 0;
  return std::reduce(counts.begin(), counts.end()) / counts.size() * op.call.element_size;
}

pacing limited(pacing pace, std::uint64_t chunk_limit) {
  if (pace.chunk <= chunk_limit) return pace;
  return {chunk_limit, std::min(pace.local_chunk, chunk_limit), pace.in_flight * chunk_limit / pace.chunk,
          pace.in_flight_within_site * chunk_limit / pace.chunk};
}

message_limits limits_of(int rank, const cluster& job, std::uint64_t chunk_limit) {
  const pacing pace = limited(pacing_of(job), chunk_limit);
  message_limits limits{pace.local_chunk, pace.chunk, pace.in_flight, std::vector<bool>(job.layout.size())};
  for (const int mate : job.layout.host_of(rank)) limits.is_local[mate] = true;
  return limits;
}

pacing in_elements(const pacing& bytes, std::uint64_t element_size) {
  return {std::max(bytes.chunk / element_size, 1UL), std::max(bytes.local_chunk / element_size, 1UL),
          bytes.in_flight / element_size, bytes.in_flight_within_site / element_size};
}

}  // namespace

planner::planner(int rank, cluster job, plan_settings settings, logger log)
    : rank_(rank),
      job_(std::move(job)),
      settings_(settings),
      log_(std::move(log)),
      limits_(limits_of(rank, job_, settings.chunk_limit)) {}

void planner::prepare(operation& op) {
  const order rank_order = rank_order_for(op.call);
  if (latest_ == nullptr || !latest_->serves(op, rank_order)) latest_ = &find_or_compile(op, rank_order);
  op.work = latest_->work;
  op.has_device_chunks = latest_->has_device_chunks;
  op.call.algorithm = latest_->method;
}

void planner::use_device_chunks(bool wanted) noexcept {
  uses_device_chunks_ = wanted;
  forget_plans();
}

void planner::forget_plans() noexcept {
  latest_ = nullptr;
  cache_.clear();
  cached_steps_ = heaviest_plan_ = 0;
}

const planner::entry& planner::find_or_compile(const operation& op, order rank_order) {
  const problem& shape = op.shape;
  std::uint64_t key = digest(op.call.count, (std::uint64_t{op.call.element_size} << 32U) | op.call.root);
  key = digest(key,
               (static_cast<unsigned>(shape.kind) << 8U) | (static_cast<unsigned>(rank_order) << 1U) | shape.in_place);
  for (const std::uint64_t count : shape.output_counts) key = digest(key, count);
  if (const auto found = cache_.find(key); found != cache_.end() && found->second.serves(op, rank_order))
    return found->second;

  entry fresh = compile(op, rank_order);
  // On a long path a single plan can be larger than the usual limit.
  if (cached_steps_ > std::max(most_cached_steps, 8 * heaviest_plan_)) forget_plans();
  heaviest_plan_ = std::max(heaviest_plan_, weight_of(*fresh.work, shape));
  cached_steps_ += weight_of(*fresh.work, shape);
  return cache_.insert_or_assign(key, std::move(fresh)).first->second;
}

planner::order planner::rank_order_for(const signature& call) const noexcept {
  if (!reduces(call.kind)) return order::any;
  if (call.reduction == reduction_kind::user_defined) return order::required;
  // The others are exact, in any order.
  const bool rounds = call.reduction == sum || call.reduction == prod || call.reduction == avg;
  if (!rounds || !is_floating_point(call.type)) return order::any;
  // In one reduction, narrow types accumulate in `float`, and round only once. `preferred` asks for that.
  const bool is_narrow = call.element_size < sizeof(float);
  if (settings_.reproducible) return is_narrow && is_scan(call.kind) ? order::preferred : order::required;
  return is_narrow && job_.layout.hosts().size() == 1 ? order::preferred : order::any;
}

algorithm planner::choose(const operation& op, std::uint64_t bytes, order rank_order) const {
  // Only the two ends of a block know its size, so no other rank can pass it on.
  if (!op.shape.output_counts.empty()) return algorithm::one_shot;
  const algorithm forced = settings_.algorithm;
  if (!implements(forced, op.shape.kind)) {
    // A scan's chain keeps rank order too, but would round at each rank.
    if (rank_order == order::preferred && is_scan(op.shape.kind)) return algorithm::one_shot;
    return cheapest(op.shape.kind, bytes, rank_order != order::any, job_);
  }
  if (rank_order == order::required && !keeps_rank_order(forced, op.shape.kind)) {
    raise(errc::invalid_argument, "a user-defined reduction folds in rank order, which RONDO_ALGORITHM={} cannot do",
          to_string(forced));
  }
  return forced;
}

planner::entry planner::compile(const operation& op, order rank_order) const {
  const std::uint64_t bytes = typical_bytes(op);
  const algorithm method = choose(op, bytes, rank_order);
  pacing pace = limited(pacing_of(method, op.shape.kind, bytes, job_), settings_.chunk_limit);
  const std::size_t usual = pace.chunk;
  if (uses_device_chunks_) {
    const bool is_size_unknown = !op.shape.output_counts.empty();
    pace.chunk = device_chunk(is_size_unknown ? UINT64_MAX : bytes, usual, job_.layout.size());
    if (pace.chunk > usual) pace.local_chunk = pace.chunk;
  }
  const auto work = std::make_shared<const schedule>(
      make_plan(method, op.shape, job_.layout, rank_, in_elements(pace, op.call.element_size)));

  log_.debug("{} of {} bytes runs as {}: {} steps in each of {} rounds", to_string(op.shape.kind), bytes,
             to_string(method), work->plan.steps.size(), work->plan.rounds);
  if (log_.traces()) {
    for (const step& action : work->plan.steps) log_.trace("step: {}", describe(action));
  }
  return {op.shape, op.call.element_size, rank_order, method, work, pace.chunk > usual};
}

}  // namespace rondo::detail
