#pragma once

#include "test/support/local_job.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/test/unit_test.hpp>

#include <numeric>

namespace rondo::test {

inline options with_fallback() {
  options settings = test_options(transport::ib);
  settings.transports.push_back(transport::tcp);
  return settings;
}

/// Two ranks on a context that the test runs by hand. Rank 0 has the RDMA adapters whose names begin with `a`, and rank
/// 1 those with `b`.
class two_hosts {
 public:
  explicit two_hosts(options settings = with_fallback(), const std::function<void(options&)>& for_rank_1 = {},
                     const char* adapters_of_rank_0 = "a") {
    settings.log_sink = [this](log_level, std::string_view text) { log += text; };
    const unique_id id = unique_id::create(settings);
    std::array each{id.options_for(0, 2, settings), id.options_for(1, 2, settings)};
    each[0].ib_hca = adapters_of_rank_0;
    each[1].ib_hca = "b";
    if (for_rank_1) for_rank_1(each[1]);
    std::array joins{async_join(io_.get_executor(), each[0]), async_join(io_.get_executor(), each[1])};
    for (future<communicator>& join : joins) ranks_.push_back(finish(std::move(join)));
  }

  /// Calls `midway` once some of the data has crossed.
  void all_reduce(std::size_t count, const std::function<void()>& midway = {}) {
    std::array<std::vector<int>, 2> data{std::vector<int>(count), std::vector<int>(count, 1)};
    std::iota(data[0].begin(), data[0].end(), 0);
    const registration pinned = ranks_[0].register_buffer(data[0]);
    const std::uint64_t before = ranks_[0].stats().bytes_received;
    std::array calls{ranks_[0].async_all_reduce(data[0], sum), ranks_[1].async_all_reduce(data[1], sum)};
    if (midway) {
      while (ranks_[0].stats().bytes_received == before) io_.run_one();
      BOOST_REQUIRE(!calls[0].ready());
      midway();
    }
    finish(when_all(std::move(calls[0]), std::move(calls[1])));
    int expected = 0;
    BOOST_TEST((data[0] == data[1] && std::ranges::all_of(data[0], [&](int value) { return value == ++expected; })));
  }

  void run_for(std::chrono::milliseconds time) { io_.run_for(time); }
  peer_stats link_of(int rank) const { return ranks_.at(rank).stats().peers.at(1 - rank); }
  bool runs_on(int rank, std::string_view words) const {
    return link_of(rank).link_reason.find(words) != std::string::npos;
  }

  std::string log;

 private:
  template <class Result>
  Result finish(future<Result> pending) {
    while (!pending.ready()) io_.run_one();
    return pending.get();
  }

  asio::io_context io_;
  std::vector<communicator> ranks_;
};

}  // namespace rondo::test
