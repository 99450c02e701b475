#include "net/mesh/stream_dialler.hpp"

#include "net/socket/system_calls.hpp"

#include <boost/asio/post.hpp>

namespace rondo::detail {

void stream_dialler::serve(link& opened) {
  opened.allow_streams(static_cast<int>(setup_.cards.size()), [weak = weak_from_this()](int number) {
    const std::shared_ptr<stream_dialler> self = weak.lock();
    if (!self) return;
    asio::post(self->tasks_.strand(), [self, number] {
      if (!self->is_stopped_) self->tasks_.spawn(keep_dialling(self, number));
    });
  });
}

void stream_dialler::stop() {
  is_stopped_ = true;
  tasks_.cancel();
}

// Until its own card answers, a stream goes over the first. One with the same number then takes its place.
asio::awaitable<void> stream_dialler::keep_dialling(std::shared_ptr<stream_dialler> self, int number) {
  const setup& given = self->setup_;
  const route& own_card = given.cards[number % given.cards.size()];
  const int wish = ++self->wishes_[number];
  bool needs_stand_in = own_card != given.cards[0];
  for (clock::duration pause = given.limits.dial / 4; self->wishes_[number] == wish;
       pause = std::min(2 * pause, given.limits.stuck)) {
    if (co_await self->try_dial(number, own_card)) co_return;
    if (needs_stand_in) needs_stand_in = !co_await self->try_dial(number, given.cards[0]);
    co_await sleep_until(clock::now() + pause);
  }
}

asio::awaitable<bool> stream_dialler::try_dial(int number, route way) {
  switchboard& board = *setup_.board;
  link_request request = setup_.request;
  request.stream = static_cast<std::uint8_t>(number);
  try {
    socket connection = co_await board.dial_over(way, setup_.callee, setup_.group, setup_.limits);
    keep_alive(connection.native_handle());
    co_await send_message(connection, request);
    board.log().debug("stream {} to rank {} goes from {} to {}", number, setup_.peer,
                      connection.local_address().to_string(), way.target.to_string());
    setup_.deliver(number, std::move(connection));
    co_return true;
  } catch (const error& trouble) {
    if (trouble.code() == errc::cancelled) throw;
    board.log().debug("stream {} to rank {} could not be opened: {}", number, setup_.peer, trouble.what());
  }
  co_return false;
}

}  // namespace rondo::detail
