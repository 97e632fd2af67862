/* The part of ROCr's binary interface that hsaprof uses. Names are the runtime's, so that tests/abi.rs can hold each
 * declaration against its headers. A member whose name starts with "unused" only keeps the layout. `NAME_fn` is the
 * type of the function NAME. Every enumeration is 32 bits wide, and appears here as uint32_t and its constants. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint32_t hsa_status_t;
#define HSA_STATUS_SUCCESS 0

typedef struct { uint64_t handle; } hsa_agent_t;
typedef struct { uint64_t handle; } hsa_signal_t;
typedef struct { uint64_t handle; } hsa_region_t;
typedef struct { uint64_t handle; } hsa_isa_t;
typedef struct { uint64_t handle; } hsa_amd_memory_pool_t;
typedef struct { uint64_t handle; } hsa_amd_vmem_alloc_handle_t;
typedef struct { uint64_t handle; } hsa_executable_t;
typedef struct { uint64_t handle; } hsa_executable_symbol_t;
typedef struct { uint64_t handle; } hsa_loaded_code_object_t;

/* ---- The tables that OnLoad receives ---- */

typedef struct {
  uint32_t major_id;
  uint32_t minor_id; /* the table's size in bytes */
  uint32_t unused[2];
} ApiTableVersion;

/* Only the start. The tools table is there from 6.1 on, where the size allows. */
typedef struct {
  ApiTableVersion version;
  ApiTableVersion *core_;
  ApiTableVersion *amd_ext_;
  void *unused_tables[2];
  ApiTableVersion *tools_;
} HsaApiTable;

/* ---- The system and its agents ---- */

typedef hsa_status_t (*hsa_shut_down_fn)(void);

#define HSA_SYSTEM_INFO_TIMESTAMP 2
#define HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY 3
#define HSA_DEVICE_TYPE_CPU 0
#define HSA_DEVICE_TYPE_GPU 1
#define HSA_ISA_INFO_NAME_LENGTH 0
#define HSA_ISA_INFO_NAME 1
#define HSA_AGENT_INFO_NAME 0
#define HSA_AGENT_INFO_VENDOR_NAME 1
#define HSA_AGENT_INFO_WAVEFRONT_SIZE 6
#define HSA_AGENT_INFO_WORKGROUP_MAX_DIM 7
#define HSA_AGENT_INFO_WORKGROUP_MAX_SIZE 8
#define HSA_AGENT_INFO_GRID_MAX_DIM 9
#define HSA_AGENT_INFO_GRID_MAX_SIZE 10
#define HSA_AGENT_INFO_QUEUE_MIN_SIZE 13
#define HSA_AGENT_INFO_QUEUE_MAX_SIZE 14
#define HSA_AGENT_INFO_DEVICE 17
#define HSA_AMD_AGENT_INFO_CHIP_ID 0xA000
#define HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT 0xA002
#define HSA_AMD_AGENT_INFO_DRIVER_NODE_ID 0xA004
#define HSA_AMD_AGENT_INFO_BDFID 0xA006
#define HSA_AMD_AGENT_INFO_PRODUCT_NAME 0xA009
#define HSA_AMD_AGENT_INFO_DOMAIN 0xA00F
#define HSA_AMD_AGENT_INFO_UUID 0xA011

typedef hsa_status_t (*hsa_system_get_info_fn)(uint32_t what, void *answer);
typedef hsa_status_t (*hsa_system_get_major_extension_table_fn)(uint16_t extension, uint16_t major, size_t bytes, void *table);
typedef hsa_status_t (*hsa_iterate_agents_fn)(hsa_status_t (*visit)(hsa_agent_t, void *), void *state);
typedef hsa_status_t (*hsa_agent_get_info_fn)(hsa_agent_t, uint32_t what, void *answer);
typedef hsa_status_t (*hsa_agent_iterate_isas_fn)(hsa_agent_t, hsa_status_t (*visit)(hsa_isa_t, void *), void *state);
typedef hsa_status_t (*hsa_isa_get_info_alt_fn)(hsa_isa_t, uint32_t what, void *answer);

/* ---- Signals and their times ---- */

#define HSA_AMD_SIGNAL_AMD_GPU_ONLY 1

typedef struct {
  int64_t kind; /* negative for a doorbell */
  int64_t value;
  uint64_t unused_interrupt[2];
  uint64_t start_ts;
  uint64_t end_ts;
  uint64_t queue_ptr; /* of a doorbell */
  uint64_t unused_tail;
} amd_signal_t;

typedef struct { uint64_t start, end; } hsa_amd_profiling_dispatch_time_t;
typedef struct { uint64_t start, end; } hsa_amd_profiling_async_copy_time_t;

typedef hsa_status_t (*hsa_amd_signal_create_fn)(int64_t value, uint32_t consumer_count, const hsa_agent_t *consumers, uint64_t flags, hsa_signal_t *created);
typedef hsa_status_t (*hsa_signal_destroy_fn)(hsa_signal_t);
typedef void (*hsa_signal_store_relaxed_fn)(hsa_signal_t, int64_t value);
typedef hsa_status_t (*hsa_amd_profiling_set_profiler_enabled_fn)(void *queue, int on);
typedef hsa_status_t (*hsa_amd_profiling_async_copy_enable_fn)(bool on);
typedef hsa_status_t (*hsa_amd_profiling_get_dispatch_time_fn)(hsa_agent_t, hsa_signal_t, hsa_amd_profiling_dispatch_time_t *);
typedef hsa_status_t (*hsa_amd_profiling_get_async_copy_time_fn)(hsa_signal_t, hsa_amd_profiling_async_copy_time_t *);
typedef hsa_status_t (*hsa_amd_profiling_convert_tick_to_system_domain_fn)(hsa_agent_t, uint64_t tick, uint64_t *system);

/* ---- Queues and packets ---- */

#define HSA_QUEUE_TYPE_MULTI 0
#define HSA_QUEUE_TYPE_COOPERATIVE 2
#define HSA_QUEUE_FEATURE_KERNEL_DISPATCH 1
#define HSA_PACKET_TYPE_VENDOR_SPECIFIC 0
#define HSA_PACKET_TYPE_INVALID 1
#define HSA_PACKET_TYPE_KERNEL_DISPATCH 2
#define HSA_PACKET_TYPE_BARRIER_AND 3
#define HSA_PACKET_HEADER_BARRIER 8
#define HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE 11
#define HSA_AMD_PACKET_TYPE_BARRIER_VALUE 2

typedef struct {
  uint32_t unused_type;
  uint32_t features;
  uint64_t base_address; /* of the ring */
  hsa_signal_t doorbell_signal;
  uint32_t size; /* in packets */
  uint32_t unused_align;
  uint64_t id;
} hsa_queue_t;

#define AMD_QUEUE_PROPERTIES_ENABLE_PROFILING 8

/* What every GPU queue is, behind its public part. */
typedef struct {
  hsa_queue_t hsa_queue;
  uint64_t unused_capabilities[2];
  uint64_t write_dispatch_id;
  uint64_t unused_limits[8];
  uint64_t read_dispatch_id;
  uint32_t unused_scratch[11];
  uint32_t queue_properties;
  uint64_t unused_tail[9];
} amd_queue_t;

/* Every standard packet has its header and its completion signal where a dispatch has them. */
typedef struct {
  uint16_t header;
  uint16_t setup; /* in a vendor's packet, the low byte is its format */
  uint16_t workgroup_size_x, workgroup_size_y, workgroup_size_z, unused_align;
  uint32_t grid_size_x, grid_size_y, grid_size_z;
  uint32_t private_segment_size, group_segment_size;
  uint64_t kernel_object;
  uint64_t kernarg_address;
  uint64_t unused_after_arguments;
  hsa_signal_t completion_signal;
} hsa_kernel_dispatch_packet_t;

typedef void (*hsa_amd_queue_intercept_packet_writer)(const void *packets, uint64_t count);
typedef void (*hsa_amd_queue_intercept_handler)(const void *packets, uint64_t count, uint64_t first_index, void *state, hsa_amd_queue_intercept_packet_writer);

typedef hsa_status_t (*hsa_queue_create_fn)(hsa_agent_t, uint32_t size, uint32_t type, void *on_error, void *state, uint32_t private_bytes, uint32_t group_bytes, void **created);
typedef hsa_queue_create_fn hsa_amd_queue_intercept_create_fn;
typedef hsa_status_t (*hsa_amd_queue_intercept_register_fn)(void *queue, hsa_amd_queue_intercept_handler, void *state);
typedef hsa_status_t (*hsa_queue_destroy_fn)(void *queue);
typedef hsa_status_t (*hsa_amd_queue_set_priority_fn)(void *queue, uint32_t priority);
typedef hsa_status_t (*hsa_amd_queue_cu_set_mask_fn)(const void *queue, uint32_t bits, const uint32_t *mask);
typedef uint64_t (*hsa_queue_add_write_index_relaxed_fn)(const void *queue, uint64_t count);
typedef void (*hsa_queue_store_write_index_relaxed_fn)(const void *queue, uint64_t next);
typedef uint64_t (*hsa_queue_cas_write_index_relaxed_fn)(const void *queue, uint64_t expected, uint64_t next);

/* ---- Memory ---- */

#define HSA_EXT_POINTER_TYPE_UNKNOWN 0
#define HSA_EXT_POINTER_TYPE_LOCKED 2
#define HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS 1
#define HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT 1

typedef struct {
  uint32_t size; /* of this structure, set by the caller */
  uint32_t type;
  uint64_t unused_extent[4];
  hsa_agent_t agentOwner;
  uint32_t unused_flags;
} hsa_amd_pointer_info_t;

typedef struct { uint32_t x, y, z; } hsa_dim3_t;
typedef struct { void *base; size_t pitch, slice; } hsa_pitched_ptr_t;

typedef hsa_status_t (*hsa_amd_agent_iterate_memory_pools_fn)(hsa_agent_t, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *), void *state);
typedef hsa_status_t (*hsa_amd_pointer_info_fn)(const void *address, hsa_amd_pointer_info_t *, void *allocator, uint32_t *agent_count, hsa_agent_t **agents);
typedef hsa_status_t (*hsa_amd_memory_pool_get_info_fn)(hsa_amd_memory_pool_t, uint32_t what, void *answer);
typedef hsa_status_t (*hsa_amd_agents_allow_access_fn)(uint32_t agent_count, const hsa_agent_t *agents, const uint32_t *flags, const void *address);
typedef hsa_status_t (*hsa_memory_allocate_fn)(hsa_region_t, size_t bytes, void **address);
typedef hsa_status_t (*hsa_memory_free_fn)(void *address);
typedef hsa_status_t (*hsa_amd_memory_pool_allocate_fn)(hsa_amd_memory_pool_t, size_t bytes, uint32_t flags, void **address);
typedef hsa_status_t (*hsa_amd_memory_pool_free_fn)(void *address);
typedef hsa_status_t (*hsa_amd_vmem_handle_create_fn)(hsa_amd_memory_pool_t, size_t bytes, uint32_t type, uint64_t flags, hsa_amd_vmem_alloc_handle_t *);
typedef hsa_status_t (*hsa_amd_vmem_handle_release_fn)(hsa_amd_vmem_alloc_handle_t);
typedef hsa_status_t (*hsa_amd_vmem_map_fn)(void *address, size_t bytes, size_t offset, hsa_amd_vmem_alloc_handle_t, uint64_t flags);
typedef hsa_status_t (*hsa_amd_vmem_unmap_fn)(void *address, size_t bytes);

typedef hsa_status_t (*hsa_memory_copy_fn)(void *to, const void *from, size_t bytes);
typedef hsa_status_t (*hsa_amd_memory_fill_fn)(void *to, uint32_t word, size_t words);
typedef hsa_status_t (*hsa_amd_memory_async_copy_fn)(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t bytes, uint32_t wait_count, const hsa_signal_t *waits, hsa_signal_t done);
typedef hsa_status_t (*hsa_amd_memory_async_copy_on_engine_fn)(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t bytes, uint32_t wait_count, const hsa_signal_t *waits, hsa_signal_t done, uint32_t engine, bool sdma_only);
typedef hsa_status_t (*hsa_amd_memory_async_copy_rect_fn)(const hsa_pitched_ptr_t *to, const hsa_dim3_t *to_corner, const hsa_pitched_ptr_t *from, const hsa_dim3_t *from_corner, const hsa_dim3_t *extent, hsa_agent_t copier, uint32_t direction, uint32_t wait_count, const hsa_signal_t *waits, hsa_signal_t done);

/* Every scratch event starts as this one does, up to its flags. */
typedef struct {
  uint32_t unused_kind;
  const void *queue;
  uint32_t flags;
  uint64_t unused_dispatch;
  size_t size;
  size_t unused_waves;
} hsa_amd_event_scratch_alloc_end_t;

/* ---- Executables ---- */

#define HSA_SYMBOL_KIND_KERNEL 1
#define HSA_EXECUTABLE_SYMBOL_INFO_TYPE 0
#define HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH 1
#define HSA_EXECUTABLE_SYMBOL_INFO_NAME 2
#define HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE 11
#define HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT 12
#define HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE 13
#define HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE 14
#define HSA_EXECUTABLE_SYMBOL_INFO_AGENT 20
#define HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT 22
#define HSA_EXTENSION_AMD_LOADER 0x201
#define HSA_EXTENSION_AMD_AQLPROFILE 0x202
#define HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT 3
#define HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA 8
#define HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE 9
#define HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE 10
#define HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH 11
#define HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI 12

typedef hsa_status_t (*hsa_executable_freeze_fn)(hsa_executable_t, const char *options);
typedef hsa_status_t (*hsa_executable_iterate_symbols_fn)(hsa_executable_t, hsa_status_t (*visit)(hsa_executable_t, hsa_executable_symbol_t, void *), void *state);
typedef hsa_status_t (*hsa_executable_symbol_get_info_fn)(hsa_executable_symbol_t, uint32_t what, void *answer);

typedef struct {
  hsa_status_t (*hsa_ven_amd_loader_query_host_address)(const void *on_device, const void **on_host);
  uint64_t unused_query;
  hsa_status_t (*hsa_ven_amd_loader_query_executable)(const void *on_device, hsa_executable_t *found);
  hsa_status_t (*hsa_ven_amd_loader_executable_iterate_loaded_code_objects)(hsa_executable_t, hsa_status_t (*visit)(hsa_executable_t, hsa_loaded_code_object_t, void *), void *state);
  hsa_status_t (*hsa_ven_amd_loader_loaded_code_object_get_info)(hsa_loaded_code_object_t, uint32_t what, void *answer);
} hsa_ven_amd_loader_1_01_pfn_t;

/* ---- Faults ---- */

#define HSA_AMD_GPU_MEMORY_FAULT_EVENT 0

typedef struct {
  hsa_agent_t agent;
  uint64_t virtual_address;
  uint32_t fault_reason_mask;
} hsa_amd_gpu_memory_fault_info_t;

/* The details of other events lie over `memory_fault`. */
typedef struct {
  uint32_t event_type;
  hsa_amd_gpu_memory_fault_info_t memory_fault;
} hsa_amd_event_t;

typedef hsa_status_t (*hsa_amd_system_event_callback_t)(const hsa_amd_event_t *, void *state);
typedef hsa_status_t (*hsa_amd_register_system_event_handler_fn)(hsa_amd_system_event_callback_t, void *state);
