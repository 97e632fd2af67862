// An HSA tool that makes the real ROCr under it look like a later one. It goes first in HSA_TOOLS_LIB.
//
// Later tools get a longer AMD table, whose new functions are made of old ones. LAYER_SLOTS sets its length.
// With LAYER_STEP_NS, the time of a tick jumps to and fro by that much, as when ROCr measures its clocks again.
#include "api.h"
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <hsa/hsa_ext_amd.h>
#include <utility>

namespace {

struct Table {
  uint32_t major, bytes, step, zero;
  void *slots[128];
};
struct Root {
  uint32_t version[4];
  Table *core, *amd;
};

constexpr size_t KNOWN_SLOTS = 93, MOST_REAL_SLOTS = 80;
enum CoreSlot : uint8_t { QUEUE_CREATE = 7 };
enum AmdSlot : uint8_t {
  CONVERT_TICK = 6,
  SET_MASK = 10,
  ASYNC_COPY = 15,
  SET_PRIORITY = 39,
  BATCH = 78,
  DESCRIBED = 86,
  FUTURE = 93
};

Table real_core, real_amd, longer;

template <class Function> Function *slot(const Table &table, size_t index, Function * /*of_its_type*/) {
  return reinterpret_cast<Function *>(table.slots[index]);
}

// ROCr's exported functions go on using its own table, so each slot of that leads here.
template <size_t INDEX, class... Words> uint64_t relay(Words... words) {
  return reinterpret_cast<uint64_t (*)(Words...)>(longer.slots[INDEX])(words...);
}

template <size_t... INDEX> void fill_with_relays(Table &table, size_t count, std::index_sequence<INDEX...> /*all*/) {
  using W = uint64_t;
  void *const relays[] = {reinterpret_cast<void *>(&relay<INDEX, W, W, W, W, W, W, W, W, W, W>)...};
  std::memcpy(static_cast<void *>(table.slots), static_cast<const void *>(relays), count * sizeof(void *));
}

hsa_status_t create_one(hsa_agent_t agent, QueueRequest &request) {
  request.queue = nullptr;
  if (request.version != 1 || request.engine != 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  const auto create = slot(real_core, QUEUE_CREATE, &hsa_queue_create);
  const hsa_status_t status = create(agent, request.ring_bytes / 64, request.kind, request.on_error, request.error_state,
                                     request.private_bytes, UINT32_MAX, &request.queue);
  if (status != HSA_STATUS_SUCCESS) return status;
  slot(real_amd, SET_PRIORITY, &hsa_amd_queue_set_priority)(request.queue,
                                                            static_cast<hsa_amd_queue_priority_t>(request.priority));
  if (request.cu_mask == nullptr) return status;
  return slot(real_amd, SET_MASK, &hsa_amd_queue_cu_set_mask)(request.queue, request.cu_mask_bits, request.cu_mask);
}

hsa_status_t create_queues(hsa_agent_t agent, QueueRequest *requests, uint32_t count) {
  hsa_status_t first_error = HSA_STATUS_SUCCESS;
  for (uint32_t index = 0; index < count; index++) {
    const hsa_status_t status = create_one(agent, requests[index]);
    if (first_error == HSA_STATUS_SUCCESS) first_error = status;
  }
  return first_error;
}

template <class T> T entry(uint64_t array, uint16_t index) {
  const T *elements = nullptr;
  std::memcpy(static_cast<void *>(&elements), &array, sizeof array);
  return elements[index];
}

// An operation lowers its signal once, so that is raised first by one for each further entry. Swaps are not offered.
hsa_status_t batch_copy(const BatchOperation *operations, uint32_t count, uint32_t wait_count, const hsa_signal_t *waits) {
  const auto copy = slot(real_amd, ASYNC_COPY, &hsa_amd_memory_async_copy);
  for (const BatchOperation *op = operations; op < operations + count; op++) {
    if (op->kind == SWAP) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    if (op->entries == 0) {
      void *source = op->kind == INDIRECT_SOURCE ? *static_cast<void **>(op->source) : op->source;
      copy(op->destination, {op->destination_agent}, source, op->source_agent, op->bytes, wait_count, waits, op->done);
      continue;
    }
    hsa_signal_add_relaxed(op->done, op->entries - 1);
    for (uint16_t index = 0; index < op->entries; index++) {
      const bool has_one_source = op->kind == BROADCAST;
      copy(static_cast<void **>(op->destination)[index], entry<hsa_agent_t>(op->destination_agent, index),
           has_one_source ? op->source : static_cast<void **>(op->source)[index], op->source_agent,
           has_one_source ? op->bytes : entry<uint64_t>(op->bytes, index), wait_count, waits, op->done);
    }
  }
  return HSA_STATUS_SUCCESS;
}

uint64_t setting(const char *name, uint64_t otherwise) {
  const char *text = std::getenv(name);
  return text != nullptr ? std::strtoull(text, nullptr, 10) : otherwise;
}

hsa_status_t convert_with_steps(hsa_agent_t agent, uint64_t tick, uint64_t *time) {
  static std::atomic<uint64_t> calls{4};
  const auto convert = slot(real_amd, CONVERT_TICK, &hsa_amd_profiling_convert_tick_to_system_domain);
  const hsa_status_t status = convert(agent, tick, time);
  *time += calls++ / 5 % 2 * setting("LAYER_STEP_NS", 0);
  return status;
}

} // namespace

extern "C" bool OnLoad(Root *root) {
  std::memcpy(&real_core, root->core, 16 + (QUEUE_CREATE + 1) * sizeof(void *));
  std::memcpy(&real_amd, root->amd, root->amd->bytes);
  longer = real_amd;
  longer.bytes = 16 + setting("LAYER_SLOTS", KNOWN_SLOTS) * sizeof(void *);
  longer.slots[CONVERT_TICK] = reinterpret_cast<void *>(&convert_with_steps);
  longer.slots[BATCH] = reinterpret_cast<void *>(&batch_copy);
  longer.slots[DESCRIBED] = longer.slots[FUTURE] = reinterpret_cast<void *>(&create_queues);
  fill_with_relays(*root->amd, (real_amd.bytes - 16) / sizeof(void *), std::make_index_sequence<MOST_REAL_SLOTS>());
  root->amd = &longer;
  return true;
}

hsa_status_t hsa_amd_queue_create(hsa_agent_t agent, QueueRequest *requests, uint32_t count) {
  return slot(longer, DESCRIBED, &create_queues)(agent, requests, count);
}

hsa_status_t future_queue_create(hsa_agent_t agent, QueueRequest *requests, uint32_t count) {
  return slot(longer, FUTURE, &create_queues)(agent, requests, count);
}

hsa_status_t hsa_amd_memory_async_batch_copy(const BatchOperation *operations, uint32_t count, uint32_t wait_count,
                                             const hsa_signal_t *waits) {
  return slot(longer, BATCH, &batch_copy)(operations, count, wait_count, waits);
}
