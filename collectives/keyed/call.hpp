#pragma once

#include "collectives/control/verdicts.hpp"
#include "collectives/engine/run.hpp"
#include "collectives/keyed/stream.hpp"

namespace rondo::detail {

/// One keyed collective, from its start to its end. The engine uses it again for later ones.
///
/// A small one in which every rank hears from all just runs its plan. Any other first passes an opening barrier, whose
/// messages carry the call's signature. So none succeeds, or takes much memory, before all ranks have called it alike.
class keyed_call final : public run_links, public unlinking_hook {
 public:
  /// What the calls of one engine share.
  struct shared_state {
    run::shared_state runs;
    const message_settings& settings;
    const verdicts& wording;
    channel_table channels;
    keyed_inbox inbox{channels.memory()};
    std::map<int, keyed_peer> peers;
    /// One barrier operation, shared by all calls.
    operation opening_barrier;
    time_point now;

    keyed_peer& with(int peer) {
      const auto found = peers.find(peer);
      return found != peers.end() ? found->second : peers.emplace(peer, keyed_peer{channels.to(peer)}).first->second;
    }
  };

  enum class stage : std::uint8_t {
    /// An earlier call with its key may have failed here, so messages for that one may still come. Its peers say which.
    asking,
    opening,
    /// It is large, and waits for `start_plan`.
    queued,
    running,
    flushing,
    succeeded,
  };

  explicit keyed_call(shared_state& shared) : shared_(shared), run_(shared.runs), streams_(&shared.channels.memory()) {}

  void begin(operation& op, std::uint64_t number, bool may_repeat_failure);
  /// False if it got nowhere. Throws `disagreement`, `peer_closed`, `peer_gave_up`, or what a user's reduction threw.
  bool advance();
  void start_plan() { begin_run(stage::running); }
  /// Tells its peers.
  void withdraw(const failure& why);
  void end() noexcept;

  operation& op() const noexcept { return *op_; }
  std::uint64_t key() const noexcept { return op_->key.value_or(0); }
  std::uint64_t number() const noexcept { return context_.number; }
  stage state() const noexcept { return stage_; }

  keyed_stream& link_to(int peer) override;
  keyed_stream* find(int peer) noexcept;
  /// Whether what `peer` sends from now on is for its counterpart of this call.
  bool is_in_step_with(int peer) noexcept;

  /// Asks the peers that it waits for where they stand, or every rank. That finds a mismatch that no message shows.
  void ask_awaited();
  void ask_everyone();
  bool has_asked_everyone() const noexcept { return has_asked_everyone_; }
  /// A peer without which it cannot go on, or -1.
  int awaited_peer() const noexcept;
  /// Who holds it up, by the answers.
  failure overdue() const;

 private:
  bool is_small() const noexcept;
  bool needs_barrier() const noexcept { return !is_small() || !op_->hears_from_all(); }
  bool have_sources_answered();
  void begin_run(stage next);

  shared_state& shared_;
  operation* op_ = nullptr;
  call_context context_;
  stage stage_ = stage::succeeded;
  bool may_repeat_failure_ = false;
  bool has_asked_everyone_ = false;
  run run_;
  std::pmr::map<int, keyed_stream> streams_;
};

}  // namespace rondo::detail
