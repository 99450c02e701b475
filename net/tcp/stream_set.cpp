#include "net/tcp/stream_set.hpp"

#include "runtime/errors/raise.hpp"
#include "runtime/settings/validate.hpp"

#include <boost/container/static_vector.hpp>

#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include <algorithm>

namespace rondo::detail {
namespace {

// Retired ones may still be open when others take their place.
constexpr std::size_t most_open = 2 * std::size_t{max_streams};

// A new descriptor gets the lowest free number, so at least that many are open.
bool is_short_of_descriptors(const byte_stream& newest) {
  rlimit limit{};
  return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 && static_cast<rlim_t>(newest.get()) > limit.rlim_cur / 2;
}

}  // namespace

stream_set::stream_set(byte_stream first) { streams_.emplace_back(0, std::move(first)).is_greeted = true; }

int stream_set::count() const noexcept { return static_cast<int>(std::ranges::count_if(streams_, &stream::is_open)); }

void stream_set::add(int number, byte_stream connection) noexcept try {
  close_finished();
  if (is_short_of_descriptors(connection)) return;
  if (!epoll_) epoll_ = descriptor::open([] { return ::epoll_create1(EPOLL_CLOEXEC); });
  if (is_draining_ || !epoll_ || streams_.size() == most_open) return;
  std::list<stream> added;
  added.emplace_back(number, std::move(connection)).wire.try_send({}, {}, lending::forbidden);
  added.front().is_slow = true;  // Until it is reviewed.
  for (stream& each : streams_) {
    if (each.number == number) retire(each);
  }
  streams_.splice(streams_.end(), added);
} catch (const std::exception&) {
  return;  // The peer gets no greeting, and so never uses it.
}

void stream_set::retire(stream& leaving) noexcept {
  if (&leaving == &first() || std::exchange(leaving.is_retired, true)) return;
  // It may have been the one that was fast.
  for (stream& each : streams_) each.is_slow = false;
}

void stream_set::retire_from(int number) noexcept {
  for (stream& each : streams_) {
    if (each.number >= number) retire(each);
  }
  close_finished();
}

template <class Events, class Act>
void stream_set::for_each_ready(Events events, Act act) {
  boost::container::static_vector<pollfd, most_open> files;
  for (const stream& each : streams_) {
    const auto wanted = static_cast<short>(events(each));
    files.push_back({.fd = wanted == 0 ? -1 : each.wire.native_handle(), .events = wanted});
  }
  if (uninterrupted([&] { return ::poll(files.data(), files.size(), 0); }) < 0) raise_system("polling a link");
  for (auto file = files.begin(); stream & each : streams_) {
    const int happened = file->revents | (each.wire.has_input() ? file->events & POLLIN : 0);
    if (happened != 0) act(each, static_cast<short>(happened));
    ++file;
  }
}

void stream_set::read_header(stream& from) try {
  const envelope* const head = from.wire.peek();
  if (head == nullptr || from.is_greeted) return;
  if (head->size != 0) raise(errc::protocol_error, "a stream began with {} bytes, not with a greeting", head->size);
  from.wire.release();
  from.is_greeted = true;
  from.wire.peek();
} catch (const error& trouble) {
  from.end_reason = trouble.failure();
  if (from.is_greeted && !from.wire.has_seen_end()) breakage_ = from.end_reason;
  retire(from);
}

void stream_set::read_headers() {
  for_each_ready([](const stream& each) { return each.end_reason || each.wire.has_header() ? 0 : POLLIN; },
                 [&](stream& each, short) { read_header(each); });
}

bool stream_set::look_for_room() {
  bool has_read = false;
  for_each_ready(
      [&](const stream& each) {
        const bool is_changing = (!each.is_greeted || each.is_retired) && !each.end_reason && !each.wire.has_header();
        return (each.takes_messages() && each.wire.is_flushed() ? POLLOUT : 0) | (is_changing ? POLLIN : 0) |
               (each.is_retired || each.number == 0 ? 0 : POLLRDHUP);
      },
      [&](stream& each, short happened) {
        if ((happened & POLLIN) != 0) {
          read_header(each);
          has_read = true;
        }
        if ((happened & POLLRDHUP) != 0) retire(each);
        // After an error, a send reports it.
        each.has_room = (happened & (POLLOUT | POLLERR | POLLHUP)) != 0;
      });
  return has_read;
}

void stream_set::close_finished() {
  streams_.remove_if([](stream& each) {
    if (!each.is_retired) return false;
    each.wire.end_sending();
    return each.end_reason && each.wire.is_flushed() && (!each.is_greeted || each.wire.drain());
  });
}

void stream_set::watch(stream& each, std::uint32_t events) {
  if (events == each.watched) return;
  // With no events it would still report a hang-up.
  const int change = each.watched == 0 ? EPOLL_CTL_ADD : events == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
  epoll_event wanted{.events = events};
  if (::epoll_ctl(epoll_.get(), change, each.wire.native_handle(), &wanted) != 0) raise_system("watching a stream");
  each.watched = events;
}

wakeup stream_set::prepare_sleep(bool reads, bool sends) {
  wakeup all;
  for (stream& each : streams_) {
    wakeup own = each.wire.prepare_sleep();
    if (each.end_reason) own.readable[0] = -1;
    if (!each.end_reason && !each.wire.has_header() && (reads || (sends && !each.is_greeted)))
      own.readable[0] = each.wire.native_handle();
    if (sends && each.takes_messages()) own.writable = each.wire.native_handle();
    if (&each == &first()) {
      all = own;
      continue;
    }
    watch(each, (own.readable[0] >= 0 ? EPOLLIN : 0U) | (own.writable >= 0 ? EPOLLOUT : 0U));
    if (each.watched != 0) all.readable[1] = epoll_.get();
  }
  return all;
}

bool stream_set::drain() {
  is_draining_ = true;
  bool is_drained = true;
  for (stream& each : streams_) is_drained = each.wire.drain() && is_drained;
  return is_drained;
}

link_health stream_set::check_health(time_point now, clock::duration probe_after) {
  using enum link_health::ending;
  link_health all;
  for (stream& each : streams_) {
    if (!each.is_greeted || (each.is_retired && each.wire.is_delivered())) continue;
    const link_health own = each.wire.check_health(now, probe_after);
    all.silence = std::max(all.silence, own.silence);
    // For any but the first, an orderly end is a retirement.
    if (all.end == none && (own.end == abrupt || &each == &first())) all.end = own.end;
  }
  if (breakage_ && all.end == none) all.end = abrupt;
  return all;
}

}  // namespace rondo::detail
