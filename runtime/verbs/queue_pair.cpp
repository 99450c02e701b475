#include "runtime/verbs/queue_pair.hpp"

namespace rondo::detail::verbs {

queue_pair::queue_pair(std::shared_ptr<completion_queue> completions, queue_setup setup)
    : port_(setup.port),
      inline_bytes_(setup.inline_bytes),
      inbox_(std::move(completions), setup.sends + setup.receives) {
  const auto create = [&] {
    ibv_qp_init_attr wanted{.send_cq = inbox_.queue(),
                            .recv_cq = inbox_.queue(),
                            .cap = {setup.sends, setup.receives, 1, 1, inline_bytes_},
                            .qp_type = IBV_QPT_RC};
    ibv_qp* const created = ibv().create_qp(adapter()->domain(), &wanted);
    if (created != nullptr) inline_bytes_ = std::min(inline_bytes_, wanted.cap.max_inline_data);
    return created;
  };
  // No verb tells how much an adapter can send inline. Asked for too much, some refuse and some grant less.
  ibv_qp* created = create();
  for (; created == nullptr && inline_bytes_ > 0; created = create()) inline_bytes_ /= 2;
  pair_ = own(created, ibv().destroy_qp, adapter()->name(), "making a queue pair");
  if (const int number = modify({.qp_state = IBV_QPS_INIT,
                                 .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                                 .pkey_index = setup.pkey_index,
                                 .port_num = static_cast<std::uint8_t>(port_)},
                                IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT)) {
    raise_verbs(name(), "initialising a queue pair", number);
  }
}

bool queue_pair::try_connect(const path& to) {
  constexpr std::uint8_t pause_if_unready = 12;  // 0.64 ms.
  constexpr std::uint8_t retries = 6;            // Soft-RoCE takes 7 to mean for ever.
  int number = modify(
      {.qp_state = IBV_QPS_RTR,
       .path_mtu = to.mtu,
       .rq_psn = to.first_packet_in,
       .dest_qp_num = to.queue_pair,
       .ah_attr = to.address,
       .max_dest_rd_atomic = 1,
       .min_rnr_timer = pause_if_unready},
      IBV_QP_PATH_MTU | IBV_QP_RQ_PSN | IBV_QP_DEST_QPN | IBV_QP_AV | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  if (number == ETIMEDOUT) return false;
  if (number != 0) raise_verbs(name(), "finding a path to the peer", number);
  number = modify({.qp_state = IBV_QPS_RTS,
                   .sq_psn = to.first_packet_out,
                   .max_rd_atomic = 1,
                   .timeout = to.timeout,
                   .retry_cnt = retries,
                   .rnr_retry = to.retries_if_unready},
                  IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
  if (number != 0) raise_verbs(name(), "readying a queue pair to send", number);
  return true;
}

// Some providers return the error negated.
int queue_pair::modify(ibv_qp_attr changes, int fields) noexcept {
  return std::abs(ibv().modify_qp(get(), &changes, IBV_QP_STATE | fields));
}

void queue_pair::post(std::span<ibv_send_wr> requests) {
  for (ibv_send_wr& each : requests) {
    each.wr_id = inbox_.address(each.wr_id);
    each.next = &each == &requests.back() ? nullptr : &each + 1;
  }
  ibv_send_wr* refused = nullptr;
  if (const int number = ::ibv_post_send(get(), requests.data(), &refused))
    raise_verbs(name(), "posting a send", number);
}

void queue_pair::post_receive(std::uint32_t id, ibv_sge buffer) {
  ibv_recv_wr request{
      .wr_id = inbox_.address(receive_mark | id), .sg_list = &buffer, .num_sge = buffer.length > 0 ? 1 : 0};
  ibv_recv_wr* refused = nullptr;
  if (const int number = ::ibv_post_recv(get(), &request, &refused)) raise_verbs(name(), "posting a receive", number);
}

// A device that is gone refuses this, but then the kernel hangs up its channels.
void queue_pair::stop() noexcept { modify({.qp_state = IBV_QPS_ERR}, 0); }

void queue_pair::fail(std::string_view cause) {
  std::call_once(cause_is_written_, [&] { cause_ = cause; });
  has_cause_ = true;
  stop();
}

std::optional<failure> queue_pair::reported_failure() const {
  if (!has_cause_) return inbox_.shared().fault();
  return make_failure(errc::rdma_failed, "{}: the device reported: {}", name(), cause_);
}

std::optional<std::string_view> queue_pair::port_trouble() const noexcept {
  ibv_port_attr now{};
  if (ibv().query_port(adapter()->context(), port_, &now) != 0 || now.state == IBV_PORT_ACTIVE) return std::nullopt;
  return ibv().port_state_str(now.state);
}

failure queue_pair::diagnose(const ibv_wc& failed, std::string_view request) const {
  failure result =
      make_failure(errc::rdma_failed, "{}: {} completed with status {} ({}), vendor error {:#x}", name(), request,
                   static_cast<int>(failed.status), ibv().wc_status_str(failed.status), failed.vendor_err);
  if (const std::optional<std::string_view> state = port_trouble())
    result.message += fmt::format("; the port is {}", *state);
  if (has_cause_) result.message += "; the device reported: " + cause_;
  return result;
}

std::string queue_pair::name() const { return fmt::format("{} port {}", adapter()->name(), port_); }

}  // namespace rondo::detail::verbs
