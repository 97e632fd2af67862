// What ROCr gained after 7.2, as layer.cpp offers it.
#pragma once
#include <cstdint>
#include <hsa/hsa.h>

struct QueueRequest {
  uint16_t version = 1, placement = 0;
  uint8_t engine = 0;
  uint32_t ring_bytes = 0, priority = 1;
  void (*on_error)(hsa_status_t, hsa_queue_t *, void *) = nullptr;
  void *error_state = nullptr;
  hsa_queue_t *queue = nullptr;
  const uint32_t *cu_mask = nullptr;
  uint32_t kind = HSA_QUEUE_TYPE_MULTI, private_bytes = 0, cu_mask_bits = 0, zeros[9] = {};
};
static_assert(sizeof(QueueRequest) == 96);

enum BatchKind : uint8_t { COPY, BROADCAST, SWAP, INDIRECT_SOURCE };

// With entries, the last three words are addresses of arrays. So is `source`, and `bytes` not, in a broadcast.
struct BatchOperation {
  uint16_t version = 1, kind = COPY, entries = 0;
  hsa_signal_t done{};
  void *source = nullptr;
  hsa_agent_t source_agent{};
  uint64_t destination_agent = 0;
  void *destination = nullptr;
  uint64_t bytes = 0, zeros[9] = {};
};
static_assert(sizeof(BatchOperation) == 128);

struct ExtendedDispatch {
  uint16_t header = HSA_PACKET_TYPE_VENDOR_SPECIFIC;
  uint8_t format = 3, dimensions = 3;
  uint16_t workgroup[3] = {}, zero = 0;
  uint32_t clusters_x = 0;
  uint16_t clusters_y = 0, clusters_z = 0;
  uint8_t cluster[3] = {}, hint = 0;
  uint32_t private_bytes = 0, group_bytes = 0;
  uint64_t kernel = 0, arguments = 0;
  hsa_signal_t waits_for{}, done{};
};
static_assert(sizeof(ExtendedDispatch) == 64);

extern "C" {
hsa_status_t hsa_amd_queue_create(hsa_agent_t agent, QueueRequest *requests, uint32_t count);
hsa_status_t hsa_amd_memory_async_batch_copy(const BatchOperation *operations, uint32_t count, uint32_t wait_count,
                                             const hsa_signal_t *waits);
// No ROCr has this. It stands for a way to a GPU that is yet to come.
hsa_status_t future_queue_create(hsa_agent_t agent, QueueRequest *requests, uint32_t count);
}
