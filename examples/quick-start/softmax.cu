// The softmax of each row of a matrix, in place. Each thread keeps one row in its registers.
template <int WIDTH>
__global__ void softmax(float *matrix, int rows) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float values[WIDTH], largest = -INFINITY, sum = 0;
#pragma unroll
  for (int at = 0; at < WIDTH; at++) largest = fmaxf(largest, values[at] = matrix[row * WIDTH + at]);
#pragma unroll
  for (int at = 0; at < WIDTH; at++) sum += values[at] = expf(values[at] - largest);
#pragma unroll
  for (int at = 0; at < WIDTH; at++) matrix[row * WIDTH + at] = values[at] / sum;
}

void (*softmaxes[])(float *, int) = {softmax<32>, softmax<64>, softmax<96>, softmax<128>, softmax<192>, softmax<256>};
