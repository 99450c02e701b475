#include "collectives/session/fusion.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

bool is_fusible(const operation& op) {
  return op.type == operation_type::collective && op.shape.kind == collective::all_reduce &&
         op.call.reduction != reduction_kind::user_defined && op.bytes() <= fusion::largest_part;
}

}  // namespace

std::vector<operation*> fusion::fuse(std::span<operation* const> all) {
  std::vector<operation*> remaining;
  for (operation* const op : all) {
    if (!is_fusible(*op)) {
      remaining.push_back(op);
      continue;
    }
    auto home = std::ranges::find_if(bundles_, [&](const bundle& each) {
      return each.leader->call.type == op->call.type && each.leader->call.reduction == op->call.reduction &&
             each.bytes + op->bytes() <= largest_bundle;
    });
    if (home == bundles_.end()) {
      home = bundles_.insert(home, bundle{op});
      remaining.push_back(op);
    }
    if (op->where == memory::device) {
      // All ranks must bundle alike, wherever their buffers are, and the device can pack host memory too.
      home->leader->where = op->where;
      home->leader->awaited = op->awaited;
    }
    home->leader->reads.include(op->reads);
    home->leader->writes.include(op->writes);
    home->bytes += op->bytes();
    home->parts.push_back({op->input, {op->output, op->bytes()}});
    home->digest = digest(digest(home->digest, op->shape.count), op->call.tag);
  }

  // One that is alone stays as it is, and so still matches a call outside a group.
  std::erase_if(bundles_, [](const bundle& each) { return each.parts.size() == 1; });
  for (bundle& each : bundles_) {
    operation& op = *each.leader;
    op.shape.count = op.call.count = each.bytes / op.call.element_size;
    op.shape.in_place = true;
    op.parts = each.parts;
    op.call.form = call_form::fused;
    op.call.tag = each.digest;
  }
  return remaining;
}

}  // namespace rondo::detail
