#include "collectives/node/arguments.hpp"

#include "collectives/reduce/kernels.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/log/format_text.hpp"

#include <algorithm>
#include <numeric>

namespace rondo::detail {
namespace {

constexpr auto verb_names = std::to_array<std::string_view>(
    {"all_reduce",       "broadcast",    "reduce",     "reduce_scatter", "all_gather",
     "gather",           "scatter",      "all_to_all", "scan",           "exclusive_scan",
     "reduce_scatter_v", "all_gather_v", "gather_v",   "scatter_v",      "all_to_all_v",
     "barrier",          "split",        "send",       "recv",           "recv_some",
     "recv_message",     "close"});

class interpreter {
 public:
  interpreter(request& call, int rank, int size, operation& op) : call_(call), rank_(rank), size_(size), op_(op) {}

  void run() {
    op_.type = operation_type::collective;
    op_.shape = {};
    op_.parts = {};
    op_.work = nullptr;
    op_.where = memory::host;
    op_.bytes_done = 0;
    op_.call = {.tag = call_.options.tag};
    op_.key = call_.options.key;
    op_.fails_alone = call_.options.fail_alone || op_.key;
    op_.size_rule = size_rule::exact;
    op_.takes_any_tag = false;
    take_arguments();
    if (op_.fails_alone) check_key_and_fail_alone();
  }

 private:
  void take_arguments() {
    const bool is_root = call_.rank == rank_;
    switch (call_.verb) {
      case verb::all_reduce: return whole_buffers(collective::all_reduce, true, true);
      case verb::broadcast: return whole_buffers(collective::broadcast, is_root, true);
      case verb::reduce: return whole_buffers(collective::reduce, true, is_root);
      case verb::reduce_scatter:
      case verb::reduce_scatter_v: return blocks(collective::reduce_scatter, true, true);
      case verb::all_gather:
      case verb::all_gather_v: return blocks(collective::all_gather, true, true);
      case verb::gather:
      case verb::gather_v: return blocks(collective::gather, true, is_root);
      case verb::scatter:
      case verb::scatter_v: return blocks(collective::scatter, is_root, true);
      case verb::all_to_all: return all_to_all();
      case verb::all_to_all_v: return uneven_all_to_all();
      case verb::scan: return scan(collective::scan);
      case verb::exclusive_scan: return scan(collective::exclusive_scan);
      case verb::barrier: return barrier();
      case verb::split: return split();
      case verb::send: return message(operation_type::send);
      case verb::recv: return message(operation_type::receive);
      case verb::recv_some: return matched_receive(size_rule::at_most);
      case verb::recv_message: return matched_receive(size_rule::any);
      case verb::close: op_.type = operation_type::close;
    }
  }

  void check_key_and_fail_alone() const {
    const bool is_collective = op_.type == operation_type::collective;
    const char* const option = op_.key ? "a key" : "fail_alone";
    require(!call_.is_grouped, "a group cannot have {}", option);
    require(op_.type != operation_type::close, "it cannot have {}", option);
    require(is_collective || !op_.key, "only a collective has a key; messages match by their tag");
    require(!is_collective || op_.key, "a collective can fail alone only if it has a key");
    require(op_.where == memory::host, "a call with {} needs host memory", option);
  }

  template <class... Args>
  void require(bool holds, fmt::format_string<Args...> format, Args&&... args) const {
    if (!holds) reject(format_text(format), fmt::make_format_args(args...));
  }
  [[noreturn, gnu::cold]] void reject(fmt::string_view format, fmt::format_args args) const {
    raise(errc::invalid_argument, "{}: {}", verb_names.at(static_cast<std::size_t>(call_.verb)),
          fmt::vformat(format, args));
  }

  void check_buffer(const_buffer_view buffer, const char* role) const {
    require(buffer.element_size() != 0, "the {} has no element type that a pointer and a dtype can describe", role);
    require(buffer.element_size() <= largest_element, "elements may have {} bytes at most", largest_element);
    require(buffer.count() < most_elements, "the {} claims {} elements", role, buffer.count());
    require(buffer.data() != nullptr || buffer.count() == 0, "the {} is null, but claims {} elements", role,
            buffer.count());
  }

  void take_buffers(bool reads, bool writes) {
    if (!reads) call_.input = {};
    if (!writes) call_.output = {};
    check_buffer(call_.input, "input");
    check_buffer(call_.output, "output");
    const const_buffer_view typed = reads ? call_.input : call_.output;
    if (writes && (typed.type() != call_.output.type() || typed.element_size() != call_.output.element_size())) {
      require(false, "the input holds {}, but the output {}", to_string(typed.type()), to_string(call_.output.type()));
    }
    take_memory();
    op_.call.type = typed.type();
    op_.call.element_size = static_cast<std::uint32_t>(typed.element_size());
    op_.input = static_cast<const std::byte*>(call_.input.data());
    op_.output = static_cast<std::byte*>(call_.output.data());
    op_.reads = address_range::of(call_.input);
    op_.writes = address_range::of(call_.output);
  }

  // An empty buffer counts as neither host nor device memory.
  void take_memory() {
    const auto is_on_device = [](const auto& buffer) { return buffer.stream() && buffer.count() > 0; };
    if (!is_on_device(call_.input) && !is_on_device(call_.output)) return;
    require(call_.input.stream() || call_.input.count() == 0, "the output is device memory, but the input is not");
    require(call_.output.stream() || call_.output.count() == 0, "the input is device memory, but the output is not");
    op_.where = memory::device;
  }

  void take_rank(const char* role) {
    require(call_.rank >= 0 && call_.rank < size_, "the {} is {}, but ranks go from 0 to {}", role, call_.rank,
            size_ - 1);
    op_.shape.root = call_.rank;
    op_.call.root = static_cast<std::uint16_t>(call_.rank);
  }

  void take_reduction() {
    const user_reduction* const user = reduction_access::user_function(call_.op);
    op_.kernel = find_kernel(op_.call.type, call_.op.kind());
    if (user != nullptr) {
      require(op_.where == memory::host, "a user-defined reduction cannot run on device memory");
      require(user->type == op_.call.type && user->element_size == op_.call.element_size,
              "the reduction is for {}, but the buffers hold {}", to_string(user->type), to_string(op_.call.type));
    } else if (op_.kernel == nullptr) {
      require(false, "{} does not apply to {}", to_string(call_.op.kind()), to_string(op_.call.type));
    }
    op_.call.reduction = call_.op.kind();
    op_.reduction = std::move(call_.op);
  }

  void begin(collective kind, bool reads, bool writes) {
    op_.shape.kind = op_.call.kind = kind;
    if (has_root(kind)) take_rank("root");
    take_buffers(reads, writes);
    if (reduces(kind)) take_reduction();
  }

  void set_count(std::uint64_t count) { op_.shape.count = op_.call.count = count; }

  // In place, the output begins `lead` elements after the input.
  void check_overlap(std::optional<std::int64_t> lead, const char* allowed) {
    if (!op_.reads.overlaps(op_.writes)) return;
    op_.shape.in_place = lead && op_.writes.begin == op_.reads.begin + (*lead * op_.call.element_size);
    require(op_.shape.in_place, "the input and the output overlap; {}", allowed);
  }

  void require_equal_counts() const {
    require(call_.input.count() == call_.output.count(), "the input has {} elements, but the output {}",
            call_.input.count(), call_.output.count());
  }

  void whole_buffers(collective kind, bool reads, bool writes) {
    begin(kind, reads, writes);
    if (reads && writes) require_equal_counts();
    set_count(reads ? call_.input.count() : call_.output.count());
    check_overlap(0, "in place they must be the same");
  }

  void check_counts(const std::vector<std::size_t>& counts, std::optional<std::uint64_t> total,
                    const char* role) const {
    require(std::cmp_equal(counts.size(), size_), "there are {} counts for {} ranks", counts.size(), size_);
    require(std::ranges::max(counts) < most_elements, "a count is {}", std::ranges::max(counts));
    const std::uint64_t together = std::reduce(counts.begin(), counts.end());
    if (total)
      require(together == *total, "the counts add up to {}, but the {} has {} elements", together, role, *total);
  }

  void blocks(collective kind, bool reads, bool writes) {
    begin(kind, reads, writes);
    const bool gathers = kind == collective::all_gather || kind == collective::gather;
    const auto [one, all] = gathers ? std::pair(call_.input.count(), call_.output.count())
                                    : std::pair(call_.output.count(), call_.input.count());
    const auto [one_role, all_role] = gathers ? std::pair("input", "output") : std::pair("output", "input");
    std::uint64_t before_own = one * rank_;
    if (call_.verb >= verb::reduce_scatter_v && call_.verb <= verb::scatter_v) {
      check_counts(call_.counts, reads && writes ? std::optional(all) : std::nullopt, all_role);
      require(call_.counts[rank_] == one, "this rank's count is {}, but the {} has {} elements", call_.counts[rank_],
              one_role, one);
      before_own = std::reduce(call_.counts.begin(), call_.counts.begin() + rank_);
      op_.call.form = call_form::uneven;
      op_.call.count = std::accumulate(call_.counts.begin(), call_.counts.end(), std::uint64_t{0}, digest);
      op_.shape.counts = std::move(call_.counts);
    } else {
      require(!(reads && writes) || all == one * size_,
              "the {} has {} elements, so on {} ranks the {} needs {}, but has {}", one_role, one, size_, all_role,
              one * size_, all);
      set_count(one);
    }
    const auto lead = static_cast<std::int64_t>(before_own);
    check_overlap(gathers ? -lead : lead, "in place the smaller must be this rank's block of the larger");
  }

  void scan(collective kind) {
    require(call_.op.kind() != avg, "avg does not apply to a scan: use sum, and divide");
    whole_buffers(kind, true, true);
  }

  void all_to_all() {
    whole_buffers(collective::all_to_all, true, true);
    require(op_.shape.count % size_ == 0, "{} elements do not divide among {} ranks", op_.shape.count, size_);
    set_count(op_.shape.count / size_);
  }

  void uneven_all_to_all() {
    begin(collective::all_to_all, true, true);
    check_counts(call_.counts, call_.input.count(), "input");
    check_counts(call_.output_counts, call_.output.count(), "output");
    require(call_.counts[rank_] == call_.output_counts[rank_], "this rank sends itself {} elements, but expects {}",
            call_.counts[rank_], call_.output_counts[rank_]);
    check_overlap(std::nullopt, "it cannot run in place");
    op_.call.form = call_form::uneven;
    op_.shape.counts = std::move(call_.counts);
    op_.shape.output_counts = std::move(call_.output_counts);
  }

  // The engine has a byte for it to all-reduce.
  void barrier() {
    call_.input = call_.output = {};
    whole_buffers(collective::all_reduce, true, true);
    set_count(1);
    op_.shape.in_place = true;
    op_.call.form = call_form::barrier;
  }

  void split() {
    blocks(collective::all_gather, true, true);
    op_.call.form = call_form::split;
  }

  void message(operation_type type) {
    op_.type = type;
    take_rank("peer");
    take_buffers(type == operation_type::send, type == operation_type::receive);
    set_count(type == operation_type::send ? call_.input.count() : call_.output.count());
  }

  void matched_receive(size_rule rule) {
    require(call_.options.tag == 0, "give the tag in the rondo::match, not in the call_options");
    call_.rank = call_.wanted.source.value_or(rank_);
    message(operation_type::receive);
    require(op_.where == memory::host, "it needs host memory");
    op_.shape.root = call_.wanted.source.value_or(any_source);
    op_.call.tag = call_.wanted.tag.value_or(0);
    op_.takes_any_tag = !call_.wanted.tag;
    op_.size_rule = rule;
    op_.arrival = call_.arrival;
  }

  request& call_;
  int rank_;
  int size_;
  operation& op_;
};

}  // namespace

void interpret(request& call, int rank, int size, operation& op) { interpreter(call, rank, size, op).run(); }

}  // namespace rondo::detail
