#pragma once

#include "net/ib/endpoint.hpp"
#include "runtime/verbs/memory_registry.hpp"

#include <boost/circular_buffer.hpp>

namespace rondo::detail {

/// A link over a reliable connected queue pair.
///
/// A small message is a send into one of the peer's slots. A large one is written to the peer's ring, straight from the
/// user's memory if that is registered, and its last write has immediate data. The receiver learns of either from its
/// completion, never from memory. The immediate data counts the messages that its sender has consumed, which returns
/// their credit; where nothing else is going that way, an empty send carries it.
///
/// A send is complete once the peer's adapter has acknowledged it, so that its failure has an operation to fail. Only
/// the last request of a message is signalled, and few returns of credit. A queue pair does not show that its peer has
/// ended, so the socket that set it up stays open for that.
class ib_link final : public link {
 public:
  ib_link(std::unique_ptr<ib_endpoint> connected, descriptor connection,
          std::shared_ptr<const memory_registry> registered, logger log);
  ~ib_link() override;

  const ib_endpoint& endpoint() const noexcept { return *end_; }

  transport kind() const noexcept override { return transport::ib; }
  std::string describe() const override { return end_->describe(); }
  bool try_send(const label& head, std::span<const std::byte> payload, lending mode) override;
  std::size_t unfinished_sends() override;
  const envelope* peek() override;
  bool receive(std::byte* destination) override;
  const std::byte* borrow() override { return arrivals_.front().payload; }
  void release() override;
  wakeup prepare_sleep() override;
  std::array<int, 2> descriptors() const noexcept override;
  bool drain() override;

 private:
  /// A message that the peer has yet to acknowledge or to consume.
  struct departure {
    std::uint64_t last_request;
    std::uint64_t ring_end;
    std::shared_ptr<registered_range> source;
  };
  struct arrival {
    envelope head;
    const std::byte* payload;
    std::uint32_t slot;
    std::uint64_t ring_end;
  };
  /// The last words on the socket. They may overtake completions, so they say how many messages got through.
  struct farewell {
    std::uint64_t received = 0;
    std::uint64_t delivered = 0;
  };

  void send_to_slot(const envelope& head, std::span<const std::byte> payload);
  void write_to_ring(const envelope& head, std::span<const std::byte> payload,
                     std::shared_ptr<registered_range>& source);
  void write(std::span<const std::byte> bytes, const verbs::memory_region& region, std::size_t offset, bool is_last);
  void post(ibv_wr_opcode verb, ibv_sge buffer, bool signalled, std::size_t offset = 0);
  void return_credit();
  std::size_t free_requests() const noexcept { return end_->send_queue_size() - (posted_ - retired_); }
  departure& departure_of(std::uint64_t message) { return departures_[message % departures_.size()]; }

  /// Takes in all completions, after arming the queue if asked. What goes wrong is kept for whoever it stops.
  void poll(bool arms = false) noexcept;
  void take(const ibv_wc& completion);
  void take_arrival(const ibv_wc& completion);
  void complete_next_send();
  void free_ring();
  void listen() noexcept;
  void say_farewell() noexcept;
  [[noreturn]] void raise_end();

  descriptor connection_;
  std::shared_ptr<const memory_registry> registered_;
  logger log_;
  std::vector<departure> departures_;
  // After what its requests read, so that it ends first.
  std::unique_ptr<ib_endpoint> end_;
  const ib_shape shape_;

  // Work requests on the send queue.
  std::uint64_t posted_ = 0;
  std::uint64_t retired_ = 0;
  std::uint32_t unsignalled_ = 0;

  // Messages going out, and the position in the peer's ring.
  std::uint64_t sent_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t credited_ = 0;
  std::uint64_t freed_ = 0;
  std::uint64_t write_position_ = 0;
  std::uint64_t freed_position_ = 0;

  // Messages coming in, and the position in our ring.
  boost::circular_buffer<arrival> arrivals_;
  std::uint64_t consumed_ = 0;
  std::uint64_t reported_ = 0;
  std::uint64_t arrival_position_ = 0;
  std::uint64_t consumed_position_ = 0;
  std::uint64_t reported_position_ = 0;

  /// Whether anything has happened since `prepare_sleep`. One call may take in what another was waiting for.
  bool has_news_ = false;
  std::optional<failure> fault_;
  bool fault_is_a_flush_ = false;
  /// Set once the socket has ended.
  std::optional<farewell> peers_farewell_;
  bool said_farewell_ = false;
};

}  // namespace rondo::detail
