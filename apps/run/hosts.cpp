#include "apps/run/hosts.hpp"

#include <boost/algorithm/string.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <map>
#include <numeric>
#include <set>
#include <system_error>

namespace rondo_run {
namespace {

constexpr std::size_t largest_hostfile = 1 << 20;

template <class... Arguments>
[[noreturn]] void reject(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
  throw std::runtime_error(fmt::format(text, std::forward<Arguments>(arguments)...));
}

int parse_number(std::string_view what, std::string_view text, int most) {
  int value = -1;
  const auto [end, trouble] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (end != text.data() + text.size() || value < 0 || value > most) {
    reject("{} must be a number from 0 to {}, not `{}`", what, most, text);
  }
  return value;
}

// The name goes to ssh, which may pass it to a shell.
void check_name(std::string_view name) {
  const auto is_allowed = boost::is_alnum() || boost::is_any_of("._-:%@");
  if (name.empty() || name.starts_with('-') || !std::ranges::all_of(name, is_allowed)) {
    reject("`{}` is not a host's name{}", name, name.ends_with(']') ? "; write a range out in full" : "");
  }
  if (std::ranges::all_of(name, boost::is_digit())) reject("`{0}` is not a host's name; a count is HOST:{0}", name);
}

// `name` or `name:count`. An IPv6 address needs brackets to have a count.
listed_host parse_host(std::string word) {
  listed_host host;
  const std::size_t colon = word.rfind(':');
  if (colon != std::string::npos && (word.find(':') == colon || word[colon - 1] == ']')) {
    host.slots = parse_number("a host's count", word.substr(colon + 1), max_ranks);
    word.resize(colon);
  }
  if (word.find(':') != std::string::npos) std::erase_if(word, boost::is_any_of("[]"));
  check_name(word);
  host.name = std::move(word);
  return host;
}

void apply_option(listed_host& host, const std::string& key, const std::string& value) {
  static const std::set<std::string> without_effect{"binding", "ifhn", "max-slots", "max_slots"};
  if (key == "slots" || key == "count" || key == "cpu") {
    const int slots = parse_number(key, value, max_ranks);
    if (host.slots.value_or(slots) != slots) reject("{} has two counts, {} and {}", host.name, *host.slots, slots);
    host.slots = slots;
  } else if (key == "port") {
    host.ssh_port = parse_number(key, value, 65535);
  } else if (key == "user" || key == "username") {
    if (host.name.find('@') != std::string::npos) reject("{} has a second user, {}", host.name, value);
    host.name = value + "@" + host.name;
    check_name(host.name);
  } else if (!without_effect.contains(key)) {
    reject("`{}` is unknown; a host may have slots, port and user", key);
  }
}

// Blanks beside `=` and `:` do not part words, unless the colon belongs to an IPv6 address.
std::vector<std::string> words_of(const std::string& line) {
  std::vector<std::string> pieces;
  std::vector<std::string> words;
  boost::split(pieces, line, boost::is_space());
  std::erase(pieces, "");
  for (const std::string& piece : pieces) {
    const auto continues = [&](const std::string& last) {
      return last.ends_with('=') || piece.starts_with('=') || (last.ends_with(':') && !last.ends_with("::")) ||
             (piece.starts_with(':') && !piece.starts_with("::"));
    };
    if (words.empty() || !continues(words.back())) words.emplace_back();
    words.back() += piece;
  }
  return words;
}

void parse_line(std::string line, std::vector<listed_host>& hosts) {
  line.resize(std::min({line.size(), line.find('#'), line.find("//")}));
  boost::replace_all(line, "\u00a0", " ");
  const std::size_t earlier = hosts.size();
  for (const std::string& word : words_of(line)) {
    // MPICH's `binding=user:0,1` has commas of its own.
    std::vector<std::string> entries{word};
    if (!boost::istarts_with(word, "binding=")) boost::split(entries, word, boost::is_any_of(","));
    std::erase(entries, "");
    for (const std::string& entry : entries) {
      const std::size_t equals = entry.find('=');
      if (equals == std::string::npos) {
        hosts.push_back(parse_host(entry));
      } else if (hosts.size() == earlier) {
        reject("`{}` has no host before it", entry);
      } else {
        apply_option(hosts.back(), boost::to_lower_copy(entry.substr(0, equals)), entry.substr(equals + 1));
      }
    }
  }
}

// A host that is listed again gets more slots, in its first place.
std::vector<assignment> merge_repeats(const std::vector<listed_host>& hosts) {
  std::vector<assignment> merged;
  std::map<std::pair<std::string, std::optional<int>>, std::size_t> indices;
  for (const listed_host& host : hosts) {
    const auto [found, is_new] = indices.try_emplace({host.name, host.ssh_port}, merged.size());
    if (is_new) merged.push_back({host.name, host.ssh_port});
    merged[found->second].ranks += host.slots.value_or(1);
  }
  return merged;
}

}  // namespace

std::vector<listed_host> parse_hosts(std::string_view text, std::string_view source) {
  if (text.find('\0') != std::string_view::npos)
    reject("{} is not plain text; if it is UTF-16, save it as UTF-8", source);
  const std::string unified = boost::replace_all_copy(boost::erase_all_copy(std::string(text), "\ufeff"), "\r\n", "\n");
  std::vector<std::string> lines;
  boost::split(lines, unified, boost::is_any_of("\r\n"));
  std::vector<listed_host> hosts;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    try {
      parse_line(lines[i], hosts);
    } catch (const std::runtime_error& problem) {
      reject("{}{}: {}", source, lines.size() > 1 ? fmt::format(", line {}", i + 1) : "", problem.what());
    }
  }
  if (hosts.empty()) reject("{} names no host", source);
  return hosts;
}

std::vector<listed_host> read_hostfile(const std::string& path) {
  std::string text(largest_hostfile + 1, '\0');
  std::ifstream file(path, std::ios::binary);
  if (file.read(text.data(), std::ssize(text))) reject("{} is larger than 1 MiB", path);
  if (!file.eof()) throw std::system_error(errno, std::generic_category(), "cannot read " + path);
  text.resize(file.gcount());
  return parse_hosts(text, path);
}

std::vector<assignment> assign_ranks(const std::vector<listed_host>& hosts, int size) {
  std::vector<assignment> assigned = merge_repeats(hosts);
  const long slots =
      std::transform_reduce(assigned.begin(), assigned.end(), 0L, std::plus(), std::mem_fn(&assignment::ranks));
  if (slots == 0) reject("no host has a slot");
  if (size == 0 && slots > max_ranks) reject("the hosts have {} slots, and a job at most {} ranks", slots, max_ranks);
  if (size == 0) size = static_cast<int>(slots);
  if (size > slots) {
    if (assigned.size() < hosts.size() || std::ranges::any_of(hosts, [](const auto& host) { return !!host.slots; })) {
      reject("{} ranks do not fit in the hosts' {} slots", size, slots);
    }
    for (long i = 0; i < slots; ++i) assigned[i].ranks = static_cast<int>(size / slots + (i < size % slots ? 1 : 0));
  }
  int next = 0;
  for (assignment& host : assigned) {
    host.first_rank = next;
    host.ranks = std::min(host.ranks, size - next);
    next += host.ranks;
  }
  std::erase_if(assigned, [](const assignment& host) { return host.ranks == 0; });
  return assigned;
}

}  // namespace rondo_run
