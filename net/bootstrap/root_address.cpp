#include "net/bootstrap/root_address.hpp"

#include "net/address/text.hpp"
#include "runtime/errors/raise.hpp"

#include <boost/algorithm/string/predicate.hpp>

namespace rondo::detail {
namespace {

// Only what is loopback by its spelling counts: Debian maps a host's own name to 127.0.1.1.
address loopback_named(std::string_view name, address_family family) {
  const std::string_view host = split_host_port(name).host;
  if (host == "localhost" || host.ends_with(".localhost")) return address::loopback(family);
  if (host == "ip6-localhost") return address::loopback(address_family::ipv6);
  const std::optional<address> numeric =
      host.find('%') == std::string_view::npos ? parse_if_numeric(name) : std::nullopt;
  return numeric && numeric->is_loopback() ? *numeric : address();
}

std::string bare_name(std::string_view typed) {
  std::string name(typed);
  std::erase_if(name, [](char letter) { return letter == '"' || letter == '\''; });
  if (const std::size_t scheme = name.find("://"); scheme != std::string::npos) {
    if (!boost::algorithm::istarts_with(name, "tcp://"))
      raise(errc::invalid_setting, "it begins with `{}`, and only tcp:// may", name.substr(0, scheme + 3));
    name.erase(0, scheme + 3);
  }
  if (name.ends_with('/')) name.pop_back();
  // No name service would ever know such a host, and asking again and again would take the whole join timeout.
  if (const std::size_t odd = name.find_first_of(" \t/\\$(){}<>`@=;*?"); odd != std::string::npos)
    raise(errc::invalid_setting, "a host or a port cannot hold `{}`", name[odd]);
  return name;
}

}  // namespace

root_address parse_root(std::string_view text, address_family family) try {
  root_address root;
  bool all_loopback = true;
  for (const std::string_view typed : split_list(text)) {
    const std::string& name = root.names.emplace_back(bare_name(typed));
    root.port = split_host_port(name).port.value_or(0);
    if (root.port == 0) raise(errc::invalid_setting, "it has no port");
    all_loopback = all_loopback && !loopback_named(name, family).empty();
  }
  if (root.names.empty()) raise(errc::invalid_setting, "it has no address");
  if (all_loopback) root.loopback = loopback_named(root.names.front(), family);
  return root;
} catch (const error& trouble) {
  raise(errc::invalid_setting, "RONDO_ROOT={} is not HOST:PORT: {}", text, trouble.what());
}

}  // namespace rondo::detail
