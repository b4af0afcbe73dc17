// light MILLISECONDS: a steady loop of one graph and one kernel, with a new graph and
// a new allocation halfway.
#include "common.cuh"

constexpr int NODES = 20;

__global__ void node() { spin_for(20000); }
__global__ void eager() { spin_for(400000); }

cudaGraphExec_t capture(cudaStream_t stream) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch(node, NODES, stream);
  CUDA(cudaStreamEndCapture(stream, &graph));
  CUDA(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  return executable;
}

int main(int, char **argv) {
  cudaStream_t stream = new_stream();
  long long steps = 0, start = monotonic();
  for (int half = 1; half <= 2; half++) {
    cudaGraphExec_t graph = capture(stream);
    void *memory;
    CUDA(cudaMalloc(&memory, 3 << 20));
    for (; monotonic() - start < std::atoll(argv[1]) * MILLISECOND * half / 2; steps++) {
      CUDA(cudaGraphLaunch(graph, stream));
      launch(eager, 1, stream);
      CUDA(cudaStreamSynchronize(stream));
    }
    CUDA(cudaFree(memory));
  }
  fact("steps", steps);
  fact("loop_ns", monotonic() - start);
}
