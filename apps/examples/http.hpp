// As much of an HTTP server as the examples need. Nothing here has to do with Rondo.

#pragma once

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

namespace apps {

namespace asio = boost::asio;
namespace http = boost::beast::http;

struct response {
  http::status status;
  std::string text;
};

/// Answers a GET of `target`.
using router = std::function<asio::awaitable<response>(std::string target)>;

/// A client that hangs up ends this with an exception, but only while it reads or writes.
inline asio::awaitable<void> converse(asio::ip::tcp::socket client, router route) {
  boost::beast::flat_buffer buffer;
  for (bool goes_on = true; goes_on;) {
    http::request<http::empty_body> request;
    co_await http::async_read(client, buffer, request, asio::use_awaitable);
    const response answer = co_await route(std::string(request.target()));
    http::response<http::string_body> reply(answer.status, request.version(), answer.text + '\n');
    goes_on = request.keep_alive();
    reply.keep_alive(goes_on);
    reply.prepare_payload();
    co_await http::async_write(client, reply, asio::use_awaitable);
  }
}

inline asio::awaitable<void> serve_http(asio::ip::tcp::acceptor door, router route) {
  for (;;) {
    const asio::any_io_executor strand = asio::make_strand(door.get_executor());
    auto accepted = co_await door.async_accept(strand, asio::as_tuple(asio::use_awaitable));
    auto& [trouble, client] = accepted;
    if (!trouble) asio::co_spawn(strand, converse(std::move(client), route), asio::detached);
    // Too many clients for the descriptors is no reason to end the job.
    if (trouble) co_await asio::steady_timer(strand, std::chrono::milliseconds(100)).async_wait(asio::use_awaitable);
  }
}

}  // namespace apps
