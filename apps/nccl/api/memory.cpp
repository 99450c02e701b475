// Allocating and registering.

#include <rondo/cuda.hpp>

#include "apps/nccl/api/entry.hpp"
#include "apps/nccl/device.hpp"
#include "apps/nccl/registry.hpp"

using namespace rondo::nccl;

extern "C" {

ncclResult_t ncclMemAlloc(void** ptr, size_t size) {
  return guarded(__func__, [&] {
    void*& result = pointee(ptr, "ptr");
    result = allocate(size);
  });
}
RONDO_NCCL_TWIN(ncclMemAlloc);

ncclResult_t ncclMemFree(void* ptr) {
  return guarded(__func__, [&] { deallocate(ptr); });
}
RONDO_NCCL_TWIN(ncclMemFree);

ncclResult_t ncclCommRegister(ncclComm_t comm, void* buff, size_t size, void** handle) {
  return guarded(__func__, [&] {
    void*& result = pointee(handle, "handle");
    require(buff != nullptr || size == 0, "the buffer is null");
    const auto owner = lookup(comm);
    const rondo::const_buffer_view range(buff, size, rondo::dtype::uint8,
                                         memory_at(buff, owner->settings.device) == memory::device
                                             ? rondo::cuda::stream(nullptr)
                                             : rondo::device_stream());
    auto made = std::make_shared<rondo::registration>(owner->usable().register_buffer(range));
    result = as_pointer<void*>(owner->registrations.add(std::move(made)));
  });
}
RONDO_NCCL_TWIN(ncclCommRegister);

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* handle) {
  return guarded(__func__, [&] {
    const auto owner = lookup(comm);
    require(handle == nullptr || owner->registrations.take(as_number(handle)),
            "the handle is no registration of this communicator");
  });
}
RONDO_NCCL_TWIN(ncclCommDeregister);
}
