// Data-parallel training that outlives its processes. Kill any rank, and the others go on; start another with
// --join, and it catches up:
//
//   export RONDO_SECRET=...
//   rondo-run -n 4 --keep-going elastic_training --pause 5
//   RONDO_ROOT=<the members' addresses, as printed> elastic_training --join --pause 5

#include "apps/common/program.hpp"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace {

namespace asio = boost::asio;

// A network with one hidden layer learns which points of a square lie inside a circle. Each hidden unit has a weight
// for x, one for y, a bias, and a weight in the output, whose own bias comes last.
constexpr std::size_t hidden_units = 16;
constexpr std::size_t weight_count = (4 * hidden_units) + 1;
constexpr int batch_size = 64;
constexpr float learning_rate = 0.5F;

struct model {
  std::array<float, weight_count> weights{};
  std::array<std::int64_t, 1> step{};
};

// What a step sums over the ranks: the gradient, then these.
enum field : std::size_t { loss = weight_count, applicants, field_count };
using step_sums = std::array<float, field_count>;

model initial_model() {
  model fresh;
  std::minstd_rand random(1);
  std::ranges::generate(fresh.weights, [&] { return std::uniform_real_distribution(-1.0F, 1.0F)(random); });
  return fresh;
}

// The cross-entropy of this rank's next batch, and its gradient.
step_sums backpropagate(const model& net, int rank) {
  std::seed_seq seed{net.step[0], std::int64_t{rank}};
  std::minstd_rand random(seed);
  std::uniform_real_distribution coordinate(-2.0F, 2.0F);
  step_sums sums{};
  for (int sample = 0; sample < batch_size; ++sample) {
    const std::array input{coordinate(random), coordinate(random), 1.0F};
    const bool is_inside = std::hypot(input[0], input[1]) < 1.6F;
    std::array<float, hidden_units> hidden{};
    float logit = net.weights.back();
    for (std::size_t unit = 0; unit < hidden_units; ++unit) {
      hidden[unit] = std::tanh(std::inner_product(input.begin(), input.end(), &net.weights[4 * unit], 0.0F));
      logit += hidden[unit] * net.weights[(4 * unit) + 3];
    }
    sums[loss] += std::log1p(std::exp(is_inside ? -logit : logit));

    const float slope = (1 / (1 + std::exp(-logit))) - (is_inside ? 1.0F : 0.0F);
    sums[weight_count - 1] += slope;
    for (std::size_t unit = 0; unit < hidden_units; ++unit) {
      const float inner_slope = slope * net.weights[(4 * unit) + 3] * (1 - (hidden[unit] * hidden[unit]));
      for (std::size_t each = 0; each < input.size(); ++each) sums[(4 * unit) + each] += inner_slope * input[each];
      sums[(4 * unit) + 3] += slope * hidden[unit];
    }
  }
  return sums;
}

template <class... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{}\n", fmt::format(format, std::forward<Args>(args)...));
  std::fflush(stdout);
}

// A failure may leave some ranks a step ahead of the others, and a newcomer has nothing. All take the latest model.
asio::awaitable<void> catch_up(rondo::communicator& comm, model& net) {
  std::vector<std::int64_t> steps(comm.size());
  co_await comm.async_all_gather(net.step, steps);
  const auto latest = std::ranges::max_element(steps);
  // What a failed collective has written is unspecified, so it writes to a copy.
  model received{.step = {*latest}};
  co_await comm.async_broadcast(net.weights, received.weights, static_cast<int>(latest - steps.begin()));
  net = received;
  say("process {} is rank {} of {} from step {}, at {}", ::getpid(), comm.rank(), comm.size(), net.step[0],
      comm.address_of(comm.rank()));
}

struct training_settings {
  std::int64_t steps = 2000;
  int pause_ms = 0;
  int fewest_ranks = 1;
};

// Returns true when training is over, and false when a newcomer is waiting.
asio::awaitable<bool> train(rondo::communicator& comm, model& net, training_settings plan) {
  asio::steady_timer pause(comm.get_executor());
  while (net.step[0] < plan.steps || comm.size() < plan.fewest_ranks) {
    step_sums sums = backpropagate(net, comm.rank());
    // Riding on the gradient, the count reaches all ranks in the same step, at no cost.
    sums[applicants] = static_cast<float>(comm.applicants());
    co_await comm.async_all_reduce(sums, rondo::sum);

    const auto samples = static_cast<float>(batch_size * comm.size());
    for (std::size_t each = 0; each < weight_count; ++each) net.weights[each] -= learning_rate * sums[each] / samples;
    if (net.step[0]++ % 200 == 0 && comm.rank() == 0)
      say("step {}: loss {:.4f}", net.step[0] - 1, sums[loss] / samples);
    if (sums[applicants] > 0) co_return false;
    pause.expires_after(std::chrono::milliseconds(plan.pause_ms));
    co_await pause.async_wait(asio::use_awaitable);
  }
  co_return true;
}

asio::awaitable<bool> take_part(rondo::options settings, bool is_newcomer, training_settings plan) {
  const auto executor = co_await asio::this_coro::executor;
  auto joined = is_newcomer ? rondo::async_join_running(executor, settings) : rondo::async_join(executor, settings);
  rondo::communicator comm = co_await joined;
  model net = initial_model();
  for (;;) {
    bool has_failed = false;
    try {
      co_await catch_up(comm, net);
      if (co_await train(comm, net, plan)) break;
    } catch (const rondo::error& trouble) {
      say("recovering: {}", trouble.what());
      has_failed = true;
    }
    auto successor = has_failed ? comm.async_recover() : comm.async_admit();
    comm = co_await successor;
  }
  // The training is over, so a rank that dies now is no loss.
  co_await comm.async_close(asio::as_tuple(asio::use_awaitable));
  say("done after {} steps: loss {:.4f}, sum of weights {}", net.step[0], backpropagate(net, -1)[loss] / batch_size,
      std::accumulate(net.weights.begin(), net.weights.end(), 0.0));
  co_return true;
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded_main(
      "elastic_training", "Trains a small network on ranks that come and go.", argc, argv,
      [](CLI::App& app, auto parse) {
        training_settings plan;
        bool is_newcomer = false;
        app.add_option("--steps", plan.steps, "Steps to train for")->check(CLI::PositiveNumber)->capture_default_str();
        app.add_option("--pause", plan.pause_ms, "Milliseconds to rest after each step")->check(CLI::NonNegativeNumber);
        app.add_option("--until-ranks", plan.fewest_ranks, "Train on until the job has this many ranks");
        app.add_flag("--join", is_newcomer, "Join the running job that RONDO_ROOT names any members of");
        parse();
        return apps::run_alone(take_part(rondo::options::from_environment(), is_newcomer, plan));
      });
}
