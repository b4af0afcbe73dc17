// Kernels that write to memory which is not plainly their own.
#include <sys/wait.h>
#include <unistd.h>

#include "odd.cuh"

// The host takes every other step itself.
void beside_host(unsigned *hash) {
  *hash = 0;
  for (int turn = 0; turn < TURNS; turn++) {
    step<<<1, 32>>>(hash, 1);
    finish();
    *hash = mix(*hash, 2);
  }
  report(*hash == hash_of({1, 2}), TURNS);
}

void pinned() {
  unsigned *hash;
  CUDA(cudaMallocHost(&hash, sizeof *hash));
  beside_host(hash);
}

__global__ void step_through(unsigned **hash) { **hash = mix(**hash, 1); }

// The kernel's argument does not show that it reaches the host.
void pinned_behind_pointer() {
  unsigned *hash, **pointer = zeroed<unsigned *>();
  CUDA(cudaMallocHost(&hash, sizeof *hash));
  *hash = 0;
  CUDA(cudaMemcpy(pointer, &hash, sizeof hash, cudaMemcpyDefault));
  for (int turn = 0; turn < TURNS; turn++) step_through<<<1, 1>>>(pointer);
  report(fetch(hash) == hash_of({1}), TURNS);
}

void registered() {
  auto *hash = static_cast<unsigned *>(aligned_alloc(4096, 4096));
  CUDA(cudaHostRegister(hash, 4096, cudaHostRegisterDefault));
  beside_host(hash);
}

// A GPU with neither HMM nor ATS needs it registered.
void pageable() {
  int is_reached;
  CUDA(cudaDeviceGetAttribute(&is_reached, cudaDevAttrPageableMemoryAccess, 0));
  fact("is_reached", is_reached);
  if (is_reached)
    beside_host(new unsigned);
  else
    registered();
}

void managed() {
  unsigned *hash;
  CUDA(cudaMallocManaged(&hash, sizeof *hash));
  beside_host(hash);
}

void stream_ordered() {
  cudaStream_t stream = new_stream();
  unsigned *hash = zeroed<unsigned>(), *copy;
  for (int turn = 0; turn < TURNS; turn++) {
    CUDA(cudaMallocAsync(&copy, 1 << 20, stream));
    CUDA(cudaMemcpyAsync(copy, hash, sizeof *hash, cudaMemcpyDefault, stream));
    step<<<1, 32, 0, stream>>>(copy, 1);
    CUDA(cudaMemcpyAsync(hash, copy, sizeof *hash, cudaMemcpyDefault, stream));
    CUDA(cudaFreeAsync(copy, stream));
  }
  report(fetch(hash) == hash_of({1}), TURNS);
}

// Memory is mapped and unmapped for each turn, as PyTorch's expandable segments do.
void mapped() {
  unsigned *hash = zeroed<unsigned>();
  CUmemAllocationProp kind = {};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  size_t size;
  CUdeviceptr address;
  DRIVER(cuMemGetAllocationGranularity(&size, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  DRIVER(cuMemAddressReserve(&address, size, 0, 0, 0));
  auto *copy = reinterpret_cast<unsigned *>(address);
  for (int turn = 0; turn < TURNS; turn++) {
    CUmemGenericAllocationHandle memory;
    DRIVER(cuMemCreate(&memory, size, &kind, 0));
    DRIVER(cuMemMap(address, size, 0, memory, 0));
    DRIVER(cuMemSetAccess(address, size, &access, 1));
    CUDA(cudaMemcpy(copy, hash, sizeof *hash, cudaMemcpyDefault));
    step<<<1, 32>>>(copy, 1);
    CUDA(cudaMemcpy(hash, copy, sizeof *hash, cudaMemcpyDefault));
    finish();
    DRIVER(cuMemUnmap(address, size));
    DRIVER(cuMemRelease(memory));
  }
  report(fetch(hash) == hash_of({1}), TURNS);
}

// A child works on its parent's memory.
void ipc() {
  int ends[2], status;
  cudaIpcMemHandle_t handle;
  if (pipe(ends)) std::exit(97);
  if (fork() == 0) {
    alarm(20);
    unsigned *hash;
    if (read(ends[0], &handle, sizeof handle) != sizeof handle) std::exit(97);
    CUDA(cudaIpcOpenMemHandle(reinterpret_cast<void **>(&hash), handle, cudaIpcMemLazyEnablePeerAccess));
    for (int turn = 0; turn < TURNS; turn++) step<<<1, 32>>>(hash, 1);
    finish();
    std::exit(0);
  }
  unsigned *hash = zeroed<unsigned>();
  CUDA(cudaIpcGetMemHandle(&handle, hash));
  if (write(ends[1], &handle, sizeof handle) != sizeof handle) std::exit(97);
  wait(&status);
  report(status == 0 && fetch(hash) == hash_of({1}), TURNS);
}

// CUPTI crashes if it replays the first kernel after a copy within the GPU.
void device_copy() {
  const size_t count = 1 << 19;
  unsigned *hash = zeroed<unsigned>(count), *copy = zeroed<unsigned>(count);
  for (int turn = 0; turn < TURNS; turn++) {
    CUDA(cudaMemcpyAsync(copy, hash, count * sizeof *hash, cudaMemcpyDeviceToDevice));
    step<<<1, 32>>>(copy, 1);
    std::swap(hash, copy);
  }
  report(fetch(hash) == hash_of({1}), TURNS);
}

int main(int argc, char **argv) {
  return run_mode(argc, argv,
                  {{"pinned", pinned},
                   {"pinned-pointer", pinned_behind_pointer},
                   {"registered", registered},
                   {"pageable", pageable},
                   {"managed", managed},
                   {"stream-ordered", stream_ordered},
                   {"mapped", mapped},
                   {"device-copy", device_copy},
                   {"ipc", ipc}});
}
