// queue_hangs CODE_OBJECT [LIBRARY]: uses of a queue that a tool's waits and locks could turn into a hang.
#include "../plain_hsa.h"
#include <dlfcn.h>
#include <thread>

// Fills a queue of the greatest size behind a barrier, which the same thread releases afterwards.
static void fill_greatest_queue(Gpu &gpu) {
  uint32_t size = 0;
  check(hsa_agent_get_info(gpu.agent, HSA_AGENT_INFO_QUEUE_MAX_SIZE, &size));
  check(hsa_queue_destroy(gpu.queue));
  check(hsa_queue_create(gpu.agent, size, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &gpu.queue));
  const Signal gate(1), done(1);
  gpu.barrier(gate, {});
  for (uint32_t packets = 3; packets < size; packets++) gpu.barrier({}, {});
  gpu.launch(1, done);
  hsa_signal_store_screlease(gate, 0);
  done.wait();
}

static const Gpu *loading_gpu;

// The process's first packet comes from another thread, while this one holds the loader's lock and waits for it.
extern "C" void while_loading() {
  const Signal done(1);
  std::thread([&] { loading_gpu->launch(1, done); }).join();
  done.wait();
}

int main(int argc, char **argv) {
  check(hsa_init());
  Gpu gpu(argv[1]);
  if (argc == 2) fill_greatest_queue(gpu);
  loading_gpu = &gpu;
  const bool has_failed = argc == 3 && !dlopen(argv[2], RTLD_NOW);
  loading_gpu = nullptr;
  if (has_failed) return 1;
  std::puts("done");
}
