// What launchers answer. The fuzzer plays the launcher, on sockets of its own.

// A process has one conversation with PMI. Each input needs a new one, so this file must see its state.
#include "net/launch/pmi.cpp"
#include "test/fuzz/targets.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/use_future.hpp>

namespace rondo::fuzz {
namespace {

using namespace detail;

void set_variable(const char* name, const std::string& value) {
  ::setenv(name, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
}

// Runs the exchange of rank 1 of 2, and calls `serve` between its handlers.
template <class Share, class Serve>
void meet_launcher(asio::io_context& io, Share share, Serve serve) {
  const options settings{.rank = 1, .size = 2};
  launcher_meeting meeting(settings, std::chrono::steady_clock::now() + std::chrono::milliseconds(50), 0, {});
  const std::optional<unique_id> none;
  std::future<void> met =
      asio::co_spawn(io, [&]() -> asio::awaitable<void> { co_await share(meeting, none); }, asio::use_future);
  while (io.run_one() > 0) serve();
  met.get();
}

}  // namespace

// A line for each request. The input takes the place of one reply in a good conversation.
void pmi_replies(std::string_view input) {
  std::array<std::string, 4> replies{"cmd=response_to_init rc=0", "cmd=my_kvsname kvsname=job", "cmd=barrier_out",
                                     "cmd=get_result rc=0 value="};
  if (input.starts_with('!')) {
    replies.back() += input.substr(1);
  } else {
    replies.at(input.size() % replies.size()) = input;
  }
  const std::array<descriptor, 2> ends = connected_pair();
  std::construct_at(&the_pmi_session);
  set_variable("PMI_FD", std::to_string(ends[0].get()));
  asio::io_context io;
  meet_launcher(io, share_through_pmi, [&, next = replies.begin()]() mutable {
    std::array<char, 8192> request{};
    if (next == replies.end() || ::recv(ends[1].get(), request.data(), request.size(), 0) <= 0) return;
    const std::string line = *next++ + '\n';
    ::send(ends[1].get(), line.data(), line.size(), MSG_NOSIGNAL);
  });
}

void torchrun_replies(std::string_view input) {
  using asio::ip::tcp;
  asio::io_context io;
  tcp::acceptor store(io, {asio::ip::address_v4::loopback(), 0});
  store.non_blocking(true);
  set_variable("MASTER_ADDR", "127.0.0.1");
  set_variable("MASTER_PORT", std::to_string(store.local_endpoint().port()));
  tcp::socket client(io);
  meet_launcher(io, share_through_torchrun, [&] {
    error_code nobody;
    if (client.is_open() || store.accept(client, nobody)) return;
    client.set_option(tcp::socket::linger(true, 0));
    ::send(client.native_handle(), input.data(), input.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    ::shutdown(client.native_handle(), SHUT_WR);
  });
}

}  // namespace rondo::fuzz
