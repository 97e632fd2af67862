// Kernels with no signal of their own, timed by the program through HIP events. It exits with HSA still loaded.
#include <cstdio>
#include <hip/hip_runtime.h>
#include <vector>

template <class T> __global__ void fill_cells(T *cells, T value) { cells[threadIdx.x] = value; }

int main() {
  std::vector<float> host(1 << 20);
  float *cells = nullptr, milliseconds = 0;
  hipEvent_t start, stop;
  if (hipMalloc(&cells, host.size() * sizeof(float)) || hipEventCreate(&start) || hipEventCreate(&stop)) return 1;
  if (hipMemcpy(cells, host.data(), host.size() * sizeof(float), hipMemcpyHostToDevice)) return 1;
  for (int i = 0; i < 3000; i++) fill_cells<<<3, 64>>>(cells, 1.0F);
  if (hipDeviceSynchronize() || hipEventRecord(start)) return 1;
  for (int i = 0; i < 200; i++) fill_cells<<<5, 64>>>(cells, 2.0F);
  if (hipEventRecord(stop) || hipEventSynchronize(stop) || hipEventElapsedTime(&milliseconds, start, stop)) return 1;
  fill_cells<<<7, 64>>>(cells, 3.0F);
  if (hipDeviceSynchronize()) return 1;
  std::printf("%.0f\n", milliseconds * 1e6);
}
