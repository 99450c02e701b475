#pragma once

#include "net/ib/ib_resources.hpp"
#include "net/link/link_factory.hpp"

#include <map>

namespace rondo::detail {

/// Makes links over InfiniBand or RoCE.
class ib_factory final : public link_factory {
 public:
  ib_factory(asio::any_io_executor executor, options settings, logger log,
             std::shared_ptr<const memory_registry> registered, local_position position, ib_shape shape);

  transport kind() const noexcept override { return transport::ib; }
  std::optional<failure> obstacle(const member& peer) const override;
  attempt dial() override { return prepare_call(false); }
  attempt dial_again() override { return prepare_call(true); }
  opening answer(socket caller) override { return shake_hands(std::move(caller), std::nullopt, false); }
  opening answer_again(socket caller) override { return shake_hands(std::move(caller), std::nullopt, true); }
  bool note_failure(int rank, const member& peer, const failure& cause, bool was_asked) override;

 private:
  attempt prepare_call(bool is_mending);
  opening shake_hands(socket connection, std::optional<local_position> position, bool is_mending);

  logger log_;
  ib_resources resources_;
  local_position position_;
  /// Why RDMA did not reach these members. Both ends remember, or they would take turns to try it again.
  std::map<std::uint64_t, failure> obstacles_;
};

}  // namespace rondo::detail
