// Gloo's entry in the benchmarks, for all-reduce. Its arguments begin with a folder to meet in and the interface to
// use, and its rank comes from RONDO_RANK and RONDO_SIZE, so that whatever starts Rondo's ranks can start its own.

#include "apps/bench/method.hpp"

#include <gloo/allreduce.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

namespace {

int number_in(const char* variable) {
  const char* const text = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): no other thread exists yet.
  if (text == nullptr) throw std::invalid_argument(std::string(variable) + " is not set");
  return std::stoi(text);
}

class gloo_library {
 public:
  gloo_library(const std::string& folder, const std::string& interface)
      : context_(std::make_shared<gloo::rendezvous::Context>(number_in("RONDO_RANK"), number_in("RONDO_SIZE"))) {
    gloo::transport::tcp::attr where;
    where.iface = interface;
    where.ai_family = AF_INET;
    auto device = gloo::transport::tcp::CreateDevice(where);
    gloo::rendezvous::FileStore store(folder);
    context_->connectFullMesh(store, device);
  }

  int rank() const { return context_->rank; }
  int size() const { return context_->size; }
  std::vector<float> allocate(std::size_t count) const { return std::vector<float>(count); }

  double slowest(double time) const {
    double most = 0;
    all_reduce(&time, &most, 1, &gloo::max<double>);
    return most;
  }

  void repeat(bench::trial& buffers, int calls) const {
    for (int call = 0; call < calls; ++call) {
      buffers.before_call();
      all_reduce(buffers.input.data(), buffers.output.data(), buffers.work.count, &gloo::sum<float>);
      buffers.after_call();
    }
  }

 private:
  template <class T>
  void all_reduce(T* in, T* out, std::size_t count, void (*op)(void*, const void*, const void*, std::size_t)) const {
    gloo::AllreduceOptions options(context_);
    options.setInput(in, count);
    options.setOutput(out, count);
    options.setReduceFunction(op);
    gloo::allreduce(options);
  }

  std::shared_ptr<gloo::rendezvous::Context> context_;
};

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  gloo_library library(arguments.at(0), arguments.at(1));
  bench::measure(library, {arguments.begin() + 2, arguments.end()});
  library.slowest(0);
}
