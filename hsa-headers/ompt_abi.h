/* The part of the OpenMP tool interface that hsaprof uses, in the same manner as hsa_abi.h. */
#pragma once
#include <stdint.h>

#define ompt_scope_begin 1
#define ompt_scope_end 2

#define ompt_task_initial 1
#define ompt_task_explicit 4
#define ompt_task_target 8
#define ompt_parallel_league 0x40000000

#define ompt_callback_thread_begin 1
#define ompt_callback_thread_end 2
#define ompt_callback_parallel_begin 3
#define ompt_callback_parallel_end 4
#define ompt_callback_task_create 5
#define ompt_callback_task_schedule 6
#define ompt_callback_implicit_task 7
#define ompt_callback_device_initialize 12
#define ompt_callback_device_finalize 13
#define ompt_callback_device_load 14
#define ompt_callback_device_unload 15
#define ompt_callback_sync_region_wait 16
#define ompt_callback_mutex_released 17
#define ompt_callback_dependences 18
#define ompt_callback_task_dependence 19
#define ompt_callback_work 20
#define ompt_callback_masked 21
#define ompt_callback_sync_region 23
#define ompt_callback_lock_init 24
#define ompt_callback_lock_destroy 25
#define ompt_callback_mutex_acquire 26
#define ompt_callback_mutex_acquired 27
#define ompt_callback_nest_lock 28
#define ompt_callback_flush 29
#define ompt_callback_cancel 30
#define ompt_callback_reduction 31
#define ompt_callback_dispatch 32
#define ompt_callback_target_emi 33
#define ompt_callback_target_data_op_emi 34
#define ompt_callback_target_submit_emi 35
#define ompt_callback_error 37

#define ompt_work_taskloop 7
#define ompt_sync_region_taskwait 5
#define ompt_sync_region_taskgroup 6
#define ompt_sync_region_reduction 7

#define ompt_target 1
#define ompt_target_enter_data 2
#define ompt_target_exit_data 3
#define ompt_target_update 4
#define ompt_target_nowait 9
#define ompt_target_enter_data_nowait 10
#define ompt_target_exit_data_nowait 11
#define ompt_target_update_nowait 12

#define ompt_target_data_alloc 1
#define ompt_target_data_transfer_to_device 2
#define ompt_target_data_transfer_from_device 3
#define ompt_target_data_delete 4
#define ompt_target_data_associate 5
#define ompt_target_data_disassociate 6
#define ompt_target_data_alloc_async 17
#define ompt_target_data_transfer_to_device_async 18
#define ompt_target_data_transfer_from_device_async 19
#define ompt_target_data_delete_async 20

typedef struct { uint64_t value; } ompt_data_t;
typedef const void *(*ompt_function_lookup_t)(const char *name);
typedef uint32_t (*ompt_set_callback_t)(uint32_t event, const void *callback);

typedef struct {
  int (*initialize)(ompt_function_lookup_t, int host_device, ompt_data_t *);
  void (*finalize)(ompt_data_t *);
  ompt_data_t tool_data;
} ompt_start_tool_result_t;
