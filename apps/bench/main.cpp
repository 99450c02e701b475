// Rondo's entry in the benchmarks: the public API, with the settings of the environment.

#include <rondo/rondo.hpp>

#include "apps/bench/method.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>

#include <ctime>
#include <fstream>
#include <numeric>
#include <thread>

namespace {

namespace asio = boost::asio;

constexpr const char* usage =
    "Usage: rondo-bench [--allocate] COLLECTIVE BYTES...   time a collective with co_await, as one rank of a job\n"
    "       rondo-bench --blocking COLLECTIVE BYTES...     the same with get(), on a rondo::context\n"
    "       rondo-bench --warm-up BYTES                    print the microseconds of the join, as call 0, and of each "
    "of\n"
    "                                                      the first 12 all-reduces\n"
    "       rondo-bench --outstanding CALLS...             start so many small all-reduces at once, and print the\n"
    "                                                      microseconds until all have completed\n"
    "       rondo-bench --working MICROSECONDS             have rank 0 work so long between small all-reduces, and\n"
    "                                                      print the percent of all ranks' CPU time that is that work\n"
    "       rondo-bench --memory BYTES                     all-reduce in place, and print the most KiB that a rank\n"
    "                                                      holds besides its buffer (PSS)\n"
    "       rondo-bench --idle SECONDS                     wait so long for rank 0, and print the most percent of a "
    "core\n"
    "                                                      that a rank used meanwhile\n"
    "`./run bench` runs it beside the other libraries.\n";

rondo::future<void> start(rondo::communicator& comm, const bench::trial& buffers) {
  const std::span<float> input = buffers.input;
  const std::span<float> output = buffers.output;
  switch (buffers.work.kind) {
    case bench::collective::broadcast: return comm.async_broadcast(output, 0);
    case bench::collective::all_gather: return comm.async_all_gather(input, output);
    case bench::collective::reduce_scatter: return comm.async_reduce_scatter(input, output, rondo::sum);
    case bench::collective::all_to_all: return comm.async_all_to_all(input, output);
    case bench::collective::all_reduce: break;
  }
  return comm.async_all_reduce(input, output, rondo::sum);
}

// A coroutine on an `io_context` that this thread runs.
class awaiting {
 public:
  asio::any_io_executor get_executor() { return io_.get_executor(); }

  template <class T>
  T wait(rondo::future<T> pending) {
    while (!pending.ready()) io_.run_one();
    return pending.get();
  }

  void repeat(rondo::communicator& comm, bench::trial& buffers, int calls) {
    bool is_done = false;
    asio::co_spawn(io_, loop(comm, buffers, calls), [&](const std::exception_ptr& thrown) {
      if (thrown) std::rethrow_exception(thrown);
      is_done = true;
    });
    while (!is_done) io_.run_one();
  }

 private:
  static asio::awaitable<void> loop(rondo::communicator& comm, bench::trial& buffers, int calls) {
    for (int call = 0; call < calls; ++call) {
      buffers.before_call();
      co_await start(comm, buffers);
      buffers.after_call();
    }
  }

  asio::io_context io_;
};

struct blocking : rondo::context {
  template <class T>
  static T wait(rondo::future<T> pending) {
    return pending.get();
  }

  static void repeat(rondo::communicator& comm, bench::trial& buffers, int calls) {
    for (int call = 0; call < calls; ++call) {
      buffers.before_call();
      start(comm, buffers).get();
      buffers.after_call();
    }
  }
};

template <class Style>
struct library_in {
  int rank() const { return comm.rank(); }
  int size() const { return comm.size(); }
  std::vector<float> allocate(std::size_t count) { return std::vector<float>(count); }
  void repeat(bench::trial& buffers, int calls) { style.repeat(comm, buffers, calls); }
  void close() { style.wait(comm.async_close()); }

  double slowest(double time) { return reduced(time, rondo::max); }
  double reduced(double own, rondo::reduction_kind op) {
    style.wait(comm.async_all_reduce(std::span(&own, 1), op));
    return own;
  }

  Style style;
  rondo::communicator comm = style.wait(rondo::async_join(style.get_executor(), rondo::options::from_environment()));
};

using rondo_library = library_in<awaiting>;

struct allocating_library : rondo_library {
  rondo::shared_buffer<float> allocate(std::size_t count) { return comm.allocate<float>(count); }
};

double resident_kibibytes() {
  std::ifstream table("/proc/self/smaps_rollup");
  double kibibytes = 0;
  for (std::string word; table >> word;) {
    if (word == "Pss:" && table >> kibibytes) return kibibytes;
  }
  throw std::runtime_error("/proc/self/smaps_rollup has no Pss");
}

void measure_memory(rondo_library& library, std::size_t bytes) {
  std::vector<float> data(bytes / sizeof(float), 1);
  for (int call = 0; call < 2; ++call) library.style.wait(library.comm.async_all_reduce(data, rondo::sum));
  if (data.back() != static_cast<float>(library.size() * library.size())) throw std::runtime_error("wrong result");
  library.slowest(0);
  const double most = library.slowest(resident_kibibytes() - (static_cast<double>(bytes) / 1024));
  if (library.rank() == 0) std::cout << bytes << ' ' << most << '\n';
}

void measure_idling(rondo_library& library, int seconds) {
  const std::clock_t before = std::clock();
  if (library.rank() == 0) std::this_thread::sleep_for(std::chrono::seconds(seconds));
  library.slowest(0);
  const double most = library.slowest(100.0 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / seconds);
  if (library.rank() == 0) std::cout << seconds << ' ' << most << '\n';
}

void measure_outstanding(rondo_library& library, int calls) {
  std::vector<int> data(calls);
  std::array<double, 5> times{};
  for (double& time : times) {
    std::iota(data.begin(), data.end(), 0);
    library.slowest(0);
    const auto began = std::chrono::steady_clock::now();
    std::vector<rondo::future<void>> all;
    all.reserve(calls);
    // Each rank begins once the one before has started them all, or most would be over as soon as they start.
    rondo::communicator& comm = library.comm;
    if (comm.rank() > 0) library.style.wait(comm.async_recv({}, comm.rank() - 1));
    for (int& each : data) all.push_back(comm.async_all_reduce(std::span(&each, 1), rondo::sum));
    if (comm.rank() + 1 < comm.size()) library.style.wait(comm.async_send({}, comm.rank() + 1));
    for (rondo::future<void>& each : all) library.style.wait(std::move(each));
    time = library.slowest(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began).count());
    for (int i = 0; i < calls; ++i) {
      if (data[i] != i * library.size()) throw std::runtime_error("wrong result");
    }
  }
  std::ranges::sort(times);
  if (library.rank() == 0) std::cout << calls << ' ' << times[times.size() / 2] << '\n';
}

// By the process's own CPU time, which stands still while a quota holds it back.
void measure_working(rondo_library& library, int microseconds) {
  constexpr int calls = 4000;
  const std::clock_t work = std::clock_t{microseconds} * CLOCKS_PER_SEC / 1'000'000;
  library.slowest(0);
  const std::clock_t before = std::clock();
  for (int call = 0; call < calls; ++call) {
    for (const std::clock_t began = std::clock(); library.rank() == 0 && std::clock() - began < work;) {
    }
    library.slowest(0);
  }
  const double used = library.reduced(static_cast<double>(std::clock() - before), rondo::sum);
  if (library.rank() == 0) std::cout << microseconds << ' ' << 100.0 * static_cast<double>(work) * calls / used << '\n';
}

void measure_warm_up(std::size_t bytes) {
  auto began = std::chrono::steady_clock::now();
  rondo_library library;
  std::vector<float> data(bytes / sizeof(float));
  for (int call = 0; call <= 12; ++call) {
    if (call > 0) library.style.wait(library.comm.async_all_reduce(data, rondo::sum));
    const auto ended = std::chrono::steady_clock::now();
    const std::chrono::duration<double, std::micro> taken = ended - std::exchange(began, ended);
    if (library.rank() == 0) std::cout << call << ' ' << taken.count() << '\n';
  }
  library.close();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments == std::vector<std::string>{"--version"}) {
    std::cout << "rondo-bench " RONDO_VERSION_STRING "\n";
    return 0;
  }
  if (arguments.size() < 2) {
    std::cout << usage;
    return arguments == std::vector<std::string>{"--help"} ? 0 : 2;
  }
  const std::vector<std::string> rest(arguments.begin() + 1, arguments.end());
  if (arguments[0] == "--blocking") {
    library_in<blocking> library;
    bench::measure(library, rest);
    library.close();
    return 0;
  }
  if (arguments[0] == "--warm-up") {
    measure_warm_up(std::stoull(arguments[1]));
    return 0;
  }
  allocating_library library;
  if (arguments[0] == "--memory") {
    measure_memory(library, std::stoull(arguments[1]));
  } else if (arguments[0] == "--idle") {
    measure_idling(library, std::stoi(arguments[1]));
  } else if (arguments[0] == "--outstanding") {
    for (const std::string& calls : rest) measure_outstanding(library, std::stoi(calls));
  } else if (arguments[0] == "--working") {
    measure_working(library, std::stoi(arguments[1]));
  } else if (arguments[0] == "--allocate") {
    bench::measure(library, rest);
  } else {
    bench::measure<rondo_library>(library, arguments);
  }
  library.close();
} catch (const std::exception& trouble) {
  std::cerr << "rondo-bench: " << trouble.what() << '\n';
  return 1;
}
