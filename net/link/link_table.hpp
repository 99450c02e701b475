#pragma once

#include <rondo/error.hpp>

#include "net/link/link.hpp"

#include <memory>
#include <utility>
#include <vector>

namespace rondo::detail {

struct link_id {
  int peer;
  detail::lane lane;

  friend auto operator<=>(const link_id&, const link_id&) = default;
};

/// A wish for a new carrier for a resumable link.
struct redial {
  link_id id;
  std::uint32_t generation;
  /// For how much longer the peer's host may be silent.
  clock::duration patience;
  /// Nothing is wrong with the present carrier, so only a better one is of use.
  bool is_renewal = false;
};

/// One rank's links. It does no I/O: asking for a missing link only notes that its owner should open it.
class link_table {
 public:
  explicit link_table(int size) : entries_(static_cast<std::size_t>(size) * lane_count) {}

  /// The link, or null until it is open. Throws `error` if it could not be opened.
  link* use(link_id id) {
    entry& slot = at(id);
    if (slot.open) return slot.open.get();
    if (slot.trouble) throw error(*slot.trouble);
    if (!std::exchange(slot.asked_for, true)) wanted_.push_back(id);
    return nullptr;
  }

  /// That matters only if something still needs the link.
  void could_not_open(link_id id, const failure& cause) { at(id).trouble = std::make_unique<failure>(cause); }

  link* find(link_id id) const { return entries_[index(id)].open.get(); }
  /// The same for one who needs it even after it has been removed.
  std::shared_ptr<link> share(link_id id) const { return entries_[index(id)].open; }

  void install(link_id id, std::unique_ptr<link> opened) {
    at(id) = {std::move(opened), true};
    open_.push_back(id);
  }

  /// A link that was removed is not asked for again.
  void remove(link_id id) {
    if (std::erase(open_, id) != 0) dispose_of(std::exchange(at(id).open, nullptr));
    at(id).asked_for = at(id).was_removed = true;
  }
  bool was_removed(link_id id) const { return entries_[index(id)].was_removed; }
  /// For a link that is not in the table, but whose descriptors may be watched.
  void dispose_of(std::shared_ptr<link> spent) { removed_.push_back(std::move(spent)); }

  const std::vector<link_id>& open_links() const noexcept { return open_; }

  bool needs_attention() const noexcept { return !wanted_.empty() || !removed_.empty() || !redials_.empty(); }
  std::vector<link_id> take_wanted() { return std::exchange(wanted_, {}); }
  void ask_for(const redial& wish) { redials_.push_back(wish); }
  std::vector<redial> take_redials() { return std::exchange(redials_, {}); }
  /// The owner stops watching their descriptors, then destroys them, before it reports any operation as finished.
  std::vector<std::shared_ptr<link>> take_removed() { return std::exchange(removed_, {}); }

 private:
  struct entry {
    std::shared_ptr<link> open;
    bool asked_for = false;
    bool was_removed = false;
    std::unique_ptr<failure> trouble;
  };

  static std::size_t index(link_id id) {
    return (static_cast<std::size_t>(id.peer) * lane_count) + static_cast<std::size_t>(id.lane);
  }
  entry& at(link_id id) { return entries_[index(id)]; }

  std::vector<entry> entries_;
  std::vector<link_id> open_;
  std::vector<link_id> wanted_;
  std::vector<redial> redials_;
  std::vector<std::shared_ptr<link>> removed_;
};

}  // namespace rondo::detail
