#pragma once

#include <rondo/abort_flag.hpp>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rondo {

/// A kind of link: shared memory, RDMA (InfiniBand or RoCE), or TCP.
enum class transport : std::uint8_t { shm, ib, tcp };

/// How a collective moves its data. docs/architecture.md says what each is best for.
enum class algorithm : std::uint8_t {
  automatic,
  ring,
  recursive_doubling,
  halving_doubling,
  tree,
  one_shot,
  two_shot,
  two_level,
  hierarchical,
  bruck,
};

/// Who started this process, and can therefore tell it where rank 0 listens.
enum class launcher : std::uint8_t { none, torchrun, pmix, pmi, slurm };

/// `local` stands for Unix sockets, and `any` for both IPv4 and IPv6.
enum class address_family : std::uint8_t { any, ipv4, ipv6, local };

/// How many ranks it takes to recover a communicator.
enum class quorum : std::uint8_t {
  /// A majority of those that are not proven dead.
  survivors,
  /// A strict majority of all its ranks, so that two groups can never go on.
  majority,
};

/// From the most talkative to silent.
enum class log_level : std::uint8_t { trace, debug, info, warn, error, critical, off };

/// The spelling that settings use.
std::string_view to_string(transport value) noexcept;
/// The spelling that settings use.
std::string_view to_string(algorithm value) noexcept;
/// Its name, for messages.
std::string_view to_string(launcher value) noexcept;
/// The spelling that settings use.
std::string_view to_string(quorum value) noexcept;

/// Receives each log message. It may be called from any thread that uses Rondo, and must not call Rondo.
using log_sink = std::function<void(log_level, std::string_view)>;

/// The ports from `first` to `last`. Port 0 lets the kernel choose.
struct port_range {
  /// The lowest port.
  std::uint16_t first = 0;
  /// The highest port, which is included.
  std::uint16_t last = 0;

  friend bool operator==(const port_range&, const port_range&) = default;
};

/// The way between two hosts.
struct network_path {
  /// The time for a small message and its answer.
  std::chrono::microseconds round_trip{50};
  /// The rate in each direction.
  std::uint64_t bits_per_second = 10'000'000'000;

  friend bool operator==(const network_path&, const network_path&) = default;
};

/// What algorithms are chosen by. A site is a group of hosts that are much nearer to each other than to the rest.
struct network_model {
  /// The rate is that of one host.
  network_path within_site;
  /// The rate is that of a whole site.
  network_path between_sites = within_site;

  friend bool operator==(const network_model&, const network_model&) = default;
};

/// As `RONDO_NETWORK` takes it: `50us,10Gbit/s,20ms,1Gbit/s`.
std::string to_string(const network_model& value);

/// How a rank joins its job and what it does there. docs/settings.md lists the variable behind each field.
struct options {
  /// This process's number, from 0 to `size - 1`.
  int rank = 0;
  /// The number of ranks, at most 4096.
  int size = 1;
  /// `host:port` where rank 0 listens, or several such names for it, separated by commas.
  std::string root;
  /// Asked for the root and the secret when `root` is empty.
  rondo::launcher launcher = launcher::none;
  /// Every connection proves that it knows this. Empty means that nothing is proved.
  std::string secret;

  /// The links that may be used, best first.
  std::vector<transport> transports{transport::shm, transport::ib, transport::tcp};
  /// Forces an algorithm on the collectives that it implements. All ranks must agree.
  rondo::algorithm algorithm = algorithm::automatic;
  /// Makes floating-point results depend only on the inputs and the number of ranks.
  bool reproducible = false;

  /// The interfaces whose addresses this rank offers, in NCCL's syntax. Empty offers all.
  std::string socket_ifname;
  /// Limits the addresses to IPv4 or IPv6.
  address_family socket_family = address_family::any;
  /// Where ranks other than rank 0 listen.
  port_range port;
  /// `host` or `host:port` that peers should use instead of this rank's own addresses.
  std::string advertise;

  /// The RDMA devices and ports that may be used, in NCCL's syntax. Empty allows all.
  std::string ib_hca;
  /// The entry of a port's GID table to use. -1 chooses one.
  int ib_gid_index = -1;
  /// The traffic class of RDMA packets, up to 255.
  int ib_tc = 0;
  /// Their service level, up to 15.
  int ib_sl = 0;
  /// An adapter sends a packet again after 4.096 µs times 2 to this power, and gives up after 7 tries. 0 is for ever.
  int ib_timeout = 20;

  /// The deadline for joining.
  std::chrono::milliseconds join_timeout = std::chrono::minutes(5);
  /// The deadline of each operation, counted from its start. Time for which this process is stopped does not count.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  /// A host that is silent for this long is reported as cut off. Two thirds of it are always waited out.
  std::chrono::milliseconds unreachable_timeout = std::chrono::seconds(30);

  /// Less important messages are dropped.
  rondo::log_level log_level = log_level::warn;
  /// Replaces standard error.
  rondo::log_sink log_sink;
  /// A file to write a Chrome trace to.
  std::string trace;

  /// Setting it aborts the join, or the communicator that the join yields.
  std::optional<rondo::abort_flag> abort_flag;

  /// How long a rank that waits for a peer spins before it sleeps. Empty adapts that to whether spinning has paid.
  std::optional<std::chrono::microseconds> spin;

  /// The TCP connections to each peer on another host, up to 16. 0 adds them while that helps. All ranks must agree.
  int streams = 0;
  /// Any name for this rank's site. All ranks give one, or none: then the sites are found while joining.
  std::string site;
  /// All ranks give the same one, or none: then it is measured while joining.
  std::optional<network_model> network;

  /// Puts every TCP connection under TLS 1.3, keyed by the secret, and rules out RDMA. All ranks must agree.
  bool encrypt = false;
  /// Who may go on after a failure. All ranks must agree.
  rondo::quorum quorum = quorum::survivors;

  /// The bytes of the largest send that may complete before its receive starts, up to 16 MiB. A larger one costs a
  /// round trip more.
  std::size_t eager_limit = 8192;
  /// The most bytes that `async_recv_message` allocates.
  std::size_t message_limit = std::size_t{256} << 20U;

  /// The entry of an RDMA port's table of partition keys to use. -1 takes the first with full membership, or else the
  /// first with limited membership.
  int ib_pkey = -1;
  /// This rank acts as if it had no RDMA adapter. Unlike with `transports`, the other ranks need not do the same.
  bool ib_disable = false;

  /// Reads `RONDO_*` and the launcher's variables. Throws `error` for a bad value.
  static options from_environment();
  /// The same, keeping `defaults` where no variable is set, and sending warnings to its `log_sink`.
  static options from_environment(options defaults);
};

}  // namespace rondo
