#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

namespace rondo::test {

/// An adapter with one port.
struct fake_adapter {
  std::string name;
  /// Only ports on the same network reach each other.
  int network = 0;
  bool is_roce = false;
  /// 400, 100 or 10.
  int gigabits = 400;
  std::vector<std::uint16_t> pkeys{0xffff};

  bool is_up = true;
  /// It seems to be up, but nothing gets through.
  bool is_cut = false;
  /// It has been unplugged from its bus, with the completions that had not been polled.
  bool is_gone = false;

  /// An SMI device has none.
  bool has_queue_pairs = true;
  /// As irdma did: a write with immediate data completes with the opcode of a send.
  bool mislabels_writes = false;
  bool drops_immediate_data = false;
  std::uint32_t most_inline_bytes = std::numeric_limits<std::uint32_t>::max();
  /// How many more times connecting a queue pair will time out.
  int connect_timeouts = 0;

  // What has been done with it.
  int queue_pairs_made = 0;
  int completion_queues = 0;
  int channels = 0;
  std::uint64_t bytes_written = 0;
  /// Those of the writes with immediate data alone.
  std::uint64_t bytes_written_with_immediate = 0;
};

/// While it lives, this process's verbs reach imitated adapters in place of libibverbs. They are stricter than real
/// ones: overrunning a queue or using a wrong key aborts the process. Any thread may use it.
class fake_fabric {
 public:
  struct totals {
    int surveys = 0;
    std::size_t pinned_bytes = 0;
    int regions_with_strict_ordering = 0;
  };

  explicit fake_fabric(const std::vector<fake_adapter>& adapters);
  fake_fabric(const fake_fabric&) = delete;
  fake_fabric& operator=(const fake_fabric&) = delete;
  ~fake_fabric();

  fake_adapter look_at(const std::string& name) const;
  totals look() const;
  /// Raises the events that the change would.
  void change(const std::string& name, const std::function<void(fake_adapter&)>& edit);
  void limit_pinning(std::size_t bytes);

  /// From now on, requests are carried out and acknowledged only by `step`.
  void hold();
  /// Delivers or acknowledges one request, which `choice` picks. False if none can be.
  bool step(std::uint64_t choice);

  struct state;

 private:
  std::unique_ptr<state> state_;
};

}  // namespace rondo::test
