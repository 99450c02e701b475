#include "collectives/engine/reducer.hpp"

#include <algorithm>

namespace rondo::detail {

void host_reducer::apply(const user_reduction& user, const fold& job) {
  // Only the last pass may write the output, which can be one of the later operands.
  partial_.resize(std::max(partial_.size(), job.count * user.element_size));
  const std::byte* left = job.operands[0].data;
  for (const fold_operand& right : job.operands.subspan(1)) {
    user.apply(&right == &job.operands.back() ? job.out : partial_.data(), left, right.data, job.count);
    left = partial_.data();
  }
}

}  // namespace rondo::detail
