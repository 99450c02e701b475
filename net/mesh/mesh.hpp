#pragma once

#include "net/link/link_table.hpp"
#include "net/mesh/stream_dialler.hpp"
#include "net/mesh/transports.hpp"

namespace rondo::detail {

/// Opens the links of one communicator, when either end first wants one, over the best transport that works.
/// Its public functions may be called from any thread; its work runs on the switchboard's strand.
class mesh : public std::enable_shared_from_this<mesh> {
 public:
  class client {
   public:
    client(const client&) = delete;
    client& operator=(const client&) = delete;
    /// `reason` says why it has this transport. An RDMA link, or a TCP link between hosts, has a `generation`: it is
    /// the carrier of a `resumable_link`, and may be followed by others. Their reason is empty while only TCP is in
    /// question.
    virtual void link_opened(link_id id, std::unique_ptr<link> opened, std::string reason,
                             std::optional<std::uint32_t> generation) = 0;
    virtual void link_failed(link_id id, const failure& cause) = 0;
    virtual void redial_failed(const redial& wish, const failure& cause) = 0;
    /// For `link::add_stream`.
    virtual void stream_opened(link_id id, std::uint32_t generation, int number, byte_stream connection) = 0;
    /// The link would do better if it were dialled again.
    virtual void better_route_found(link_id id) = 0;
    /// A peer has answered that the communicator has failed.
    virtual void peer_failed(const failure& diagnosis) = 0;
    virtual void stopped() = 0;

   protected:
    client() = default;
    ~client() = default;
  };

  mesh(std::shared_ptr<switchboard> board, std::shared_ptr<const roster> job, int rank, transports ways);

  void start(std::shared_ptr<client> owner);
  /// Does nothing for a link that is open, or on its way.
  void open(link_id id);
  /// Dials a new carrier for a link that is open.
  void reopen(const redial& wish);
  /// Opens no more links, and lets go of the client. Later callers are told of `fault`, if there is one.
  void stop(std::shared_ptr<const failure> fault);

 private:
  enum class stage : std::uint8_t { dialling, asked, open };

  struct link_state {
    explicit link_state(const asio::any_io_executor& strand) : redials(strand) {}

    mesh::stage stage = stage::dialling;
    bool has_opened = false;
    bool has_used_rdma = false;
    /// The latest that has been opened, and that has been dialled.
    std::uint32_t generation = 0;
    std::uint32_t dialled = 0;
    task_group redials;
    std::shared_ptr<stream_dialler> streams;
  };

  static asio::awaitable<void> dial(std::shared_ptr<mesh> self, link_id id);
  static asio::awaitable<void> dial_again(std::shared_ptr<mesh> self, redial wish);
  static asio::awaitable<void> return_to(std::shared_ptr<mesh> self, link_id id, route usual);
  static asio::awaitable<void> return_to_rdma(std::shared_ptr<mesh> self, link_id id, std::uint32_t generation);
  static asio::awaitable<void> answer(std::shared_ptr<mesh> self, socket caller);
  asio::awaitable<void> dial_best(link_id id);
  asio::awaitable<void> dial_best_again(redial wish);
  asio::awaitable<void> dial_by(link_id id, link_factory& way, link_request request, clock::duration patience);
  asio::awaitable<socket> call(int peer, socket_type over, clock::duration patience);
  asio::awaitable<void> open_over(socket connection, link_id id, const link_factory::attempt& prepared,
                                  const link_request& request);
  std::shared_ptr<stream_dialler> streams_for(link_id id, std::uint32_t generation, std::vector<route> cards);

  link_state& state_of(link_id id) { return links_.try_emplace(id, board_->strand()).first->second; }
  bool is_remote(int peer) const { return job_->members[peer].host_key != board_->self().host_key; }
  bool is_resumable(int peer, const link_request& request) const;
  link_factory* factory_for(const link_request& request) const;
  bool is_valid(const link_request& request) const;
  void hand_over(link_id id, std::unique_ptr<link> opened, const link_request& request,
                 std::shared_ptr<stream_dialler> streams = nullptr);
  void hand_over_stream(link_id id, std::uint32_t generation, int number, socket connection) const;
  void report(link_id id, const failure& cause) const;
  template <class Work>
  void on_strand(Work work);

  std::shared_ptr<switchboard> board_;
  std::shared_ptr<const roster> job_;
  int rank_;
  transports ways_;
  outage_limits limits_{board_->settings().unreachable_timeout, job_->network};
  std::shared_ptr<client> client_;
  task_group tasks_;
  std::map<link_id, link_state> links_;
};

}  // namespace rondo::detail
