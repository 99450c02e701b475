#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rondo_run {

/// What rondo-run and its agent on a host tell each other, through ssh's standard input and standard error.
///
/// | To the agent | Fields |
/// |---|---|
/// | `variable` | a name and a value for the ranks' environment |
/// | `argument` | a word of their command |
/// | `prepare` | the job's size, the host's first rank and count, whether to bind, the folder, the silence limit in s |
/// | `start` | the root |
/// | `signal` | its number |
/// | `input` | bytes for rank 0; none at the end |
/// | `heartbeat` | |
///
/// | From the agent | Fields |
/// |---|---|
/// | `ready` | the root, from rank 0's host |
/// | `more` | (rank 0 has room for more input) |
/// | `ended` | a rank, and its status from `wait` |
/// | `failed` | an exit status for the job, and the reason |
struct message {
  std::string kind;
  std::vector<std::string> fields = {};

  // These throw `std::runtime_error` if there is no such field.
  const std::string& text(std::size_t index) const;
  int number(std::size_t index) const;
};

/// One line, with its end. The fields are in hexadecimal, so they may hold any bytes.
std::string encode(const message& sent);

/// Gives nothing for a line that is not a message, since ssh and login scripts write to the same stream. Throws
/// `std::runtime_error` if it is damaged, or from another version.
std::optional<message> decode(std::string_view line);

// An agent's standard output carries both streams of its ranks. Each line starts with one of these, and then a tag.
inline constexpr char output_mark = '\x01';
inline constexpr char error_mark = '\x02';

}  // namespace rondo_run
