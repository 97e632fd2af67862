// The least that a program needs to drive ROCr itself.
#pragma once
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <unistd.h>

inline void check(hsa_status_t status, int line = __builtin_LINE()) {
  if (status == HSA_STATUS_SUCCESS || status == HSA_STATUS_INFO_BREAK) return;
  std::printf("HSA status %#x at line %d\n", status, line);
  std::abort();
}

struct Agent {
  hsa_device_type_t type;
  hsa_agent_t agent{};
  hsa_amd_memory_pool_t pool{};

  explicit Agent(hsa_device_type_t wanted) : type(wanted) {
    const auto first_agent = [](hsa_agent_t found, void *self) {
      hsa_device_type_t type{};
      check(hsa_agent_get_info(found, HSA_AGENT_INFO_DEVICE, &type));
      static_cast<Agent *>(self)->agent = found;
      return type == static_cast<Agent *>(self)->type ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
    };
    const auto first_pool = [](hsa_amd_memory_pool_t found, void *pool) {
      *static_cast<hsa_amd_memory_pool_t *>(pool) = found;
      return HSA_STATUS_INFO_BREAK;
    };
    check(hsa_iterate_agents(first_agent, this));
    check(hsa_amd_agent_iterate_memory_pools(agent, first_pool, &pool));
  }

  char *allocate(size_t bytes) const {
    void *address = nullptr;
    check(hsa_amd_memory_pool_allocate(pool, bytes, 0, &address));
    return static_cast<char *>(address);
  }
};

struct Signal {
  hsa_signal_t signal{};

  explicit Signal(int64_t value, uint64_t attributes = 0) {
    check(hsa_amd_signal_create(value, 0, nullptr, attributes, &signal));
  }
  ~Signal() { check(hsa_signal_destroy(signal)); }
  operator hsa_signal_t() const { return signal; }

  void wait(int64_t value = 0) const {
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, value, -1, HSA_WAIT_STATE_BLOCKED) != value) {
    }
  }
  void wait_and_reset() const {
    wait();
    hsa_signal_store_relaxed(signal, 1);
  }
};

struct Gpu : Agent {
  hsa_queue_t *queue = nullptr;
  hsa_code_object_reader_t reader{};
  hsa_executable_t executable{};
  uint64_t kernel = 0;

  explicit Gpu(const char *code_object) : Agent(HSA_DEVICE_TYPE_GPU) {
    const int file = open(code_object, O_RDONLY);
    hsa_executable_symbol_t symbol{};
    check(hsa_code_object_reader_create_from_file(file, &reader));
    check(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr, &executable));
    check(hsa_executable_load_agent_code_object(executable, agent, reader, nullptr, nullptr));
    check(hsa_executable_freeze(executable, nullptr));
    check(hsa_executable_get_symbol_by_name(executable, "plain.kd", &agent, &symbol));
    check(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
    check(hsa_queue_create(agent, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue));
    close(file);
  }
  ~Gpu() {
    check(hsa_queue_destroy(queue));
    check(hsa_executable_destroy(executable));
    check(hsa_code_object_reader_destroy(reader));
  }

  uint64_t reserve() const {
    const uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(10);
    return index;
  }

  template <class Packet> void publish(uint64_t index, const Packet &packet) const {
    char *slot = static_cast<char *>(queue->base_address) + index % queue->size * sizeof packet;
    std::memcpy(slot + 2, reinterpret_cast<const char *>(&packet) + 2, sizeof packet - 2);
    __atomic_store_n(reinterpret_cast<uint16_t *>(slot), packet.header, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, static_cast<int64_t>(index));
  }

  // The grid's width tells the kernels apart, in the trace and in the ledger.
  hsa_kernel_dispatch_packet_t dispatch(uint32_t width, hsa_signal_t done) const {
    hsa_kernel_dispatch_packet_t packet{};
    packet.header = HSA_PACKET_TYPE_KERNEL_DISPATCH;
    packet.setup = 3;
    packet.workgroup_size_x = packet.workgroup_size_y = packet.workgroup_size_z = 1;
    packet.grid_size_x = width;
    packet.grid_size_y = packet.grid_size_z = 1;
    packet.group_segment_size = 2048;
    packet.kernel_object = kernel;
    packet.completion_signal = done;
    return packet;
  }

  void launch(uint32_t width, hsa_signal_t done = {}) const { publish(reserve(), dispatch(width, done)); }

  void barrier(hsa_signal_t waits_for, hsa_signal_t done) const {
    hsa_barrier_and_packet_t packet{};
    packet.header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER;
    packet.dep_signal[0] = waits_for;
    packet.completion_signal = done;
    publish(reserve(), packet);
  }

  void drain() const {
    const Signal done(1);
    barrier({}, done);
    done.wait();
  }
};
