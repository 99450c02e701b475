#pragma once

#include "net/bootstrap/switchboard.hpp"
#include "net/link/outage_limits.hpp"
#include "net/mesh/link_request.hpp"

namespace rondo::detail {

/// Dials the further streams that one striped link asks for, each over its card. A card that does not answer is tried
/// again for as long as the link lasts, so that it is taken back when it returns. Use it on the switchboard's strand.
class stream_dialler : public std::enable_shared_from_this<stream_dialler> {
 public:
  struct setup {
    std::shared_ptr<switchboard> board;
    /// The rank, and its id.
    int peer;
    std::uint64_t callee;
    std::uint64_t group;
    /// The first is that of the link's first stream.
    std::vector<route> cards;
    /// All but its `stream`.
    link_request request;
    outage_limits limits;
    std::function<void(int number, socket connection)> deliver;
  };

  explicit stream_dialler(setup given) : setup_(std::move(given)), tasks_(setup_.board->strand()) {}

  /// Has `opened` ask this one for its streams. The link may ask from any thread, and keeps nothing alive.
  void serve(link& opened);
  void stop();

 private:
  static asio::awaitable<void> keep_dialling(std::shared_ptr<stream_dialler> self, int number);
  asio::awaitable<bool> try_dial(int number, route way);

  setup setup_;
  task_group tasks_;
  /// How often each stream has been asked for. Only the latest wish is pursued.
  std::map<int, int> wishes_;
  bool is_stopped_ = false;
};

}  // namespace rondo::detail
