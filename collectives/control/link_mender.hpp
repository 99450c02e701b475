#pragma once

#include "collectives/control/verdicts.hpp"
#include "collectives/engine/statistics.hpp"
#include "net/link/link_table.hpp"
#include "net/link/outage_limits.hpp"
#include "net/resume/resumable_link.hpp"
#include "runtime/log/logger.hpp"

#include <map>

namespace rondo::detail {

/// Keeps a rank's RDMA links, and its TCP links to other hosts, going. When the carrier of one breaks or falls silent,
/// it asks the link table's owner to dial another, and if that fails it tells the link what has become of the peer.
///
/// Either end may dial. The lower rank proposes even generations and the higher odd ones, and both keep the latest that
/// they have seen, so they agree in whatever order calls arrive.
class link_mender {
 public:
  struct setup {
    int rank;
    outage_limits limits;
    /// As `resumable_link::setup`.
    std::size_t window;
    std::function<void()> on_break;
  };

  link_mender(setup given, link_table& links, const verdicts& wording, statistics& counts, logger log);

  /// Makes a resumable link of the first carrier that this end has got for `id`.
  std::unique_ptr<link> adopt(link_id id, std::unique_ptr<link> carrier, std::uint32_t generation);
  /// For any further carrier. One that is outdated is dropped, which returns false.
  bool resume(link_id id, std::unique_ptr<link> carrier, std::uint32_t generation);
  /// As that of `link`, for the carrier of this generation.
  void add_stream(link_id id, std::uint32_t generation, int number, byte_stream connection);
  /// Asks for a new carrier although nothing is wrong with the old one.
  void renew(link_id id);
  /// The dial has found nobody there (`connection_refused`), has been told that the peer has closed (`rank_left`),
  /// has found no RDMA path with nothing to fall back on (`rdma_failed`), or has run out of patience.
  void redial_failed(link_id id, std::uint32_t generation, const failure& cause);

  /// Returns when it next needs to be called.
  time_point review(time_point now);
  /// The data links that were given up for want of a path. Nothing else reports one that this rank is not using,
  /// although its peer may be waiting on it.
  std::vector<link_fault> take_faults() noexcept { return std::exchange(faults_, {}); }
  /// From now on, a link that has delivered everything may be lost without a fault.
  void begin_closing() noexcept { is_closing_ = true; }
  /// Whether closing could no longer lose anything that was sent.
  bool is_delivered() const;
  /// A peer that answers drops the old carrier with what has just arrived on it, so a close must wait for the dial.
  bool is_dialling_for_data() const;

 private:
  /// The latest carriers, if they opened but got the peer no further.
  struct futile_carriers {
    int count = 0;
    /// Apart from dialling, which has a limit of its own.
    clock::duration time_lost{};
    /// The link's, when they began.
    std::uint64_t progress = 0;
  };

  struct watch {
    resumable_link* link;
    /// The generation that is being dialled, or 0; and the latest that has been.
    std::uint32_t dialling = 0;
    std::uint32_t proposed = 0;
    /// What is wrong with the carrier, or empty.
    std::string trouble;
    bool has_ended_in_order = false;
    clock::duration silence{};
    time_point redial_at = never;
    time_point last_worked;
    /// When the carrier was first reviewed.
    time_point tried_since = never;
    futile_carriers futile;
  };

  watch* find(link_id id);
  time_point review(link_id id, watch& each, time_point now, bool checks_health);
  void note_trouble(link_id id, watch& each, link_health health, time_point now);
  void plan_redial(link_id id, watch& each, time_point now);
  void dial(link_id id, watch& each);
  void give_up(link_id id, watch& each, failure why);

  setup setup_;
  link_table& links_;
  const verdicts& verdicts_;
  statistics& counts_;
  logger log_;
  std::shared_ptr<std::pmr::memory_resource> memory_;
  std::map<link_id, watch> watches_;
  /// When each silent peer may next be warned of. It has several links.
  std::map<int, time_point> quiet_until_;
  time_point next_check_;
  std::vector<link_fault> faults_;
  bool is_closing_ = false;
};

}  // namespace rondo::detail
