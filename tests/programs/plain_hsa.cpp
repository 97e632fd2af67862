// plain_hsa CODE_OBJECT SCENARIO...: the ways in which a program can use signals and queues. Each scenario has a life
// of the runtime to itself.
#include "plain_hsa.h"
#include <csignal>
#include <map>
#include <string>
#include <thread>
#include <vector>

static const char *code_object_file;

static void own_signal(const Gpu &gpu) {
  const Signal done(1);
  for (int i = 1; i <= 200; i++) gpu.launch(i, done), done.wait_and_reset();
}

// The reset passes no function of the runtime, so only the stamps tell that the last kernel has finished.
static void hidden_reset(const Gpu &gpu) {
  const Signal done(1, HSA_AMD_SIGNAL_AMD_GPU_ONLY);
  volatile hsa_signal_value_t *value = nullptr;
  check(hsa_amd_signal_value_pointer(done, &value));
  for (int i = 1; i <= 200; i++) gpu.launch(i, done), done.wait(), *value = 1;
}

static void no_signal(const Gpu &gpu) {
  for (int i = 1; i <= 2000; i++) gpu.launch(i);
  gpu.drain();
}

// Prints the duration that the program reads off its own signal.
static void one_signal_for_many(const Gpu &gpu) {
  check(hsa_amd_profiling_set_profiler_enabled(gpu.queue, 1));
  const Signal done(1000);
  for (int i = 1; i <= 1000; i++) gpu.launch(i, done);
  done.wait();
  hsa_amd_profiling_dispatch_time_t time{};
  check(hsa_amd_profiling_get_dispatch_time(gpu.agent, done, &time));
  std::printf("%lu\n", time.end - time.start);
  hsa_signal_store_relaxed(done, 1);
  gpu.launch(1001, done), done.wait();
}

// The first kernel seems to have the signal to itself, until the others come.
static void counted_up(const Gpu &gpu) {
  const Signal gate(1), done(0);
  gpu.barrier(gate, {});
  for (int i = 1; i <= 20; i++) hsa_signal_add_relaxed(done, 1), gpu.launch(i, done);
  hsa_signal_store_relaxed(gate, 0);
  done.wait();
}

static void counted_below_zero(const Gpu &gpu) {
  const Signal gate(1), done(1);
  gpu.barrier(gate, {});
  for (int i = 1; i <= 20; i++) gpu.launch(i, done);
  hsa_signal_store_relaxed(gate, 0);
  done.wait(-19);
}

static void barrier_on_the_same_signal(const Gpu &gpu) {
  const Signal done(1);
  for (int i = 1; i <= 50; i++) {
    gpu.launch(i, done), done.wait_and_reset();
    gpu.barrier({}, done), done.wait_and_reset();
  }
}

static void ipc_signals(const Gpu &gpu) {
  for (int i = 1; i <= 300; i++) {
    const Signal done(1, HSA_AMD_SIGNAL_IPC);
    gpu.launch(i, done), done.wait();
  }
}

static void profiling_off(const Gpu &gpu) {
  char *cells = gpu.allocate(4096);
  const Signal done(1);
  for (int i = 1; i <= 20; i++) {
    check(hsa_amd_profiling_set_profiler_enabled(gpu.queue, i % 2));
    check(hsa_amd_profiling_async_copy_enable(i % 2 == 1));
    gpu.launch(i, done), done.wait_and_reset();
    check(hsa_amd_memory_async_copy(cells, gpu.agent, cells + 2048, gpu.agent, 1000 + i, 0, nullptr, done));
    done.wait_and_reset();
  }
  check(hsa_amd_memory_pool_free(cells));
}

// Far more packets than the ring holds, behind a closed gate, and a long stretch of them with no signal.
static void full_queue(const Gpu &gpu) {
  const Signal gate(1);
  gpu.barrier(gate, {});
  std::thread opener([&] { usleep(100000), hsa_signal_store_relaxed(gate, 0); });
  for (int i = 0; i < 1000; i++) gpu.barrier({}, {});
  for (int i = 1; i <= 1000; i++) gpu.launch(i);
  opener.join();
  gpu.drain();
}

// A queue of the size asked for takes these without waiting, so a profiled one must too.
static void gated_batch(const Gpu &gpu) {
  const Signal gate(1), done(63);
  gpu.barrier(gate, {});
  for (int i = 1; i <= 63; i++) gpu.launch(i, done);
  hsa_signal_store_relaxed(gate, 0);
  done.wait();
}

// The other thread's packet waits behind an unfinished one, so this thread's doorbell carries both.
static void carried_packet(const Gpu &gpu) {
  const uint64_t first = gpu.reserve();
  std::thread([&] { std::printf("%d\n", gettid()), gpu.launch(2); }).join();
  gpu.publish(first, gpu.dispatch(1, {}));
  gpu.drain();
}

static void copies(const Gpu &gpu) {
  const Agent cpu(HSA_DEVICE_TYPE_CPU);
  char *host = cpu.allocate(1 << 16), *device = gpu.allocate(1 << 17);
  check(hsa_amd_agents_allow_access(1, &gpu.agent, nullptr, host));
  const Signal done(1), both(2);
  const auto copy = [&](void *to, const Agent &to_agent, void *from, const Agent &from_agent, size_t bytes,
                        const Signal &signal) {
    check(hsa_amd_memory_async_copy(to, to_agent.agent, from, from_agent.agent, bytes, 0, nullptr, signal));
  };
  copy(device, gpu, host, cpu, 101, done), done.wait_and_reset();
  copy(device, gpu, host, cpu, 0, done);
  copy(host, gpu, device, gpu, 102, done), done.wait_and_reset();
  copy(host, cpu, host + 4096, cpu, 103, done), done.wait_and_reset();
  copy(device, gpu, host, cpu, 104, both), copy(device + 4096, gpu, host, cpu, 105, both), both.wait();
  const hsa_pitched_ptr_t to{device, 256, 4096}, from{host, 128, 2048};
  const hsa_dim3_t corner{0, 0, 0}, extent{16, 4, 2};
  check(hsa_amd_memory_async_copy_rect(&to, &corner, &from, &corner, &extent, gpu.agent, hsaHostToDevice, 0, nullptr,
                                       done));
  done.wait_and_reset();
  std::vector<char> heap(106);
  check(hsa_memory_copy(heap.data(), device, heap.size()));
  check(hsa_amd_memory_fill(device, 7, 50));
  if (hsa_amd_memory_async_copy(nullptr, gpu.agent, host, cpu.agent, 107, 0, nullptr, done) == HSA_STATUS_SUCCESS) {
    std::abort();
  }
  check(hsa_amd_memory_pool_free(host));
  check(hsa_memory_free(device));
}

// The first queue's kernel cannot start before the second's has ended.
static void crossed_queues(const Gpu &gpu) {
  const Gpu other(code_object_file);
  for (int round = 0; round < 20; round++) {
    const Signal first_done(1), second_done(1);
    gpu.barrier(second_done, {});
    gpu.launch(1, first_done);
    other.launch(2, second_done);
    first_done.wait();
  }
}

// One kernel finishes, one never starts, and the process is killed.
static void killed(const Gpu &gpu) {
  const Signal gate(1), done(1);
  gpu.launch(1, done), done.wait_and_reset();
  gpu.barrier(gate, {});
  gpu.launch(2, done);
  usleep(1000000);
  (void)std::raise(SIGKILL);
}

int main(int argc, char **argv) {
#define SCENARIO(name) {#name, name}
  const std::map<std::string, void (*)(const Gpu &)> scenarios{
      SCENARIO(own_signal),     SCENARIO(hidden_reset),       SCENARIO(no_signal),
      SCENARIO(counted_up),     SCENARIO(counted_below_zero), SCENARIO(one_signal_for_many),
      SCENARIO(ipc_signals),    SCENARIO(profiling_off),      SCENARIO(barrier_on_the_same_signal),
      SCENARIO(full_queue),     SCENARIO(gated_batch),        SCENARIO(copies),
      SCENARIO(carried_packet), SCENARIO(killed),             SCENARIO(crossed_queues)};
  code_object_file = argv[1];
  for (int i = 2; i < argc; i++) {
    check(hsa_init());
    scenarios.at(argv[i])(Gpu(argv[1]));
    check(hsa_shut_down());
  }
}
