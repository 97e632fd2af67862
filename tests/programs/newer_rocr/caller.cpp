// caller CODE_OBJECT SCENARIO: makes the calls that programs make on a ROCr after 7.2.
#include "../plain_hsa.h"
#include "api.h"
#include <string>

namespace {

void launch_on(Gpu &gpu, hsa_queue_t *queue, uint32_t width) {
  hsa_queue_t *const own = gpu.queue;
  gpu.queue = queue;
  for (int launch = 0; launch < 300; launch++) gpu.launch(width);
  gpu.drain();
  gpu.queue = own;
  check(hsa_queue_destroy(queue));
}

// The second request is refused, and the others still get their queues.
void described_queues(Gpu &gpu, decltype(&hsa_amd_queue_create) create) {
  const uint32_t mask[] = {0xff00ff, 0x3};
  QueueRequest requests[3];
  requests[0].ring_bytes = requests[2].ring_bytes = 64 * 64;
  requests[1].ring_bytes = 100 * 64;
  requests[2].priority = HSA_AMD_QUEUE_PRIORITY_HIGH;
  requests[2].cu_mask = mask;
  requests[2].cu_mask_bits = 64;
  const hsa_status_t status = create(gpu.agent, requests, 3);
  std::printf("%#x %d\n", status, static_cast<int>(requests[1].queue == nullptr));
  launch_on(gpu, requests[0].queue, 1);
  launch_on(gpu, requests[2].queue, 2);
}

void extended_dispatches(const Gpu &gpu) {
  const Signal done(1);
  ExtendedDispatch packet;
  packet.workgroup[0] = 64, packet.workgroup[1] = 2, packet.workgroup[2] = 1;
  packet.cluster[0] = 4, packet.cluster[1] = 1, packet.cluster[2] = 3;
  packet.clusters_x = 5, packet.clusters_y = 7, packet.clusters_z = 2;
  packet.kernel = gpu.kernel;
  for (int launch = 0; launch < 40; launch++) {
    packet.done = launch % 2 == 0 ? hsa_signal_t{} : done;
    gpu.publish(gpu.reserve(), packet);
    if (launch % 2 != 0) done.wait_and_reset();
  }
}

void submit(BatchOperation *operations, uint32_t count) {
  const Signal done(count);
  for (uint32_t index = 0; index < count; index++) operations[index].done = done;
  check(hsa_amd_memory_async_batch_copy(operations, count, 0, nullptr));
  done.wait();
}

// Each copy has its own size.
void batch_copies(const Gpu &gpu, bool is_indirect) {
  const Agent cpu(HSA_DEVICE_TYPE_CPU);
  char *host = cpu.allocate(1 << 20), *device = gpu.allocate(1 << 20);
  check(hsa_amd_agents_allow_access(1, &gpu.agent, nullptr, host));
  BatchOperation alone;
  alone.source = host, alone.source_agent = cpu.agent, alone.bytes = 1000;
  alone.destination = device, alone.destination_agent = gpu.agent.handle;
  if (is_indirect) alone.kind = INDIRECT_SOURCE, alone.source = static_cast<void *>(&host);
  submit(&alone, 1);
  if (is_indirect) return;

  void *in_host[] = {host, host + 8192}, *in_device[] = {device, device + 8192};
  const hsa_agent_t cpus[] = {cpu.agent, cpu.agent}, gpus[] = {gpu.agent, gpu.agent};
  const uint64_t sizes[] = {2000, 3000};
  BatchOperation both[2];
  both[0].entries = 2, both[0].source = static_cast<void *>(in_device), both[0].source_agent = gpu.agent;
  both[0].destination = static_cast<void *>(in_host), both[0].destination_agent = reinterpret_cast<uint64_t>(cpus);
  both[0].bytes = reinterpret_cast<uint64_t>(sizes);
  both[1] = alone, both[1].kind = BROADCAST, both[1].entries = 2, both[1].bytes = 4000;
  both[1].destination = static_cast<void *>(in_device), both[1].destination_agent = reinterpret_cast<uint64_t>(gpus);
  submit(both, 2);
}

void heap_then_kernel(Gpu &gpu) {
  const uint64_t plain = gpu.kernel;
  hsa_executable_symbol_t symbol{};
  check(hsa_executable_get_symbol_by_name(gpu.executable, "__omp_dm_init_kernel.kd", &gpu.agent, &symbol));
  check(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &gpu.kernel));
  gpu.launch(256);
  gpu.kernel = plain;
  gpu.launch(1);
  gpu.drain();
}

} // namespace

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  const std::string scenario = argv[2];
  check(hsa_init());
  {
    Gpu gpu(argv[1]);
    if (scenario == "queues") described_queues(gpu, &hsa_amd_queue_create);
    if (scenario == "future_queues") described_queues(gpu, &future_queue_create);
    if (scenario == "extended") extended_dispatches(gpu);
    if (scenario == "batch" || scenario == "indirect") batch_copies(gpu, scenario == "indirect");
    if (scenario == "heap") heap_then_kernel(gpu);
  }
  check(hsa_shut_down());
}
