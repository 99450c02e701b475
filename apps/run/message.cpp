#include "apps/run/message.hpp"

#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string.hpp>

#include <charconv>
#include <stdexcept>

namespace rondo_run {
namespace {

constexpr std::string_view any_version = "rondo-run/";
constexpr std::string_view this_version = "rondo-run/1";

[[noreturn]] void reject_message() { throw std::runtime_error("a message of rondo-run's was damaged on its way"); }

}  // namespace

const std::string& message::text(std::size_t index) const {
  if (index >= fields.size()) reject_message();
  return fields[index];
}

int message::number(std::size_t index) const {
  const std::string& digits = text(index);
  int value = -1;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (value < 0) reject_message();
  return value;
}

std::string encode(const message& sent) {
  std::string line = std::string(this_version) + ' ' + sent.kind;
  for (const std::string& field : sent.fields) line.append(" ").append(boost::algorithm::hex(field));
  return line + '\n';
}

std::optional<message> decode(std::string_view line) try {
  if (!line.starts_with(any_version)) return std::nullopt;
  std::vector<std::string> words;
  boost::split(words, line, boost::is_any_of(" "));
  if (words[0] != this_version) throw std::runtime_error("the hosts have different versions of rondo-run");
  if (words.size() < 2) reject_message();
  message received{words[1]};
  for (std::size_t i = 2; i < words.size(); ++i) received.fields.push_back(boost::algorithm::unhex(words[i]));
  return received;
} catch (const boost::algorithm::hex_decode_error&) {
  reject_message();
}

}  // namespace rondo_run
