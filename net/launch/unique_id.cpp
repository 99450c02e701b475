#include <rondo/unique_id.hpp>

#include "net/address/interface_rule.hpp"
#include "net/address/native.hpp"
#include "net/address/offer.hpp"
#include "net/crypto/random.hpp"
#include "net/launch/port_reservation.hpp"
#include "net/socket/system_calls.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/values.hpp"

#include <boost/algorithm/hex.hpp>
#include <boost/endian/arithmetic.hpp>

#include <algorithm>
#include <bit>

namespace rondo {
namespace {

// The text is `rondo1/SECRET/HOST:PORT,HOST:PORT/`. The last slash shows that nothing was cut off.
constexpr std::string_view id_family = "rondo";
constexpr std::string_view id_version = "rondo1";
using id_secret = std::array<std::uint8_t, 16>;

struct packed_id {
  std::array<char, id_version.size()> version;
  id_secret secret;
  boost::endian::big_uint16_t port;
  /// Each host is a tag and its bytes: 4 or 16 for an address, and for a name `name_tag` plus its length. 0 ends them.
  std::array<std::uint8_t, 104> hosts;

  static constexpr std::uint8_t name_tag = 0x80;
};

// No message shows the id, since it holds the secret.
[[noreturn]] void reject_id(std::string_view reason) {
  detail::raise(errc::invalid_argument, "not a unique id of Rondo's: {}", reason);
}

void check_id_version(std::string_view version) {
  if (!version.starts_with(id_family)) reject_id("it does not start with `rondo`");
  if (version != id_version) detail::raise(errc::version_mismatch, "the unique id is from another version of Rondo");
}

std::string secret_as_text(const id_secret& secret) {
  std::string text;
  boost::algorithm::hex_lower(secret, std::back_inserter(text));
  return text;
}

void append_root(std::string& root, std::string_view entry) {
  if (!root.empty()) root += ',';
  root += entry;
}

std::vector<std::uint8_t> pack_host(std::string_view host) {
  const std::optional<address> numeric = detail::parse_if_numeric(host.substr(0, host.find('%')));
  std::vector<std::uint8_t> packed(host.begin(), host.end());
  if (numeric) packed.assign(detail::host_bytes(*numeric).begin(), detail::host_bytes(*numeric).end());
  packed.insert(packed.begin(), static_cast<std::uint8_t>(packed.size() | (numeric ? 0 : packed_id::name_tag)));
  return packed;
}

}  // namespace

unique_id unique_id::create(const options& settings) {
  // A list of interfaces that matches nothing is for the join to judge, since a job on one host needs none.
  options usable = settings;
  if (detail::matching_interfaces(list_interfaces(), settings.socket_ifname, settings.socket_family).empty())
    usable.socket_ifname.clear();
  const std::vector<address> offer = detail::addresses_to_offer(usable, {}, 0);
  // A job that stays on loopback needs no more than the one address that rank 0 will listen on.
  const address host =
      offer.front().is_loopback() && settings.advertise.empty() ? offer.front() : address::any(settings.socket_family);
  const detail::host_and_port advertised =
      settings.advertise.empty() ? detail::host_and_port() : detail::split_host_port(settings.advertise);
  // Rank 0 listens on the port that the id names.
  const port_range ports = advertised.port ? port_range{*advertised.port, *advertised.port} : settings.port;
  auto reservation = std::make_shared<const detail::descriptor>(detail::reserve_port(host, ports));
  const std::uint16_t port = detail::local_address_of(reservation->get()).port();

  std::string root;
  if (!advertised.host.empty()) {
    root = detail::join_host_port(advertised.host, port);
  } else if (host.is_loopback()) {
    root = host.with_port(port).to_string();
  } else {
    for (const address& each : offer) append_root(root, each.with_port(port).to_string());
  }

  id_secret secret{};
  detail::random_bytes(std::as_writable_bytes(std::span(secret)));
  unique_id id(std::move(root), secret_as_text(secret));
  id.reservation_ = std::move(reservation);
  return id;
}

std::string unique_id::to_string() const { return fmt::format("{}/{}/{}/", id_version, secret_, root_); }

unique_id unique_id::parse(std::string_view text) {
  text = detail::without_blanks(text);
  const std::vector<std::string_view> fields = detail::split_list(text, '/');
  if (fields.empty()) reject_id("it is empty");
  check_id_version(fields[0]);
  if (fields.size() != 3 || !text.ends_with('/')) reject_id("it is cut short, or something follows it");
  if (fields[1].size() != 2 * sizeof(id_secret) ||
      fields[1].find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    reject_id("its secret is damaged");
  }
  const std::vector<std::string_view> roots = detail::split_list(fields[2]);
  if (roots.empty()) reject_id("it has no address");
  for (const std::string_view each : roots) {
    const std::optional<std::uint16_t> port = detail::split_host_port(each).port;
    if (port.value_or(0) == 0 || port != detail::split_host_port(roots[0]).port) reject_id("its port is damaged");
  }
  return {std::string(fields[2]), std::string(fields[1])};
}

unique_id::bytes unique_id::to_bytes() const {
  packed_id packed{};
  std::ranges::copy(id_version, packed.version.begin());
  boost::algorithm::unhex(secret_, packed.secret.begin());
  std::size_t used = 0;
  for (const std::string_view each : detail::split_list(root_)) {
    const auto [host, port] = detail::split_host_port(each);
    packed.port = port.value_or(0);
    if (const std::vector<std::uint8_t> entry = pack_host(host); used + entry.size() <= packed.hosts.size()) {
      std::ranges::copy(entry, packed.hosts.begin() + used);
      used += entry.size();
    }
  }
  if (used == 0) detail::raise(errc::limit_reached, "`{}` is too long for a unique id of 128 bytes", root_);
  return std::bit_cast<bytes>(packed);
}

unique_id unique_id::from_bytes(const bytes& packed) {
  const auto [version, secret, port, hosts] = std::bit_cast<packed_id>(packed);
  check_id_version({version.data(), version.size()});
  std::string root;
  for (std::span<const std::uint8_t> rest(hosts); !rest.empty() && rest[0] != 0;) {
    const bool is_name = (rest[0] & packed_id::name_tag) != 0;
    const std::size_t size = rest[0] & ~packed_id::name_tag;
    if (size >= rest.size() || (!is_name && size != 4 && size != 16)) reject_id("its addresses are damaged");
    const std::span<const std::uint8_t> host = rest.subspan(1, size);
    append_root(root, is_name ? detail::join_host_port(std::string(host.begin(), host.end()), port)
                              : detail::from_host_bytes(host, port).to_string());
    rest = rest.subspan(1 + size);
  }
  return parse(unique_id(std::move(root), secret_as_text(secret)).to_string());
}

options unique_id::options_for(int rank, int size, options base) const {
  base.rank = rank;
  base.size = size;
  base.root = root_;
  base.secret = secret_;
  return base;
}

}  // namespace rondo
