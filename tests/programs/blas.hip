// A library in the manner of rocBLAS. Its kernel has one wave, which would be a finding in the program's own.
#include <hip/hip_runtime.h>

__global__ void scale_kernel(double *x, double factor) { x[threadIdx.x] *= factor; }

extern "C" int blas_scale(double *x, double factor) {
  scale_kernel<<<1, 64>>>(x, factor);
  return hipDeviceSynchronize();
}

extern "C" int blas_get(double *host, size_t bytes) {
  void *x = nullptr;
  return hipMalloc(&x, bytes) || hipMemcpy(host, x, bytes, hipMemcpyDeviceToHost);
}
