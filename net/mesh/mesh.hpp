#pragma once

#include "net/link/link_table.hpp"
#include "net/mesh/transports.hpp"

namespace rondo::detail {

/// What a caller asks of a mesh. The answer is yes or no.
struct link_request {
  std::int32_t rank = 0;
  detail::lane lane = lane::collective;
  transport kind = transport::tcp;
  std::string reason;
  /// If not 0, the connection is this further stream of a link that is open, and gets no answer.
  std::uint8_t stream = 0;

  static void fields(auto& self, auto& wire) { wire(self.rank, self.lane, self.kind, self.reason, self.stream); }
};

/// Opens the links of one communicator, when either end first wants one, over the best transport that works.
/// Its public functions may be called from any thread; its work runs on the switchboard's strand.
class mesh : public std::enable_shared_from_this<mesh> {
 public:
  class client {
   public:
    client(const client&) = delete;
    client& operator=(const client&) = delete;
    /// `reason` says why it has this transport.
    virtual void link_opened(link_id id, std::unique_ptr<link> opened, std::string reason) = 0;
    virtual void link_failed(link_id id, const failure& cause) = 0;
    /// For `link::add_stream`.
    virtual void stream_opened(link_id id, int number, descriptor connection) = 0;
    virtual void stopped() = 0;

   protected:
    client() = default;
    ~client() = default;
  };

  mesh(std::shared_ptr<switchboard> board, std::shared_ptr<const roster> job, int rank, transports ways);

  void start(std::shared_ptr<client> owner);
  /// Does nothing for a link that is open, or on its way.
  void open(link_id id);
  /// Opens no more links, and lets go of the client.
  void stop();

 private:
  enum class stage : std::uint8_t { dialling, asked, open };

  static asio::awaitable<void> dial(std::shared_ptr<mesh> self, link_id id);
  static asio::awaitable<void> answer(std::shared_ptr<mesh> self, socket caller);
  asio::awaitable<void> dial_best(link_id id);
  asio::awaitable<void> dial_by(link_id id, link_factory& way, std::string reason);
  void allow_streams(link_id id, link& opened, const route& first);
  static asio::awaitable<void> dial_stream(std::shared_ptr<mesh> self, link_id id, int number, std::vector<route> ways);
  void hand_over_stream(link_id id, int number, socket connection) const;
  link_factory* factory_for(const link_request& request) const;
  void hand_over(link_id id, std::unique_ptr<link> opened, std::string reason) const;
  void report(link_id id, const failure& cause) const;
  template <class Work>
  void on_strand(Work work);

  std::shared_ptr<switchboard> board_;
  std::shared_ptr<const roster> job_;
  int rank_;
  transports ways_;
  std::shared_ptr<client> client_;
  task_group tasks_;
  std::map<link_id, stage> stages_;
};

}  // namespace rondo::detail
