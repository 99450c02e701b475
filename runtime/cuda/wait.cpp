#include <rondo/detail/cuda_wait.hpp>

#include "runtime/async/io_core.hpp"
#include "runtime/cuda/stream_service.hpp"

namespace rondo::detail {
namespace {

class stream_wait final : public io_core, public std::enable_shared_from_this<stream_wait> {
 public:
  explicit stream_wait(const asio::any_io_executor& executor)
      : io_core(executor), room_(stream_service::of(executor).waits()) {}

  void start(cudaStream_t stream, completion<> done) { room_->wait(stream, shared_from_this(), std::move(done)); }

  void cancel(const void* id, cancel_reason /*reason*/) noexcept override { room_->cancel(id); }

 private:
  std::shared_ptr<stream_service::waiting_room> room_;
};

}  // namespace

std::shared_ptr<operation_owner> make_stream_wait(const asio::any_io_executor& executor) {
  return io_core::make<stream_wait>(executor);
}

void start_stream_wait(operation_owner& wait, cuda::stream_handle stream, completion<> done) {
  static_cast<stream_wait&>(wait).start(stream, std::move(done));
}

}  // namespace rondo::detail
