#include <rondo/rondo.hpp>

#include <csignal>
#include <iostream>
#include <vector>

// One step of a job. It counts the ranks that take part.
int count_workers(rondo::communicator& comm) {
  std::vector<int> workers{1};
  comm.async_all_reduce(workers, rondo::sum).get();
  return workers[0];
}

// Some ranks may have finished a step that failed on others, so all go back to the earliest.
int earliest_step(rondo::communicator& comm, int own) {
  std::vector<int> step{own};
  comm.async_all_reduce(step, rondo::min).get();
  return step[0];
}

int main() {
  rondo::context context;
  rondo::communicator comm = rondo::async_join(context.get_executor(), rondo::options::from_environment()).get();
  const bool is_victim = comm.rank() == 1;

  int step = 0;
  int workers = 0;
  while (step < 10) {
    try {
      for (step = earliest_step(comm, step); step < 10; ++step) {
        if (is_victim && step == 5) std::raise(SIGKILL);
        workers = count_workers(comm);
      }
    } catch (const rondo::error& failure) {
      std::cout << failure.what() << '\n';
      comm = comm.async_recover().get();
    }
  }

  std::cout << "finished as rank " << comm.rank() << " of " << workers << '\n';
  comm.async_close().get();
}
