#include <rondo/socket.hpp>

#include "net/socket/system_calls.hpp"
#include "net/socket/tls_session.hpp"
#include "test/support/expect_error.hpp"
#include "test/support/socket_bench.hpp"
#include "test/support/tcp_pair.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/test/unit_test.hpp>

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <future>

BOOST_AUTO_TEST_SUITE(socket_encryption_test)

using namespace rondo;
using namespace rondo::detail;
using test::expect_error;

const std::vector<std::byte> plain_text(200, std::byte{'r'});

std::vector<std::byte> read_from_wire(int connection) {
  pollfd ready{connection, POLLIN};
  BOOST_REQUIRE(::poll(&ready, 1, 10'000) == 1);
  std::vector<std::byte> bytes(1000);
  bytes.resize(recv_some(connection, bytes).count);
  return bytes;
}

BOOST_AUTO_TEST_CASE(the_wire_has_no_plain_text_and_no_altered_byte_is_delivered) {
  constexpr std::size_t header = 5;
  constexpr std::size_t record = header + 200 + 17;
  // The last round alters nothing.
  for (std::size_t altered = 0; altered <= record; altered += altered < 8 || altered > record - 20 ? 1 : 16) {
    BOOST_TEST_INFO_SCOPE("byte " << altered);
    auto [sender, receiver] = test::stream_pair(true);
    BOOST_REQUIRE(sender.send(plain_text).count == plain_text.size());
    std::vector<std::byte> seen = read_from_wire(receiver.get());
    BOOST_REQUIRE(seen.size() == record);
    BOOST_TEST(std::ranges::search_n(seen, 8, plain_text[0]).empty());

    if (altered < record) seen[altered] ^= std::byte{1};
    BOOST_REQUIRE(send_some(sender.get(), seen).count == record);
    sender = {};
    std::vector<std::byte> inbox(plain_text.size());
    moved_bytes got;
    while (got.count == 0 && got.problem == 0) got = receiver.receive(inbox);
    BOOST_TEST((altered < record ? got.count == 0 : inbox == plain_text));
  }
}

BOOST_AUTO_TEST_CASE(data_survives_changes_of_key_also_on_a_full_socket) {
  const std::array ends = test::tcp_pair();
  const int little = 4096;
  BOOST_REQUIRE(::setsockopt(ends[0].get(), SOL_SOCKET, SO_SNDBUF, &little, sizeof little) == 0);
  tls_session sender(ends[0].get(), true, {}, 1);
  tls_session receiver(ends[1].get(), false, {});
  while (!sender.is_established() || !receiver.is_established())
    BOOST_REQUIRE((sender.shake_hands() == 0 && receiver.shake_hands() == 0));

  const std::vector<std::byte> data = test::patterned_bytes(1'000'000);
  std::vector<std::byte> inbox(data.size());
  for (std::size_t sent = 0, received = 0; received < data.size();) {
    moved_bytes out;
    do {
      out = sender.send(std::span(data).subspan(sent, std::min<std::size_t>(700, data.size() - sent)), false);
      sent += out.count;
    } while (out.count > 0);
    const moved_bytes in = receiver.receive(std::span(inbox).subspan(received));
    BOOST_REQUIRE((out.problem == 0 && in.problem == 0));
    received += in.count;
  }
  BOOST_TEST((inbox == data));

  // A record adds 22 bytes to its text, so any other size shows a key update in front of it.
  BOOST_REQUIRE(sender.send(plain_text, false).count == plain_text.size());
  BOOST_TEST(read_from_wire(ends[1].get()).size() != plain_text.size() + 22);
}

BOOST_AUTO_TEST_CASE(sides_that_disagree_both_say_so_and_neither_falls_back) {
  boost::asio::io_context io;
  for (const bool listener_encrypts : {false, true}) {
    rondo::socket listener(io.get_executor(), {.secret = "ours", .encrypt = listener_encrypts});
    rondo::socket caller(io.get_executor(), {.secret = "ours", .encrypt = !listener_encrypts});
    listener.listen(address::loopback(address_family::ipv4));
    auto accepted = std::async([&] { return listener.accept(); });
    expect_error([&] { caller.connect(listener.local_address()); }, errc::mismatch, {"RONDO_ENCRYPT=1"});
    expect_error([&] { accepted.get(); }, errc::mismatch, {"RONDO_ENCRYPT=0"});
  }
}

BOOST_AUTO_TEST_CASE(it_needs_a_secret_and_keeps_its_descriptor) {
  boost::asio::io_context io;
  expect_error([&] { rondo::socket(io.get_executor(), {.encrypt = true}); }, errc::invalid_argument, {"secret"});

  const socket_options settings{.secret = "ours", .encrypt = true};
  rondo::socket listener(io.get_executor(), settings);
  rondo::socket caller(io.get_executor(), settings);
  listener.listen(address::loopback(address_family::ipv4));
  auto accepted = std::async([&] { return listener.accept(); });
  caller.connect(listener.local_address());
  rondo::socket callee = accepted.get();
  expect_error([&] { ::close(caller.release()); }, errc::invalid_state, {"encrypted"});

  // The rest of a record is waiting, although the descriptor has nothing more to announce.
  caller.send(plain_text);
  std::vector<std::byte> inbox(plain_text.size());
  callee.recv(std::span(inbox).first(1));
  callee.wait(rondo::socket::wait_type::read);
  callee.recv(std::span(inbox).subspan(1));
  BOOST_TEST((inbox == plain_text));
}

BOOST_AUTO_TEST_SUITE_END()
