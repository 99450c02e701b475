// Times and checks one collective over a range of sizes, with the flags, columns and formulas of nccl-tests.

#include "apps/common/program.hpp"
#include "apps/perf/workload.hpp"

#include <charconv>
#include <cstdio>
#include <numeric>

namespace {

namespace asio = boost::asio;
using perf::measurement;

struct sweep {
  std::string collective;
  std::uint64_t smallest = std::uint64_t{32} << 20U;
  std::uint64_t largest = std::uint64_t{32} << 20U;
  std::uint64_t increment = std::uint64_t{1} << 20U;
  std::uint64_t factor = 1;
  int iterations = 20;
  int warm_ups = 5;
  int checks = 1;
  std::vector<rondo::dtype> types;
  std::vector<rondo::reduction_kind> ops;
  int root = 0;
  perf::placement buffers = perf::placement::private_memory;
  bool is_keyed = false;
  bool json = false;
};

struct timing {
  std::uint64_t bytes = 0;
  std::uint64_t count = 0;
  double microseconds = 0;
  double algorithm_gb_per_s = 0;
  double bus_gb_per_s = 0;
  std::optional<std::uint64_t> wrong;
};

asio::awaitable<timing> measure(rondo::communicator& comm, const sweep& plan, measurement what) {
  perf::workload work(comm, what);
  timing result{work.bytes(), work.count()};
  for (int i = 0; i < plan.warm_ups; ++i) co_await work.start();
  co_await comm.async_barrier();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < plan.iterations; ++i) co_await work.start();
  result.microseconds =
      std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / plan.iterations;
  co_await comm.async_all_reduce(std::span(&result.microseconds, 1), rondo::max);
  result.algorithm_gb_per_s = static_cast<double>(result.bytes) / result.microseconds / 1e3;
  result.bus_gb_per_s = result.algorithm_gb_per_s * work.bus_factor();

  std::uint64_t wrong = 0;
  for (int i = 0; i < plan.checks; ++i) {
    work.fill();
    co_await work.start();
    wrong += work.count_wrong();
  }
  co_await comm.async_all_reduce(std::span(&wrong, 1), rondo::sum);
  if (plan.checks > 0) result.wrong = wrong;
  co_return result;
}

class report {
 public:
  report(const sweep& plan, int ranks) : plan_(plan), ranks_(ranks) {}

  void heading() const {
    if (plan_.json) return;
    fmt::print("# {} on {} ranks{}: {} warm-up and {} timed iterations; times are the slowest rank's mean\n#\n",
               plan_.collective, ranks_, plan_.buffers == perf::placement::gpu ? ", on GPUs" : "", plan_.warm_ups,
               plan_.iterations);
    fmt::print("#{:53}{:^36}{:^36}\n", "", "out-of-place", "in-place");
    fmt::print("#{:>11} {:>13} {:>11} {:>8} {:>6}{}{}\n", "size", "count", "type", "redop", "root",
               columns("time", "algbw", "busbw", "#wrong"), columns("time", "algbw", "busbw", "#wrong"));
    fmt::print("#{:>11} {:>13} {:27}{}{}\n", "(B)", "(elements)", "", columns("(us)", "(GB/s)", "(GB/s)", ""),
               columns("(us)", "(GB/s)", "(GB/s)", ""));
  }

  void row(const measurement& what, const timing& apart, const timing& in_place) {
    const std::string_view op = perf::reduces(what.kind) ? to_string(what.op) : "none";
    const int root = perf::has_root(what.kind) ? what.root : -1;
    if (plan_.json) {
      fmt::print(
          R"({{"collective":"{}","ranks":{},"bytes":{},"count":{},"type":"{}","redop":"{}","root":{},{},"in_place":{{{}}}}})"
          "\n",
          plan_.collective, ranks_, apart.bytes, apart.count, to_string(what.type), op, root, as_json(apart),
          as_json(in_place));
    } else {
      fmt::print("{:12} {:13} {:>11} {:>8} {:6}{}{}\n", apart.bytes, apart.count, to_string(what.type), op, root,
                 as_columns(apart), as_columns(in_place));
    }
    std::fflush(stdout);
    bus_gb_per_s_.insert(bus_gb_per_s_.end(), {apart.bus_gb_per_s, in_place.bus_gb_per_s});
  }

  void footing(std::uint64_t wrong) const {
    if (plan_.json) return;
    fmt::print("# Out of bounds values : {}\n",
               plan_.checks == 0 ? "N/A" : fmt::format("{} {}", wrong, wrong == 0 ? "OK" : "FAILED"));
    fmt::print("# Avg bus bandwidth    : {:.4g}\n",
               std::reduce(bus_gb_per_s_.begin(), bus_gb_per_s_.end()) / static_cast<double>(bus_gb_per_s_.size()));
  }

 private:
  static std::string columns(const auto& time, const auto& algorithm, const auto& bus, const auto& wrong) {
    return fmt::format(" {:>11} {:>7} {:>7} {:>7}", time, algorithm, bus, wrong);
  }
  static std::string as_columns(const timing& run) {
    const auto fixed = [](double value) { return fmt::format("{:.2f}", value); };
    return columns(fixed(run.microseconds), fixed(run.algorithm_gb_per_s), fixed(run.bus_gb_per_s),
                   run.wrong ? std::to_string(*run.wrong) : "N/A");
  }
  static std::string as_json(const timing& run) {
    return fmt::format(R"("time_us":{:.3f},"algbw_gbps":{:.6g},"busbw_gbps":{:.6g},"wrong":{})", run.microseconds,
                       run.algorithm_gb_per_s, run.bus_gb_per_s, run.wrong ? std::to_string(*run.wrong) : "null");
  }

  const sweep& plan_;
  int ranks_;
  std::vector<double> bus_gb_per_s_;
};

std::vector<measurement> measurements_of(const sweep& plan) {
  const perf::pattern kind = perf::pattern_names().at(plan.collective);
  std::vector<measurement> all;
  for (const rondo::dtype type : plan.types) {
    for (const rondo::reduction_kind op : std::span(plan.ops).first(perf::reduces(kind) ? plan.ops.size() : 1)) {
      // Asked for by name, it gets Rondo's own error.
      if (perf::reduces(kind) && !perf::applies_to(op, type) && plan.types.size() * plan.ops.size() > 1) continue;
      for (std::uint64_t bytes = plan.smallest; bytes <= plan.largest;
           bytes = plan.factor > 1 ? std::max<std::uint64_t>(bytes * plan.factor, 1) : bytes + plan.increment) {
        all.push_back({kind, bytes, type, op, plan.root, false, plan.buffers, plan.is_keyed});
      }
    }
  }
  return all;
}

asio::awaitable<bool> run_sweep(rondo::options settings, const sweep& plan) {
  rondo::communicator comm = co_await rondo::async_join(co_await asio::this_coro::executor, settings);
  report table(plan, comm.size());
  if (comm.rank() == 0) table.heading();
  std::uint64_t wrong = 0;
  for (measurement what : measurements_of(plan)) {
    const timing apart = co_await measure(comm, plan, what);
    what.in_place = true;
    const timing in_place = co_await measure(comm, plan, what);
    wrong += apart.wrong.value_or(0) + in_place.wrong.value_or(0);
    if (comm.rank() == 0) table.row(what, apart, in_place);
  }
  if (comm.rank() == 0) table.footing(wrong);
  co_await comm.async_close();
  co_return wrong == 0;
}

// The value of `Enum`, up to `last`, that has this name; or all of them.
template <class Enum>
std::vector<Enum> chosen(const char* flag, const std::string& name, Enum last) {
  const std::map<std::string, std::string> nccl_names{{"half", "float16"}, {"float", "float32"}, {"double", "float64"}};
  const std::string wanted = nccl_names.contains(name) ? nccl_names.at(name) : name;
  std::vector<Enum> found;
  std::string known;
  for (int number = 0; number <= static_cast<int>(last); ++number) {
    const auto value = static_cast<Enum>(number);
    if (to_string(value) == "opaque") continue;
    if (wanted == "all" || wanted == to_string(value)) found.push_back(value);
    known += fmt::format("{}, ", to_string(value));
  }
  if (found.empty()) throw CLI::ValidationError(flag, fmt::format("{} is not one of {}all", name, known));
  return found;
}

std::optional<int> gpu_named(const std::string& device) {
  if (device == "cuda") return std::nullopt;
  if (device.starts_with("cuda:")) {
    int index = -1;
    const char* const end = device.data() + device.size();
    if (std::from_chars(device.data() + 5, end, index).ptr == end && index >= 0) return index;
  }
  throw CLI::ValidationError("--device", device + " is not cpu, cuda or cuda:N");
}

}  // namespace

int main(int argc, char** argv) {
  constexpr const char* purpose =
      "Times and checks a collective, as one rank of a job: rondo-run -n 4 rondo-perf all_reduce -b 8 -e 128M -f 4\n"
      "The exit status is 0 only if no result was wrong.";
  return apps::guarded_main("rondo-perf", purpose, argc, argv, [](CLI::App& app, auto parse) {
    sweep plan;
    std::string type = "float32";
    std::string op = "sum";
    std::string device = "cpu";
    bool allocate = false;
    const CLI::Range sane_size(0UL, 1UL << 44U);
    app.add_option("collective", plan.collective)
        ->required()
        ->transform(CLI::IsMember(perf::pattern_names(), CLI::ignore_case, CLI::ignore_underscore));
    const CLI::Option* const smallest = app.add_option("-b,--minbytes", plan.smallest, "The first size")
                                            ->transform(apps::byte_count())
                                            ->check(sane_size)
                                            ->default_str("32M");
    const CLI::Option* const largest = app.add_option("-e,--maxbytes", plan.largest, "The last size")
                                           ->transform(apps::byte_count())
                                           ->check(sane_size)
                                           ->default_str("32M");
    app.add_option("-i,--stepbytes", plan.increment, "Added to each size")
        ->transform(apps::byte_count())
        ->check(CLI::Range(1UL, 1UL << 44U))
        ->default_str("1M");
    app.add_option("-f,--stepfactor", plan.factor, "Multiplies each size instead")->check(CLI::Range(1, 65536));
    app.add_option("-n,--iters", plan.iterations, "Timed iterations")
        ->check(CLI::Range(1, 1 << 30))
        ->capture_default_str();
    app.add_option("-w,--warmup_iters", plan.warm_ups, "Iterations before those")
        ->check(CLI::Range(0, 1 << 30))
        ->capture_default_str();
    app.add_option("-d,--datatype", type, "An element type, or all")->capture_default_str();
    app.add_option("-o,--op", op, "A reduction, or all")->capture_default_str();
    app.add_option("-r,--root", plan.root, "The root rank")->capture_default_str();
    app.add_option("-c,--check", plan.checks, "Checked iterations; 0 for none")
        ->check(CLI::Range(0, 1 << 30))
        ->capture_default_str();
    app.add_flag("--allocate", allocate, "Use buffers from communicator::allocate");
    app.add_option("--device", device, "Where the buffers are: cpu, cuda (the ranks take the GPUs in turn) or cuda:N")
        ->capture_default_str();
    app.add_flag("--keyed", plan.is_keyed, "Give each call a key, as a server would");
    app.add_flag("--json", plan.json, "Print one JSON object a line");
    parse();

    plan.types = chosen("--datatype", type, rondo::dtype::complex128);
    plan.ops = chosen("--op", op, rondo::bit_xor);
    if (largest->empty()) plan.largest = std::max(plan.largest, plan.smallest);
    if (smallest->empty()) plan.smallest = std::min(plan.largest, plan.smallest);
    if (plan.smallest > plan.largest) throw CLI::ValidationError("--minbytes", "it is larger than --maxbytes");
    if (plan.is_keyed && plan.collective == "sendrecv")
      throw CLI::ValidationError("--keyed", "only collectives have keys");
    const rondo::options settings = rondo::options::from_environment();
    if (allocate) plan.buffers = perf::placement::shared_memory;
    if (device != "cpu") {
      if (plan.is_keyed) throw CLI::ValidationError("--keyed", "keys are for host memory, so it needs --device cpu");
      if (allocate) throw CLI::ValidationError("--allocate", "it gives host memory, so it needs --device cpu");
      perf::choose_gpu(gpu_named(device), settings.rank);
      plan.buffers = perf::placement::gpu;
    }
    return apps::run_alone(run_sweep(settings, plan));
  });
}
