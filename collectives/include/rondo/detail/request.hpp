#pragma once

#include <rondo/buffer.hpp>
#include <rondo/call_options.hpp>
#include <rondo/message.hpp>
#include <rondo/reduction.hpp>

#include <vector>

namespace rondo::detail {

enum class verb : std::uint8_t {
  all_reduce,
  broadcast,
  reduce,
  reduce_scatter,
  all_gather,
  gather,
  scatter,
  all_to_all,
  scan,
  exclusive_scan,
  reduce_scatter_v,
  all_gather_v,
  gather_v,
  scatter_v,
  all_to_all_v,
  barrier,
  split,
  send,
  recv,
  recv_some,
  recv_message,
  close,
};

/// One call's arguments, not yet checked.
struct request {
  // An aggregate would be filled with zeros first, which is a tenth of a small call's time.
  explicit request(detail::verb name) noexcept : verb(name) {}
  request(detail::verb name, const const_buffer_view& from, const buffer_view& to, int root_or_peer = 0,
          reduction combine = sum) noexcept
      : verb(name), input(from), output(to), rank(root_or_peer), op(std::move(combine)) {}
  request(detail::verb name, const const_buffer_view& from, const buffer_view& to, reduction combine,
          std::vector<std::size_t> each, std::vector<std::size_t> each_in_output = {}) noexcept
      : verb(name),
        input(from),
        output(to),
        op(std::move(combine)),
        counts(std::move(each)),
        output_counts(std::move(each_in_output)) {}
  request(detail::verb name, const const_buffer_view& from, const buffer_view& to, std::vector<std::size_t> each,
          int root) noexcept
      : verb(name), input(from), output(to), rank(root), counts(std::move(each)) {}
  request(detail::verb name, const buffer_view& to, const match& from) noexcept
      : verb(name), output(to), wanted(from) {}

  detail::verb verb;
  bool is_grouped = false;
  const_buffer_view input;
  buffer_view output;
  /// The root, or the peer.
  int rank = 0;
  reduction op = sum;
  std::vector<std::size_t> counts;
  std::vector<std::size_t> output_counts;
  call_options options;
  /// For `recv_some` and `recv_message`: what they take, and where they say what that was.
  match wanted;
  message* arrival = nullptr;

  /// Takes on the options of the group that it is in.
  request& within(const call_options& group) noexcept {
    const std::uint64_t own_tag = options.tag;
    options = group;
    options.tag += own_tag;
    is_grouped = true;
    return *this;
  }
};

}  // namespace rondo::detail
