// managed MODE: moves managed memory to and fro, by faults or by prefetches, in known amounts.
#include <unistd.h>

#include "common.cuh"

constexpr size_t BYTES = 64 << 20, SMALL_BYTES = 16 << 20;
constexpr int TURNS = 3;

__global__ void add_one(int *numbers) { numbers[blockIdx.x * size_t(256) + threadIdx.x]++; }
__global__ void only_once(int *numbers) { numbers[blockIdx.x * size_t(256) + threadIdx.x]++; }

constexpr int SIDE = 4096;
static_assert(SIDE * SIDE * sizeof(int) == BYTES);

// Its blocks cut across pages, so they fault in thousands of small pieces.
__global__ void stencil(const int *from, int *to) {
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
  to[y * SIDE + x] = from[y * SIDE + x] + from[(y + 1) % SIDE * SIDE + x];
}

int *written_by_host(size_t bytes) {
  int *numbers;
  CUDA(cudaMallocManaged(&numbers, bytes));
  for (size_t i = 0; i < bytes / sizeof(int); i++) numbers[i] = 0;
  return numbers;
}

void prefetch(int *numbers, size_t bytes, bool to_gpu) {
#if CUDART_VERSION >= 13000
  cudaMemLocation place{to_gpu ? cudaMemLocationTypeDevice : cudaMemLocationTypeHost, 0};
  CUDA(cudaMemPrefetchAsync(numbers, bytes, place, 0));
#else
  CUDA(cudaMemPrefetchAsync(numbers, bytes, to_gpu ? 0 : cudaCpuDeviceId));
#endif
}

void to_and_fro(bool prefetches) {
  int *large = written_by_host(BYTES), *small = written_by_host(SMALL_BYTES);
  fact("large", (long long)large);
  fact("small", (long long)small);
  if (prefetches) prefetch(small, SMALL_BYTES, true);
  only_once<<<SMALL_BYTES / 1024, 256>>>(small);
  for (int turn = 0; turn < TURNS; turn++) {
    if (prefetches) prefetch(large, BYTES, true);
    for (int step = 0; step < 5; step++) add_one<<<BYTES / 1024, 256>>>(large);
    if (prefetches) prefetch(large, BYTES, false);
    finish();
    for (size_t i = 0; i < BYTES / sizeof(int); i++) large[i]++;
  }
  fact("last", large[BYTES / sizeof(int) - 1]);
}

void in_pieces() {
  int *from = written_by_host(BYTES), *to = written_by_host(BYTES);
  for (int turn = 0; turn < TURNS; turn++) {
    stencil<<<dim3(SIDE / 32, SIDE / 8), dim3(32, 8)>>>(from, to);
    finish();
    for (int i = 0; i < SIDE * SIDE; i++) from[i]++;
  }
}

int main(int argc, char **argv) {
  auto sudden = [] {
    to_and_fro(false);
    _exit(0);
  };
  return run_mode(argc, argv,
                  {{"faults", [] { to_and_fro(false); }},
                   {"prefetches", [] { to_and_fro(true); }},
                   {"stencil", in_pieces},
                   {"_exit", sudden}});
}
