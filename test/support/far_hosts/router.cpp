// Carries IPv4 packets between hosts, late, at a limited rate and with losses, on kernels with or without netem.
// Host h is 192.0.2.(h+1), behind the TUN device far<h>. The script beside this file describes the variables.

#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <map>
#include <optional>
#include <random>
#include <sstream>
#include <string>
#include <system_error>
#include <vector>

namespace {

using namespace std::chrono_literals;
using seconds = std::chrono::duration<double>;

// With this header before each packet, one read yields up to 64 KiB of a flow.
constexpr std::size_t offload_header = 10;
// A packet that would wait longer at a bottleneck is dropped.
constexpr seconds longest_queue = 100ms;

seconds now() { return std::chrono::steady_clock::now().time_since_epoch(); }

std::vector<double> numbers_in(const char* variable) {
  const char* const value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  std::istringstream text(value != nullptr ? value : "");
  return {std::istream_iterator<double>(text), {}};
}

double number_in(const char* variable) {
  const std::vector<double> numbers = numbers_in(variable);
  return numbers.empty() ? 0 : numbers.front();
}

int open_device(std::size_t host) {
  ifreq request{};
  // NOLINTBEGIN(*-union-access, *-array-to-pointer-decay): that is the kernel's interface.
  request.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR;
  ("far" + std::to_string(host)).copy(request.ifr_name, IFNAMSIZ - 1);
  // NOLINTEND(*-union-access, *-array-to-pointer-decay)
  const int device = ::open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
  if (device < 0 || ::ioctl(device, TUNSETIFF, &request) != 0 ||
      ::ioctl(device, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) != 0) {
    throw std::system_error(errno, std::generic_category(), "making a TUN device");
  }
  return device;
}

struct bottleneck {
  seconds busy_until{};

  /// When a packet that arrives at `time` has passed. A rate of 0 is no limit.
  seconds pass(seconds time, std::size_t bytes, double megabits) {
    if (megabits > 0)
      time = busy_until = std::max(busy_until, time) + seconds(static_cast<double>(bytes) * 8e-6 / megabits);
    return time;
  }
};

class router {
 public:
  router() {
    for (std::size_t host = 0; host < sites_.size(); ++host) devices_.push_back({open_device(host), POLLIN, 0});
  }

  [[noreturn]] void run() {
    for (;;) {
      deliver();
      const seconds next = under_way_.empty() ? 1s : under_way_.begin()->first - now();
      const timespec timeout{0, static_cast<long>(std::clamp(next.count(), 0.0, 0.5) * 1e9)};
      ::ppoll(devices_.data(), devices_.size(), &timeout, nullptr);
      for (std::size_t host = 0; host < devices_.size(); ++host) {
        if ((devices_[host].revents & POLLIN) != 0) collect_from(host);
      }
    }
  }

 private:
  struct packet {
    std::size_t to;
    std::string bytes;
  };

  void deliver() {
    for (; !under_way_.empty() && under_way_.begin()->first <= now(); under_way_.erase(under_way_.begin())) {
      const packet& due = under_way_.begin()->second;
      // A device that is down refuses it, and then it is lost.
      std::ignore = ::write(devices_[due.to].fd, due.bytes.data(), due.bytes.size());
    }
  }

  void collect_from(std::size_t from) {
    for (int burst = 0; burst < 16; ++burst) {
      const ssize_t size = ::read(devices_[from].fd, buffer_.data(), buffer_.size());
      if (size <= 0) return;
      const std::string_view bytes(buffer_.data(), size);
      const std::string_view ip = bytes.substr(offload_header);
      const std::size_t to = static_cast<unsigned char>(ip.at(19)) - 1U;
      const bool is_ipv4 = static_cast<unsigned char>(ip[0]) >> 4U == 4;
      if (!is_ipv4 || ip.substr(16, 3) != std::string_view("\xc0\x00\x02", 3) || to >= sites_.size()) continue;
      if (const std::optional<seconds> time = sites_[from] == sites_[to] ? now() : cross(sites_[from], ip))
        under_way_.emplace(*time, packet{to, std::string(bytes)});
    }
  }

  // When a packet that leaves its site now arrives, if it does.
  std::optional<seconds> cross(double site, std::string_view ip) {
    const seconds time = now();
    // Both addresses and both ports.
    bottleneck& flow = flows_[std::string(ip.substr(12, 12))];
    bottleneck& uplink = uplinks_[site];
    if (std::max(flow.busy_until, uplink.busy_until) > time + longest_queue || is_lost_(random_)) return std::nullopt;
    return std::max(flow.pass(time, ip.size(), flow_megabits_), uplink.pass(time, ip.size(), site_megabits_)) + delay_;
  }

  std::vector<double> sites_ = numbers_in("SITES");
  seconds delay_ = number_in("RTT_MS") * 0.5ms;
  double site_megabits_ = number_in("SITE_MBIT");
  double flow_megabits_ = number_in("FLOW_MBIT");
  std::bernoulli_distribution is_lost_{number_in("LOSS_PERCENT") / 100};
  std::mt19937 random_{std::random_device()()};

  std::vector<pollfd> devices_;
  std::map<double, bottleneck> uplinks_;
  std::map<std::string, bottleneck> flows_;
  std::multimap<seconds, packet> under_way_;
  std::vector<char> buffer_ = std::vector<char>(offload_header + 65536);
};

}  // namespace

int main() try {
  ::prctl(PR_SET_TIMERSLACK, 1000);
  router().run();
} catch (const std::exception& trouble) {
  std::cerr << trouble.what() << '\n';
  return EXIT_FAILURE;
}
