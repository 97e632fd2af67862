// A baseline that times kernels by rocprofv3's present method: no intercept queue and no barrier. At the doorbell it adds
// one to the kernel's own signal. An async handler reads the kernel's times, and takes that one away again.
// It serves a program that rings for each packet, and whose kernels have signals, so it needs no shadow of the write index.
#include <atomic>
#include <cstdio>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_api_trace.h>

namespace {
CoreApiTable core;
AmdExtTable amd;
hsa_agent_t gpu;
std::atomic<uint64_t> kernels, ticks;

bool finished(hsa_signal_value_t, void *data) {
  const auto signal = __builtin_bit_cast(hsa_signal_t, data);
  hsa_amd_profiling_dispatch_time_t time{};
  amd.hsa_amd_profiling_get_dispatch_time_fn(gpu, signal, &time);
  kernels += 1;
  ticks += time.end - time.start;
  core.hsa_signal_subtract_screlease_fn(signal, 1);
  return false;
}

void store(hsa_signal_t signal, hsa_signal_value_t value) {
  const auto *fields = __builtin_bit_cast(const amd_signal_t *, signal.handle);
  hsa_signal_t completion{};
  if (fields->kind < 0) {
    const auto *queue = reinterpret_cast<const hsa_queue_t *>(fields->queue_ptr);
    const auto &packet = static_cast<const hsa_kernel_dispatch_packet_t *>(queue->base_address)[value % queue->size];
    if ((packet.header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH) completion = packet.completion_signal;
  }
  if (completion.handle != 0) {
    const hsa_signal_value_t raised = core.hsa_signal_load_relaxed_fn(completion) + 1;
    core.hsa_signal_silent_store_relaxed_fn(completion, raised);
    amd.hsa_amd_signal_async_handler_fn(completion, HSA_SIGNAL_CONDITION_LT, raised, finished, __builtin_bit_cast(void *, completion));
  }
  core.hsa_signal_store_screlease_fn(signal, value);
}

hsa_status_t create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, void (*on_error)(hsa_status_t, hsa_queue_t *, void *),
                    void *data, uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t **queue) {
  const hsa_status_t status = core.hsa_queue_create_fn(agent, size, type, on_error, data, private_bytes, group_bytes, queue);
  gpu = agent;
  return status == HSA_STATUS_SUCCESS ? amd.hsa_amd_profiling_set_profiler_enabled_fn(*queue, 1) : status;
}

__attribute__((destructor)) void report() {
  if (ticks) (void)std::fprintf(stderr, "timed %lu kernels\n", kernels.load());
}
} // namespace

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
  core = *table->core_;
  amd = *table->amd_ext_;
  table->core_->hsa_queue_create_fn = create;
  table->core_->hsa_signal_store_relaxed_fn = store;
  table->core_->hsa_signal_store_screlease_fn = store;
  return true;
}
