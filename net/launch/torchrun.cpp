// torchrun, whose agent holds a TCPStore at MASTER_ADDR:MASTER_PORT.
//
// The store outlives restarts, and TORCHELASTIC_RESTART_COUNT cannot tell them apart: it differs between nodes, and
// stays the same when nodes come and go. So a rank believes an id only once its maker has shown itself alive. It leaves
// a fresh nonce under a key that is named after that id, and rank 0 answers by setting a key named after the nonce.

#include <rondo/resolve.hpp>

#include "net/address/text.hpp"
#include "net/crypto/hmac.hpp"
#include "net/crypto/random.hpp"
#include "net/launch/launchers.hpp"
#include "net/launch/variables.hpp"
#include "net/socket/system_calls.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <poll.h>

#include <cstring>
#include <numeric>

namespace rondo::detail {
namespace {

/// A client of the store, in the protocol of PyTorch 2.2 and later. Numbers are in the host's byte order.
class torch_store {
 public:
  explicit torch_store(launcher_meeting& meeting) : meeting_(meeting) {}

  asio::awaitable<void> connect(std::string where) {
    const std::string awaited = "torchrun's store at " + where;
    const auto began = clock::now();
    future<std::vector<address>> lookup = async_resolve(co_await asio::this_coro::executor, where);
    while (!lookup.ready()) co_await meeting_.pause(began, awaited);
    // All at once, so that an address that drops packets costs nothing.
    std::vector<descriptor> attempts = dial_all(lookup.get());
    while (!take_connected(attempts)) {
      if (attempts.empty()) raise(errc::launcher_failed, "{} takes no connection", awaited);
      co_await meeting_.pause(began, awaited);
    }
    co_await send(raw(query::validate) + raw(validation_magic));
  }

  asio::awaitable<void> set(const std::string& key, const std::string& value) {
    return send(raw(query::set) + sized(key) + sized(value));
  }

  asio::awaitable<bool> has(std::string key) {
    co_await send(raw(query::check) + raw(std::uint64_t{1}) + sized(key));
    const std::string answer = co_await receive(1);
    co_return answer[0] == 0;
  }

  /// The key must be there.
  asio::awaitable<std::string> get(std::string key) {
    co_await send(raw(query::get) + sized(key));
    const std::string header = co_await receive(sizeof(std::uint64_t));
    std::uint64_t size = 0;
    std::memcpy(&size, header.data(), sizeof size);
    if (size > longest_value) raise(errc::launcher_failed, "torchrun's store announced a value of {} bytes", size);
    co_return co_await receive(size);
  }

 private:
  enum class query : std::uint8_t { validate = 0, set = 1, get = 3, check = 5 };
  static constexpr std::uint32_t validation_magic = 0x3c85'f7ce;
  static constexpr std::uint64_t longest_value = 1 << 20;

  static std::string raw(auto value) { return {reinterpret_cast<const char*>(&value), sizeof value}; }
  static std::string sized(const std::string& text) { return raw(std::uint64_t{text.size()}) + text; }

  static std::vector<descriptor> dial_all(const std::vector<address>& addresses) {
    std::vector<descriptor> attempts;
    for (const address& each : addresses) {
      if (each.family() == address_family::ipv6 && address::any(address_family::any).family() != each.family())
        continue;
      descriptor stream = open_stream(each);
      if (::connect(stream.get(), each.data(), each.size()) == 0 || errno == EINPROGRESS) {
        attempts.push_back(std::move(stream));
      }
    }
    return attempts;
  }

  bool take_connected(std::vector<descriptor>& attempts) {
    std::erase_if(attempts, [](const descriptor& each) { return is_signalled(each.get(), 0); });
    for (descriptor& each : attempts) {
      if (peer_address_of(each.get()).empty()) continue;
      stream_ = std::move(each);
      return true;
    }
    return false;
  }

  asio::awaitable<void> send(std::string request) { co_await meeting_.send(stream_.get(), request); }

  asio::awaitable<std::string> receive(std::size_t size) {
    std::string data;
    while (data.size() < size) data += co_await meeting_.receive(stream_.get(), size - data.size(), "torchrun's store");
    co_return data;
  }

  launcher_meeting& meeting_;
  descriptor stream_;
};

std::string torch_key_of_id(const launcher_meeting& meeting) {
  return fmt::format("/rondo/id/{}", meeting.join_number());
}

std::string torch_key_of_nonce(std::string_view id, int rank) {
  return fmt::format("/rondo/nonce/{:02x}/{}", fmt::join(hmac_sha256(id, {}), ""), rank);
}

std::string torch_key_of_answer(std::string_view nonce) { return fmt::format("/rondo/answer/{}", nonce); }

asio::awaitable<void> offer_in_torch_store(launcher_meeting& meeting, torch_store& store, std::string id) {
  co_await store.set(torch_key_of_id(meeting), id);
  std::vector<int> absent(meeting.settings().size - 1);
  std::iota(absent.begin(), absent.end(), 1);
  for (const auto began = clock::now(); !absent.empty();) {
    const std::string awaited = fmt::format("these ranks to begin joining: {}", fmt::join(absent, ", "));
    co_await meeting.pause(began, awaited);
    const std::vector<int> asked = std::exchange(absent, {});
    for (const int rank : asked) {
      const std::string key = torch_key_of_nonce(id, rank);
      if (const bool has_come = co_await store.has(key); has_come) {
        const std::string nonce = co_await store.get(key);
        co_await store.set(torch_key_of_answer(nonce), "alive");
      } else {
        absent.push_back(rank);
      }
    }
  }
}

asio::awaitable<std::string> take_from_torch_store(launcher_meeting& meeting, torch_store& store) {
  std::string id;
  std::string nonce;
  for (const auto began = clock::now();;) {
    if (const bool is_alive = co_await store.has(torch_key_of_answer(nonce)); is_alive) co_return id;
    if (const bool is_published = co_await store.has(torch_key_of_id(meeting)); is_published) {
      if (const std::string latest = co_await store.get(torch_key_of_id(meeting)); latest != id) {
        id = latest;
        std::array<std::byte, 16> random{};
        random_bytes(random);
        nonce = fmt::format("{:02x}", fmt::join(random, ""));
        co_await store.set(torch_key_of_nonce(id, meeting.settings().rank), nonce);
      }
    }
    co_await meeting.pause(began, "rank 0 to begin joining");
  }
}

}  // namespace

bool torchrun_agent_has_store() {
  const char* const value = std::getenv("TORCHELASTIC_USE_AGENT_STORE");  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && std::string_view(value) == "True";
}

std::string root_beside_torch_master(unsigned join_number) {
  const unsigned master = launcher_number<std::uint16_t>("MASTER_PORT");
  const unsigned distance = join_number + 1;
  const unsigned port = master + distance <= UINT16_MAX ? master + distance : UINT16_MAX - distance;
  return join_host_port(launcher_variable("MASTER_ADDR"), static_cast<std::uint16_t>(port));
}

asio::awaitable<unique_id> share_through_torchrun(launcher_meeting& meeting, const std::optional<unique_id>& own) {
  torch_store store(meeting);
  co_await store.connect(
      join_host_port(launcher_variable("MASTER_ADDR"), launcher_number<std::uint16_t>("MASTER_PORT")));
  if (!own) co_return unique_id::parse(co_await take_from_torch_store(meeting, store));
  co_await offer_in_torch_store(meeting, store, own->to_string());
  co_return *own;
}

}  // namespace rondo::detail
