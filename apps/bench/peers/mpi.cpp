// Any MPI's entry in the benchmarks, through its blocking calls.

#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include "apps/bench/method.hpp"

#include <mpi.h>

namespace {

struct mpi_library {
  int rank() const {
    int value = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &value);
    return value;
  }
  int size() const {
    int value = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &value);
    return value;
  }
  std::vector<float> allocate(std::size_t count) const { return std::vector<float>(count); }

  double slowest(double time) const {
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return time;
  }

  void repeat(bench::trial& buffers, int calls) const {
    const bench::job& work = buffers.work;
    const auto count = static_cast<int>(work.count);
    const auto block = static_cast<int>(work.block());
    float* const in = buffers.input.data();
    float* const out = buffers.output.data();
    for (int call = 0; call < calls; ++call) {
      buffers.before_call();
      switch (work.kind) {
        case bench::collective::all_reduce: MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); break;
        case bench::collective::broadcast: MPI_Bcast(out, count, MPI_FLOAT, 0, MPI_COMM_WORLD); break;
        case bench::collective::all_gather:
          MPI_Allgather(in, block, MPI_FLOAT, out, block, MPI_FLOAT, MPI_COMM_WORLD);
          break;
        case bench::collective::reduce_scatter:
          MPI_Reduce_scatter_block(in, out, block, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
          break;
        case bench::collective::all_to_all:
          MPI_Alltoall(in, block, MPI_FLOAT, out, block, MPI_FLOAT, MPI_COMM_WORLD);
          break;
      }
      buffers.after_call();
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  mpi_library library;
  bench::measure(library, {argv + 1, argv + argc});
  MPI_Finalize();
}
