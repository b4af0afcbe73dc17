// Kernels with one flaw each, on a line that a comment marks, and a twin without it.
// Every kernel has 16,384 blocks of 32 × 32 threads, and so 524,288 warps.

#include <cub/warp/warp_reduce.cuh>

#include "common.cuh"

constexpr int SIDE = 4096, TILE = 32, STEPS = 256, PRIVATE_FLOATS = 32;

__device__ inline int place() {
  return ((blockIdx.y * gridDim.x + blockIdx.x) * TILE + threadIdx.y) * TILE + threadIdx.x;
}

template <bool flawed> __global__ void gather(const float *in, float *out) {
  int at = flawed ? place() % SIDE * SIDE + place() / SIDE : place();
  float value = in[at];  // uncoalesced
  out[place()] = value;
}

template <bool flawed> __global__ void transpose(const float *in, float *out) {
  __shared__ float tile[TILE][TILE + !flawed];
  tile[threadIdx.y][threadIdx.x] = in[place()];
  __syncthreads();
  float value = tile[threadIdx.x][threadIdx.y];  // bank-conflicts
  out[place()] = value;
}

// A thread in every warp takes the branch, or all threads of a warp in every block.
template <bool flawed> __global__ void branch(const float *in, float *out) {
  float value = in[place()];
  if ((flawed ? threadIdx.x : threadIdx.y) == 0) {
#pragma unroll 16
    for (int step = 0; step < STEPS; step++) value = value * value + 1;  // divergence
  }
  out[place()] = value;
}

// An array that is indexed by a variable cannot stay in registers.
template <bool flawed> __global__ void spill(const float *in, float *out, int stride) {
  float own[PRIVATE_FLOATS], value = in[place()];
#pragma unroll
  for (int i = 0; i < PRIVATE_FLOATS; i++) own[i] = value + i;  // spills
#pragma unroll
  for (int i = 0; i < 2 * PRIVATE_FLOATS; i++)
    value *= own[(flawed ? i * stride : i) % unsigned{PRIVATE_FLOATS}];  // spills
  out[place()] = value;
}

// All of its instructions are the library's, or come from these lines.
__global__ void reduce(const float *in, float *out) {
  __shared__ cub::WarpReduce<float>::TempStorage storage[TILE];
  float sum = cub::WarpReduce<float>(storage[threadIdx.y]).Sum(__ldg(in + place()));
  out[place()] = expf(sum);
}

template <bool flawed> void launch_all(int times) {
  float *in = device_array<float>(SIDE * SIDE), *out = device_array<float>(SIDE * SIDE);
  CUDA(cudaMemset(in, 0, SIDE * SIDE * sizeof(float)));
  dim3 grid(SIDE / TILE, SIDE / TILE), block(TILE, TILE);
  for (int i = 0; i < times; i++) {
    gather<flawed><<<grid, block>>>(in, out);
    transpose<flawed><<<grid, block>>>(in, out);
    branch<flawed><<<grid, block>>>(in, out);
    spill<flawed><<<grid, block>>>(in, out, 3);
    reduce<<<grid, block>>>(in, out);
  }
  finish();
}

int main(int argc, char **argv) {
  int times = argc > 2 ? std::atoi(argv[2]) : 1;
  return run_mode(argc, argv,
                  {{"flawed", [=] { launch_all<true>(times); }},
                   {"fixed", [=] { launch_all<false>(times); }}});
}
