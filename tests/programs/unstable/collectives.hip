// Two ranks in one process, each on a GPU of its own, and then one rank that joins by its id.
#include <cstdio>
#include <hip/hip_runtime.h>
#include <rccl/rccl.h>

#define CHECK(call) \
  if ((call) != 0) return __LINE__

int main() {
  constexpr size_t COUNT = 1 << 16;
  const int gpus[] = {0, 1};
  ncclComm_t ranks[2];
  double *sent[2], *received[2];
  CHECK(ncclCommInitAll(ranks, 2, gpus));
  for (int gpu : gpus) {
    CHECK(hipSetDevice(gpu));
    CHECK(hipMalloc(&sent[gpu], COUNT * sizeof(double)));
    CHECK(hipMalloc(&received[gpu], 2 * COUNT * sizeof(double)));
  }
  for (int step = 0; step < 5; step++) {
    CHECK(ncclGroupStart());
    // site: gather
    for (int gpu : gpus) CHECK(ncclAllGather(sent[gpu], received[gpu], COUNT, ncclDouble, ranks[gpu], nullptr));
    CHECK(ncclGroupEnd());
  }

  ncclUniqueId id;
  ncclComm_t alone;
  CHECK(ncclGetUniqueId(&id));
  CHECK(ncclCommInitRank(&alone, 1, id, 0));
  // site: reduce
  CHECK(ncclAllReduce(sent[1], received[1], COUNT, ncclFloat, ncclSum, alone, nullptr));
  for (int gpu : gpus) CHECK(hipSetDevice(gpu) || hipDeviceSynchronize());
  std::puts("done");
}
