// Steps until the current folder has a file `stop`. After its first step it makes a file `ready` with its pid. Its kernels
// have no signals of their own.
#include <cstdio>
#include <fstream>
#include <hip/hip_runtime.h>
#include <unistd.h>
#include <vector>

__global__ void keep_cells(float *cells) { cells[threadIdx.x] *= 1; }

int main() {
  std::vector<float> host(4096, 1);
  float *cells = nullptr;
  const size_t bytes = host.size() * sizeof(float);
  if (hipMalloc(&cells, bytes) || hipMemcpy(cells, host.data(), bytes, hipMemcpyHostToDevice)) return 1;
  for (long step = 0; access("stop", F_OK) != 0; step++) {
    // site: wide
    for (int i = 0; i < 8; i++) keep_cells<<<4, 64>>>(cells);
    if (hipDeviceSynchronize()) return 1;
    if (step == 0) std::ofstream("ready") << getpid() << '\n';
  }
  std::printf("%zu\n", host.size());
}
