#pragma once

#include "net/tcp/stream_monitor.hpp"
#include "net/tcp/stream_tuner.hpp"
#include "runtime/os/clock.hpp"

namespace rondo::detail {

/// A link over one or more TCP connections. Each message goes whole over one of them, with its position in the link.
/// The receiver takes them in that order, and leaves those that come early in the kernel, so nothing is copied twice.
///
/// A large message goes to a connection that has sent nearly all it was given, so each gets work at its own rate.
/// A small one goes to the first that can take it. Every message also says how many connections its sender wants, and
/// the end that dialled the link keeps as many as either end does.
class striped_link final : public link {
 public:
  /// `fixed_streams` is as `options::streams`.
  striped_link(byte_stream first, int fixed_streams);

  transport kind() const noexcept override { return transport::tcp; }
  std::shared_ptr<const link_gauges> gauges() const override { return gauges_; }
  void set_path(const std::shared_ptr<shared_path>& path) override;
  void allow_streams(int cards, const std::function<void(int)>& dial) override;
  void add_stream(int number, byte_stream connection) override;

  bool try_send(const label& head, std::span<const std::byte> payload, lending mode) override;
  std::size_t unfinished_sends() override;
  const envelope* peek() override;
  bool receive(std::byte* destination) override;
  const std::byte* borrow() override { return current_->wire.borrow(); }
  void release() override;
  wakeup prepare_sleep() override;
  std::array<int, 2> descriptors() const noexcept override { return streams_.descriptors(); }
  bool drain() override { return streams_.drain(); }
  link_health check_health(time_point now, clock::duration probe_after) override {
    return streams_.check_health(now, probe_after);
  }
  bool is_delivered() override;
  void abandon() noexcept override;

 private:
  stream* stream_for(bool is_large);
  stream* find_next();
  void raise_if_hopeless();
  void consume() noexcept;

  void review(std::size_t message_size);
  void adjust_streams();
  void note_streams();
  void enlarge_receive_buffer(int connection) const;

  stream_set streams_;
  std::shared_ptr<link_gauges> gauges_ = std::make_shared<link_gauges>();

  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  /// The stream whose next message is the link's, once that is known.
  stream* current_ = nullptr;
  bool found_no_message_ = false;
  bool found_no_room_ = false;
  /// Looking for room has read something, which no descriptor will announce again.
  bool has_read_ahead_ = false;

  int fixed_streams_;
  stream_tuner tuner_;
  stream_monitor monitor_;
  time_point next_review_;
  /// How many streams each end wants for each card: none until it has sent a large message.
  int own_wish_ = 0;
  int peers_wish_ = 0;
  /// Only at the end that dials.
  std::function<void(int)> dial_;
  int cards_ = 1;
  int dialled_ = 1;
};

}  // namespace rondo::detail
