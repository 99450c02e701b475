#include <rondo/rondo.hpp>

#include <boost/asio.hpp>

#include <iostream>
#include <vector>

namespace asio = boost::asio;

asio::awaitable<void> work() {
  auto executor = co_await asio::this_coro::executor;
  rondo::communicator comm = co_await rondo::async_join(executor, rondo::options::from_environment());

  const std::vector<int> own{10 * comm.rank()};
  std::vector<int> all(comm.size());
  std::vector<int> largest(1);
  rondo::future<void> gathered = comm.async_all_gather(own, all);
  rondo::future<void> reduced = comm.async_all_reduce(own, largest, rondo::max);
  co_await gathered;  // Both have been running since their calls.
  co_await reduced;

  if (comm.rank() == 0) {
    for (const int each : all) std::cout << each << ' ';
    std::cout << "has the maximum " << largest[0] << '\n';
  }
  co_await comm.async_close();
}

int main() {
  asio::io_context io;
  std::future<void> done = asio::co_spawn(io, work(), asio::use_future);
  io.run();
  done.get();  // Throws what work() threw.
}
