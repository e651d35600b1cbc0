// Exits 0 if its kernel ran, 1 if the driver has no code of it for this GPU, and 2 for any other failure.
#include <cuda_runtime.h>

__global__ void write_answer(int *place) { *place = 42; }

int main() {
  int *place, answer = 0;
  if (cudaMalloc(&place, sizeof answer) != cudaSuccess) return 2;
  write_answer<<<1, 1>>>(place);
  if (cudaGetLastError() == cudaErrorNoKernelImageForDevice) return 1;
  cudaMemcpy(&answer, place, sizeof answer, cudaMemcpyDeviceToHost);
  return answer == 42 ? 0 : 2;
}
