// Devices and peers. They are small ones, so that a kernel's grid is small too.

#include "test/support/cuda/emulator/streams.hpp"

// With core.h alone, clang asks for a symbol that a libfmt built by g++ has under another name.
#include <fmt/format.h>

#include <strings.h>

using namespace rondo::test::emulator;

namespace {

std::string pci_bus_id(int device) { return fmt::format("0000:{:02X}:00.0", device + 1); }

int attribute_of(const call& c, cudaDeviceAttr attribute, int device) {
  c.require_device(device);
  switch (attribute) {
    case cudaDevAttrMultiProcessorCount:
    case cudaDevAttrAsyncEngineCount: return 2;
    case cudaDevAttrMaxThreadsPerBlock:
    case cudaDevAttrMaxThreadsPerMultiProcessor: return 1024;
    case cudaDevAttrWarpSize: return 32;
    case cudaDevAttrComputeCapabilityMajor: return 8;
    case cudaDevAttrPciBusId: return device + 1;
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrConcurrentManagedAccess:
    case cudaDevAttrHostRegisterSupported:
    case cudaDevAttrCanUseHostPointerForRegisteredMem:
    case cudaDevAttrMemoryPoolsSupported: return 1;
    case cudaDevAttrPageableMemoryAccess: return c.m.chosen.pageable_access;
    case cudaDevAttrIpcEventSupport: return c.m.chosen.ipc;
    case cudaDevAttrComputeCapabilityMinor:
    case cudaDevAttrComputeMode:
    case cudaDevAttrPciDeviceId:
    case cudaDevAttrPciDomainId: return 0;
    default: c.violate(fmt::format("attribute {} is not emulated", static_cast<int>(attribute)));
  }
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaRuntimeGetVersion(int* version) {
  return serve(__func__, [&](call&) { *version = CUDART_VERSION; });
}

cudaError_t cudaDriverGetVersion(int* version) {
  return serve(__func__, [&](call& c) { *version = c.m.chosen.devices > 0 ? CUDART_VERSION : 0; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return serve(__func__, [&](call& c) { *count = c.m.chosen.devices; });
}

cudaError_t cudaGetDevice(int* device) {
  return serve(__func__, [&](call& c) { *device = c.device; });
}

cudaError_t cudaSetDevice(int device) {
  return serve(__func__, [&](call& c) {
    c.require_device(device);
    this_thread().device = device;
    this_thread().has_context = true;
    c.m.counted.contexts.set(device);
  });
}

cudaError_t cudaDeviceSynchronize() {
  return serve(__func__, [&](call& c) {
    c.require_no_capture();
    await_device(c, c.device);
    c.require_no_fault(c.device);
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return serve(__func__, [&](call& c) { *value = attribute_of(c, attribute, device); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return serve(__func__, [&](call& c) {
    *properties = {.name = "Emulated GPU"};
    properties->totalGlobalMem = device_capacity;
    fmt::format_to_n(properties->uuid.bytes, sizeof(properties->uuid.bytes), "emulated-gpu-{:03}", device);
    for (const auto& [field, attribute] :
         {std::pair{&cudaDeviceProp::multiProcessorCount, cudaDevAttrMultiProcessorCount},
          {&cudaDeviceProp::asyncEngineCount, cudaDevAttrAsyncEngineCount},
          {&cudaDeviceProp::maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock},
          {&cudaDeviceProp::maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor},
          {&cudaDeviceProp::warpSize, cudaDevAttrWarpSize},
          {&cudaDeviceProp::major, cudaDevAttrComputeCapabilityMajor},
          {&cudaDeviceProp::pciBusID, cudaDevAttrPciBusId},
          {&cudaDeviceProp::unifiedAddressing, cudaDevAttrUnifiedAddressing},
          {&cudaDeviceProp::canMapHostMemory, cudaDevAttrCanMapHostMemory},
          {&cudaDeviceProp::managedMemory, cudaDevAttrManagedMemory}}) {
      properties->*field = attribute_of(c, attribute, device);
    }
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return serve(__func__, [&](call&) {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = -5;
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  return serve(__func__, [&](call& c) {
    c.require_device(device);
    require(size > 0);
    text[pci_bus_id(device).copy(text, size - 1)] = '\0';
  });
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* text) {
  return serve(__func__, [&](call& c) {
    int found = 0;
    while (found < c.m.chosen.devices && ::strcasecmp(pci_bus_id(found).c_str(), text) != 0) ++found;
    c.require_device(found);
    *device = found;
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return serve(__func__, [&](call& c) {
    c.require_device(device);
    c.require_device(peer);
    *can = c.m.chosen.peer_access && device != peer;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return serve(__func__, [&](call& c) {
    c.require_device(peer);
    c.require_no_fault(c.device);
    require(flags == 0);
    require(peer != c.device, cudaErrorInvalidDevice);
    require(c.m.chosen.peer_access, cudaErrorPeerAccessUnsupported);
    require(c.m.devices[c.device].peers.insert(peer).second, cudaErrorPeerAccessAlreadyEnabled);
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return serve(__func__,
               [&](call& c) { require(c.m.devices[c.device].peers.erase(peer) == 1, cudaErrorPeerAccessNotEnabled); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
