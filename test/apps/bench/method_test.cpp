#include "apps/bench/method.hpp"

#include <boost/test/unit_test.hpp>

BOOST_AUTO_TEST_SUITE(method_test)

// A library of one rank, whose collectives are copies. In one call it leaves out some elements.
struct faulty_library {
  static int rank() { return 0; }
  static int size() { return 1; }
  static std::vector<float> allocate(std::size_t count) { return std::vector<float>(count); }
  static double slowest(double /*time*/) { return 1000; }

  void repeat(bench::trial& buffers, int calls) {
    for (; calls > 0; --calls) {
      buffers.before_call();
      const std::size_t skipped = left_out(++calls_made);
      std::ranges::copy(buffers.input.subspan(skipped), buffers.output.subspan(skipped).begin());
      buffers.after_call();
    }
  }

  std::size_t (*left_out)(int call);
  int calls_made = 0;
};

void measure_with(std::size_t (*left_out)(int call)) {
  faulty_library library{left_out};
  bench::measure(library, {"all_reduce", "400"});
}

BOOST_AUTO_TEST_CASE(a_call_that_does_nothing_or_only_a_part_is_noticed) {
  BOOST_CHECK_NO_THROW(measure_with([](int) -> std::size_t { return 0; }));
  BOOST_CHECK_THROW(measure_with([](int call) -> std::size_t { return call == 30 ? 100 : 0; }), std::runtime_error);
  BOOST_CHECK_THROW(measure_with([](int call) -> std::size_t { return call > 1 ? 1 : 0; }), std::runtime_error);
}

BOOST_AUTO_TEST_SUITE_END()
