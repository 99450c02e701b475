#include "test/support/skip.hpp"

#include <boost/test/unit_test.hpp>

#include <iostream>
#include <set>

namespace {

constexpr int skipped_status = 77;
std::set<boost::unit_test::test_unit_id> skipped_cases;

struct case_counter final : boost::unit_test::test_observer {
  void test_start(boost::unit_test::counter_t cases, boost::unit_test::test_unit_id /*root*/) override {
    total = cases;
  }
  std::size_t total = 0;
};

}  // namespace

void rondo::test::skip(std::string_view reason) {
  std::cout << "skipped " << boost::unit_test::framework::current_test_case().full_name() << ": " << reason << '\n';
  skipped_cases.insert(boost::unit_test::framework::current_test_case_id());
}

int main(int argc, char** argv) {
  case_counter cases;
  boost::unit_test::framework::register_observer(cases);
  const int status = boost::unit_test::unit_test_main([] { return true; }, argc, argv);
  return status == 0 && !skipped_cases.empty() && skipped_cases.size() == cases.total ? skipped_status : status;
}
