// A ring all-reduce from end to end: first a few numbers, step by step, then a large buffer, checked and timed.

#include "apps/common/buffer.hpp"
#include "apps/common/program.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <future>

namespace {

namespace asio = boost::asio;
using seconds = std::chrono::duration<double>;

struct demo_settings {
  std::uint64_t bytes = std::uint64_t{16} << 20U;
  int iterations = 5;
};

// Rondo logs each plan that it makes, at the level `trace`. This keeps the steps, and prints what the user asked for.
std::shared_ptr<std::vector<std::string>> capture_steps(rondo::options& settings) {
  auto steps = std::make_shared<std::vector<std::string>>();
  settings.log_sink = [steps, wanted = settings.log_level, rank = settings.rank](rondo::log_level level,
                                                                                 std::string_view text) {
    constexpr std::string_view prefix = "step: ";
    if (text.starts_with(prefix)) steps->emplace_back(text.substr(prefix.size()));
    if (level >= wanted) fmt::print(stderr, "[rank {}] {}\n", rank, text);
  };
  settings.log_level = rondo::log_level::trace;
  return steps;
}

asio::awaitable<bool> show_small(rondo::communicator& comm, std::vector<std::string>& steps) {
  constexpr int most_shown = 8;
  const std::vector<int> input(std::min(comm.size(), most_shown), comm.rank() + 1);
  std::vector<int> output(input.size());
  co_await comm.async_all_reduce(input, output, rondo::sum);
  const std::vector<std::string> own_steps = std::exchange(steps, {});

  // Rank 0 shows what every rank really got.
  std::vector<int> all(output.size() * comm.size());
  co_await comm.async_all_gather(output, all);
  if (comm.rank() == 0) {
    fmt::print("Summing across {} ranks:\n", comm.size());
    for (int rank = 0; rank < std::min(comm.size(), most_shown); ++rank) {
      fmt::print("  rank {}: [{}] -> [{}]\n", rank, fmt::join(std::vector(input.size(), rank + 1), ", "),
                 fmt::join(std::span(all).subspan(rank * output.size(), output.size()), ", "));
    }
    if (comm.size() <= most_shown) fmt::print("\nRank 0's steps:\n  {}\n\n", fmt::join(own_steps, "\n  "));
  }
  co_return std::ranges::count(all, comm.size() * (comm.size() + 1) / 2) == std::ssize(all);
}

asio::awaitable<bool> time_large(rondo::communicator& comm, demo_settings demo) {
  // Whole numbers, so that the sum is exact in any order.
  const auto pattern = [](std::size_t i) { return static_cast<float>(i % 251); };
  const auto ranks = static_cast<float>(comm.size());
  std::vector<float> input = apps::make_buffer<float>(demo.bytes / sizeof(float));
  std::vector<float> output = apps::make_buffer<float>(input.size());
  for (std::size_t i = 0; i < input.size(); ++i) input[i] = pattern(i) + static_cast<float>(comm.rank());

  std::vector<double> times(demo.iterations);
  std::uint64_t wrong = 0;
  std::uint64_t sent = 0;
  for (double& time : times) {
    std::ranges::fill(output, -1.0F);
    co_await comm.async_barrier();
    const std::uint64_t sent_before = comm.stats().bytes_sent;
    const auto start = std::chrono::steady_clock::now();
    co_await comm.async_all_reduce(input, output, rondo::sum);
    time = seconds(std::chrono::steady_clock::now() - start).count();
    sent = comm.stats().bytes_sent - sent_before;
    co_await comm.async_barrier();
    for (std::size_t i = 0; i < output.size(); ++i)
      wrong += output[i] != (pattern(i) * ranks) + (ranks * (ranks - 1) / 2) ? 1 : 0;
  }
  co_await comm.async_all_reduce(times, rondo::max);
  co_await comm.async_all_reduce(std::span(&wrong, 1), rondo::sum);

  if (comm.rank() == 0) {
    std::ranges::sort(times);
    const double time = times[times.size() / 2];
    const auto bytes = static_cast<double>(input.size() * sizeof(float));
    const std::optional<rondo::transport> link = comm.stats().peers[1 % comm.size()].link;
    fmt::print("All-reduce of {} bytes of float32{}: {:.3f} ms (median of {}), bus bandwidth {:.3f} GB/s\n", bytes,
               link ? fmt::format(" over {}", to_string(*link)) : "", time * 1e3, times.size(),
               bytes * 2 * (ranks - 1) / ranks / time / 1e9);
    fmt::print("Rank 0 sent {} bytes, {:.3f} of the buffer; 2(N-1)/N is {:.3f}\n", sent,
               static_cast<double>(sent) / bytes, 2 * (ranks - 1) / ranks);
  }
  if (wrong > 0) fmt::print(stderr, "WRONG: {} elements differ from the reference\n", wrong);
  co_return wrong == 0;
}

asio::awaitable<bool> run_rank(rondo::options settings, demo_settings demo) {
  const auto steps = capture_steps(settings);
  rondo::communicator comm = co_await rondo::async_join(co_await asio::this_coro::executor, settings);
  const bool small_is_right = co_await show_small(comm, *steps);
  const bool large_is_right = co_await time_large(comm, demo);
  co_await comm.async_close();
  const bool is_right = small_is_right && large_is_right;
  if (comm.rank() == 0) fmt::print("{}\n", is_right ? "Result verified on every rank." : "WRONG RESULT");
  co_return is_right;
}

// A thread and an io_context for each rank. They meet by a unique id, on loopback.
bool run_local_ranks(int size, rondo::options settings, demo_settings demo) {
  settings.socket_ifname = "=lo";
  settings.advertise.clear();
  settings.abort_flag.emplace();
  const rondo::unique_id id = rondo::unique_id::create(settings);
  std::vector<std::future<bool>> ranks;
  ranks.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    ranks.push_back(std::async(std::launch::async, [&, rank] {
      try {
        return apps::run_alone(run_rank(id.options_for(rank, size, settings), demo));
      } catch (const std::exception& trouble) {
        if (!settings.abort_flag->is_set()) fmt::print(stderr, "ring_demo: rank {}: {}\n", rank, trouble.what());
        settings.abort_flag->set();
        return false;
      }
    }));
  }
  return std::ranges::count_if(ranks, [](std::future<bool>& rank) { return rank.get(); }) == size;
}

}  // namespace

int main(int argc, char** argv) {
  constexpr const char* purpose =
      "Shows a ring all-reduce step by step, then checks and times a large one.\n"
      "Alone it runs local ranks. Under a launcher, or with --rank, --size and --root, it is one rank of a job.\n"
      "The exit status is 0 only if the result was verified.";
  return apps::guarded_main("ring_demo", purpose, argc, argv, [](CLI::App& app, auto parse) {
    demo_settings demo;
    int local_ranks = 4;
    const apps::job_flags job(app);
    app.add_option("-n,--local-ranks", local_ranks, "How many ranks to run when alone")
        ->check(CLI::Range(1, 1024))
        ->capture_default_str();
    app.add_option("-b,--bytes", demo.bytes, "The size of the large buffer")
        ->transform(apps::byte_count())
        ->check(CLI::Range(4UL, 1UL << 40U))
        ->default_str("16M");
    app.add_option("-i,--iterations", demo.iterations, "How often to time it")
        ->check(CLI::Range(1, 1'000'000))
        ->capture_default_str();
    parse();

    rondo::options defaults;
    defaults.algorithm = rondo::algorithm::ring;
    const rondo::options settings = job.options(defaults);
    return settings.size == 0 ? run_local_ranks(local_ranks, settings, demo)
                              : apps::run_alone(run_rank(settings, demo));
  });
}
