#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

/// The few types and constants of the PMIx standard's ABI that Rondo uses, so that building it needs no PMIx.
namespace rondo::detail::pmix {

using status = int;
inline constexpr status success = 0;
inline constexpr status finished_at_once = -157;

inline constexpr std::uint8_t global_scope = 3;
inline constexpr std::uint16_t bool_type = 1;
inline constexpr std::uint16_t string_type = 3;

struct process {
  std::array<char, 256> job;
  std::uint32_t rank;
};

struct value {
  std::uint16_t type;
  union {
    bool flag;
    char* string;
    std::array<void*, 3> widest;
  } data;
};

struct info {
  std::array<char, 512> key;
  std::uint32_t flags;
  value content;
};

/// libpmix, loaded and connected to the launcher until `disconnect` or exit: a rank that disconnected between two joins
/// would be left out of a faster rank's fence. An MPI library in the same process shares the connection.
class library {
 public:
  /// Throws `launcher_failed`.
  static library& instance();

  library(const library&) = delete;
  library& operator=(const library&) = delete;

  /// For good: the other functions must not be called afterwards.
  void disconnect() noexcept;
  /// Throws `launcher_failed` unless `result` is a success.
  void check(status result, const char* call) const;

  process self{};
  status (*put)(std::uint8_t scope, const char* key, value*) = nullptr;
  status (*commit)() = nullptr;
  status (*fence)(const process*, std::size_t, const info*, std::size_t, void (*done)(status, void*), void*) = nullptr;
  status (*get)(const process*, const char* key, const info*, std::size_t, value**) = nullptr;

 private:
  library();
  ~library();

  const char* (*error_string_)(status) = nullptr;
  status (*finalize_)(const info*, std::size_t) = nullptr;
  /// The process that is connected, or 0.
  int owner_;
};

}  // namespace rondo::detail::pmix
