#include <torch/extension.h>

__global__ void saxpy_kernel(float a, const float* x, const float* y, float* out, int64_t count) {
  int64_t at = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (at < count) out[at] = a * x[at] + y[at];
}

torch::Tensor saxpy(double a, torch::Tensor x, torch::Tensor y) {
  auto out = torch::empty_like(x);
  saxpy_kernel<<<(x.numel() + 255) / 256, 256>>>(a, x.data_ptr<float>(), y.data_ptr<float>(),
                                                 out.data_ptr<float>(), x.numel());
  return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("saxpy", &saxpy); }
