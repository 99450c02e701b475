#include "net/launch/meeting.hpp"

#include "net/socket/system_calls.hpp"
#include "runtime/async/task_group.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/units.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

namespace rondo::detail {
namespace {

std::size_t count_moved_with_launcher(moved_bytes moved) {
  if (moved.problem == 0) return moved.count;
  raise(errc::launcher_failed, "the connection to the launcher ended: {}",
        std::generic_category().message(moved.problem));
}

}  // namespace

asio::awaitable<void> launcher_meeting::pause(time_point began, std::string_view awaited) {
  using namespace std::chrono_literals;
  const auto now = clock::now();
  if (settings_.abort_flag && settings_.abort_flag->is_set())
    raise(errc::aborted, "aborted while waiting for {}", awaited);
  if (now >= deadline_) raise(errc::timed_out, "the join's deadline passed while waiting for {}", awaited);
  if (now - began >= wait_worth_a_warning && !std::exchange(has_warned_, true))
    log_.warn("the join is still waiting for {}, for up to {}", awaited, format_duration(settings_.join_timeout));
  co_await sleep_until(now + std::clamp<clock::duration>((now - began) / 4, 200us, 25ms));
}

asio::awaitable<void> launcher_meeting::send(int stream, std::string_view data) {
  for (const auto began = clock::now();;) {
    data.remove_prefix(count_moved_with_launcher(send_some(stream, std::as_bytes(std::span(data)))));
    if (data.empty()) co_return;
    co_await pause(began, "the launcher to read");
  }
}

asio::awaitable<std::string> launcher_meeting::receive(int stream, std::size_t most, std::string_view awaited) {
  for (const auto began = clock::now();;) {
    std::string data(most, '\0');
    data.resize(count_moved_with_launcher(recv_some(stream, std::as_writable_bytes(std::span(data)))));
    if (!data.empty()) co_return data;
    co_await pause(began, awaited);
  }
}

}  // namespace rondo::detail
