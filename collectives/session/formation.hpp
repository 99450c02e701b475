#pragma once

#include "collectives/session/session.hpp"

#include <set>

namespace rondo::detail {

/// Brings a new communicator its links. It has formed once those to all its control neighbours are open, since from
/// then on no death goes unseen. Use it on the switchboard's strand.
class formation final : public mesh::client {
 public:
  struct begun {
    /// It can be used once it has formed.
    communicator handle;
    std::shared_ptr<formation> progress;
  };
  static begun begin(const std::shared_ptr<rank_resources>& resources, std::shared_ptr<const roster> job, int rank);

  formation(const std::shared_ptr<session>& core, const std::shared_ptr<mesh>& links,
            const asio::any_io_executor& strand);

  bool has_formed() const noexcept { return missing_.empty(); }
  /// Waits until it has. Otherwise the communicator fails, and this throws.
  asio::awaitable<void> complete(time_point deadline);
  /// Fails a communicator that has yet to form when the one that it is being made from fails.
  static asio::awaitable<void> fail_with(std::shared_ptr<session> parent, std::shared_ptr<const formation> progress);

 private:
  void link_opened(link_id id, std::unique_ptr<link> opened, std::string reason,
                   std::optional<std::uint32_t> generation) override;
  void link_failed(link_id id, const failure& cause) override;
  void redial_failed(const redial& wish, const failure& cause) override;
  void stream_opened(link_id id, std::uint32_t generation, int number, byte_stream connection) override;
  void better_route_found(link_id id) override;
  void peer_failed(const failure& diagnosis) override;
  void stopped() override { changed_.notify(); }

  void dial(bool (*chooses)(int own, int peer)) const;
  failure overdue(const session& core) const;

  std::weak_ptr<session> session_;
  std::weak_ptr<mesh> mesh_;
  int rank_;
  std::set<int> missing_;
  strand_event changed_;
};

/// Opens and forms the successor of a communicator. It is yielded even if it fails meanwhile, since other ranks may
/// have got it whole, and all must recover from the same one. `parent` is the predecessor, if that lives on.
asio::awaitable<communicator> form_successor(std::shared_ptr<rank_resources> resources, welcome news,
                                             time_point deadline, std::shared_ptr<session> parent = nullptr);

}  // namespace rondo::detail
