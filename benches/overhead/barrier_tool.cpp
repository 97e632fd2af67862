// A baseline that times kernels by rocprofv3's method up to ROCm 7.0: a fresh signal, a barrier and an async handler each.
// With -DTIMES=0 it only passes packets on, which shows what ROCr's interception costs by itself.
#include <atomic>
#include <cstdio>
#include <hsa/hsa_api_trace.h>

#ifndef TIMES
#define TIMES 1
#endif

namespace {
CoreApiTable *core;
AmdExtTable *amd;
std::atomic<uint64_t> kernels, ticks;

struct Launch {
  hsa_agent_t agent;
  hsa_signal_t signal;
};

bool finished(hsa_signal_value_t, void *data) {
  const Launch *launch = static_cast<Launch *>(data);
  hsa_amd_profiling_dispatch_time_t time{};
  amd->hsa_amd_profiling_get_dispatch_time_fn(launch->agent, launch->signal, &time);
  kernels += 1;
  ticks += time.end - time.start;
  core->hsa_signal_destroy_fn(launch->signal);
  delete launch;
  return false;
}

void submit(const void *packets, uint64_t count, uint64_t, void *agent, hsa_amd_queue_intercept_packet_writer write) {
  for (uint64_t i = 0; i < count; i++) {
    struct {
      hsa_kernel_dispatch_packet_t kernel;
      hsa_barrier_and_packet_t barrier;
    } out{static_cast<const hsa_kernel_dispatch_packet_t *>(packets)[i], {}};
    const bool is_kernel = TIMES != 0 && (out.kernel.header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH;
    if (is_kernel) {
      auto *launch = new Launch{*static_cast<hsa_agent_t *>(agent), {}};
      core->hsa_signal_create_fn(1, 0, nullptr, &launch->signal);
      out.barrier.header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER |
                           HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
      out.barrier.completion_signal = out.kernel.completion_signal;
      out.kernel.completion_signal = launch->signal;
      amd->hsa_amd_signal_async_handler_fn(launch->signal, HSA_SIGNAL_CONDITION_LT, 1, finished, launch);
    }
    write(&out, is_kernel ? 2 : 1);
  }
}

hsa_status_t create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, void (*on_error)(hsa_status_t, hsa_queue_t *, void *),
                    void *data, uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t **queue) {
  const hsa_status_t status = amd->hsa_amd_queue_intercept_create_fn(agent, size, type, on_error, data, private_bytes, group_bytes, queue);
  if (status != HSA_STATUS_SUCCESS) return status;
  amd->hsa_amd_profiling_set_profiler_enabled_fn(*queue, 1);
  return amd->hsa_amd_queue_intercept_register_fn(*queue, submit, new hsa_agent_t(agent));
}

__attribute__((destructor)) void report() {
  if (ticks) (void)std::fprintf(stderr, "timed %lu kernels\n", kernels.load());
}
} // namespace

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
  core = table->core_;
  amd = table->amd_ext_;
  core->hsa_queue_create_fn = create;
  return true;
}
