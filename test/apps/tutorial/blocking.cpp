#include <rondo/rondo.hpp>

#include <iostream>
#include <vector>

int main() {
  rondo::context context;
  rondo::communicator comm = rondo::async_join(context.get_executor(), rondo::options::from_environment()).get();

  std::vector<int> numbers{1, comm.rank()};
  comm.async_all_reduce(numbers, rondo::sum).get();
  std::cout << "there are " << numbers[0] << " ranks, which add up to " << numbers[1] << '\n';

  comm.async_close().get();
}
