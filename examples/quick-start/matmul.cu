// C = A B for square matrices whose size is a multiple of TILE and of DEPTH. Each thread makes one tile of C.
template <int TILE, int DEPTH>
__global__ void matmul(const float *a, const float *b, float *c, int size) {
  int row = (blockIdx.y * blockDim.y + threadIdx.y) * TILE;
  int column = (blockIdx.x * blockDim.x + threadIdx.x) * TILE;
  if (row >= size || column >= size) return;
  float sums[TILE * TILE] = {};
  for (int start = 0; start < size; start += DEPTH) {
#pragma unroll
    for (int k = start; k < start + DEPTH; k++) {
#pragma unroll
      for (int at = 0; at < TILE * TILE; at++) {
        sums[at] += a[(row + at / TILE) * size + k] * b[k * size + column + at % TILE];
      }
    }
  }
#pragma unroll
  for (int at = 0; at < TILE * TILE; at++) c[(row + at / TILE) * size + column + at % TILE] = sums[at];
}

void (*matmuls[])(const float *, const float *, float *, int) = {
    matmul<4, 8>, matmul<4, 16>, matmul<4, 32>, matmul<8, 8>, matmul<8, 16>, matmul<8, 32>,
};
