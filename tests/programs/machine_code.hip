// HIP kernels: one that prints, one that adds atomically, and one with no fault.

#include <hip/hip_runtime.h>

__global__ void check(const float *cells) {
  if (cells[threadIdx.x] < 0)
    // site: printf
    printf("%f is negative\n", cells[threadIdx.x]);
}

__global__ void add_up(double *total, const double *cells) {
  // site: atomic
  atomicAdd(total, cells[threadIdx.x]);
}

__global__ void copy(float *to, const float *from) { to[threadIdx.x] = from[threadIdx.x]; }

int main() {}
