// Counts its own calls of HIP and the bytes of its copies, and prints both as JSON.
#include <cstdio>
#include <hip/hip_runtime.h>
#include <map>
#include <string>

static std::map<std::string, size_t> counts;
static bool has_failed;

#define COUNTED(function, ...) (counts[#function]++, has_failed |= function(__VA_ARGS__) != hipSuccess)

__global__ void scale(double *x) { x[threadIdx.x] *= 2; }
__global__ void shift(double *x) { x[threadIdx.x] += 1; }

int main() {
  constexpr size_t LARGE = 1 << 20;
  constexpr size_t SMALL = 4096;
  char *a = nullptr, *b = nullptr, *pinned = nullptr;
  size_t within = 0;
  hipStream_t stream{};
  COUNTED(hipMalloc, (void **)&a, LARGE);
  COUNTED(hipMalloc, (void **)&b, LARGE);
  COUNTED(hipHostMalloc, (void **)&pinned, SMALL, 0);
  COUNTED(hipStreamCreate, &stream);
  for (size_t step = 0; step < 10; step++) {
    // site: send
    COUNTED(hipMemcpy, a, pinned, SMALL, hipMemcpyHostToDevice);
    // Only the first of these copies is aligned.
    // site: within
    COUNTED(hipMemcpy, b + step, a + 3 * step, LARGE - 31 * step, hipMemcpyDeviceToDevice);
    within += LARGE - 31 * step;
    // site: launch
    scale<<<1, 64, 0, stream>>>((double *)b);
    counts["hipLaunchKernel"]++;
    // site: wait
    COUNTED(hipStreamSynchronize, stream);
    COUNTED(hipMemcpy, pinned, b, SMALL, hipMemcpyDeviceToHost);
  }

  hipGraph_t graph{};
  hipGraphExec_t instance{};
  COUNTED(hipStreamBeginCapture, stream, hipStreamCaptureModeGlobal);
  shift<<<1, 64, 0, stream>>>((double *)a);
  shift<<<1, 64, 0, stream>>>((double *)b);
  counts["hipLaunchKernel"] += 2;
  COUNTED(hipStreamEndCapture, stream, &graph);
  COUNTED(hipGraphInstantiate, &instance, graph, nullptr, nullptr, 0);
  for (int step = 0; step < 3; step++) {
    // site: graph
    COUNTED(hipGraphLaunch, instance, stream);
  }
  COUNTED(hipDeviceSynchronize);

  std::printf("{\"bytes\": [%zu, %zu, %zu], \"calls\": {", 10 * SMALL, 10 * SMALL, within);
  const char *separator = "";
  for (const auto &[name, count] : counts) {
    std::printf("%s\"%s\": %zu", separator, name.c_str(), count);
    separator = ", ";
  }
  std::puts("}}");
  return has_failed;
}
