#pragma once

#include "net/ib/ib_link.hpp"
#include "net/link/link_factory.hpp"

#include <map>

namespace rondo::detail {

/// The caller sends its card, and the callee answers with its own. The caller then tries the path, and says how that
/// went. So unless the socket fails, both ends get a link or both throw the same cause.
class ib_factory final : public link_factory {
 public:
  /// `local_rank` is this rank's number among those of its machine.
  ib_factory(asio::any_io_executor executor, options settings, logger log,
             std::shared_ptr<const memory_registry> registered, int local_rank, ib_shape shape);

  transport kind() const noexcept override { return transport::ib; }
  std::optional<failure> obstacle(const member& peer) const override;
  attempt dial() override;
  opening answer(socket caller) override;
  bool note_failure(int rank, const member& peer, const failure& cause, bool was_asked) override;

 private:
  /// Throws `rdma_failed`.
  ib_port find_port(std::optional<bool> peer_is_roce = {}) const;
  /// Comes once a call stands, so that two ranks that dial each other pin a link's memory only once.
  std::unique_ptr<ib_endpoint> make_endpoint(const ib_port& port) const;
  opening call(ib_port port, socket connection) const;

  asio::any_io_executor executor_;
  options settings_;
  logger log_;
  std::shared_ptr<const memory_registry> registered_;
  int local_rank_;
  ib_shape shape_;
  /// Why RDMA did not reach these members. Both ends remember, or they would take turns to try it again.
  std::map<std::uint64_t, failure> obstacles_;
};

}  // namespace rondo::detail
