// Generated from hsa-headers/ by `cargo check --features regenerate-bindings`.

pub const HSA_STATUS_SUCCESS: u32 = 0;
pub const HSA_SYSTEM_INFO_TIMESTAMP: u32 = 2;
pub const HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY: u32 = 3;
pub const HSA_DEVICE_TYPE_CPU: u32 = 0;
pub const HSA_DEVICE_TYPE_GPU: u32 = 1;
pub const HSA_ISA_INFO_NAME_LENGTH: u32 = 0;
pub const HSA_ISA_INFO_NAME: u32 = 1;
pub const HSA_AGENT_INFO_NAME: u32 = 0;
pub const HSA_AGENT_INFO_VENDOR_NAME: u32 = 1;
pub const HSA_AGENT_INFO_WAVEFRONT_SIZE: u32 = 6;
pub const HSA_AGENT_INFO_WORKGROUP_MAX_DIM: u32 = 7;
pub const HSA_AGENT_INFO_WORKGROUP_MAX_SIZE: u32 = 8;
pub const HSA_AGENT_INFO_GRID_MAX_DIM: u32 = 9;
pub const HSA_AGENT_INFO_GRID_MAX_SIZE: u32 = 10;
pub const HSA_AGENT_INFO_QUEUE_MIN_SIZE: u32 = 13;
pub const HSA_AGENT_INFO_QUEUE_MAX_SIZE: u32 = 14;
pub const HSA_AGENT_INFO_DEVICE: u32 = 17;
pub const HSA_AMD_AGENT_INFO_CHIP_ID: u32 = 40960;
pub const HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT: u32 = 40962;
pub const HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: u32 = 40964;
pub const HSA_AMD_AGENT_INFO_BDFID: u32 = 40966;
pub const HSA_AMD_AGENT_INFO_PRODUCT_NAME: u32 = 40969;
pub const HSA_AMD_AGENT_INFO_DOMAIN: u32 = 40975;
pub const HSA_AMD_AGENT_INFO_UUID: u32 = 40977;
pub const HSA_AMD_SIGNAL_AMD_GPU_ONLY: u32 = 1;
pub const HSA_QUEUE_TYPE_MULTI: u32 = 0;
pub const HSA_QUEUE_TYPE_COOPERATIVE: u32 = 2;
pub const HSA_QUEUE_FEATURE_KERNEL_DISPATCH: u32 = 1;
pub const HSA_PACKET_TYPE_VENDOR_SPECIFIC: u32 = 0;
pub const HSA_PACKET_TYPE_INVALID: u32 = 1;
pub const HSA_PACKET_TYPE_KERNEL_DISPATCH: u32 = 2;
pub const HSA_PACKET_TYPE_BARRIER_AND: u32 = 3;
pub const HSA_PACKET_HEADER_BARRIER: u32 = 8;
pub const HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE: u32 = 11;
pub const HSA_AMD_PACKET_TYPE_BARRIER_VALUE: u32 = 2;
pub const AMD_QUEUE_PROPERTIES_ENABLE_PROFILING: u32 = 8;
pub const HSA_EXT_POINTER_TYPE_UNKNOWN: u32 = 0;
pub const HSA_EXT_POINTER_TYPE_LOCKED: u32 = 2;
pub const HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: u32 = 1;
pub const HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT: u32 = 1;
pub const HSA_SYMBOL_KIND_KERNEL: u32 = 1;
pub const HSA_EXECUTABLE_SYMBOL_INFO_TYPE: u32 = 0;
pub const HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH: u32 = 1;
pub const HSA_EXECUTABLE_SYMBOL_INFO_NAME: u32 = 2;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE: u32 = 11;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT: u32 = 12;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE: u32 = 13;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE: u32 = 14;
pub const HSA_EXECUTABLE_SYMBOL_INFO_AGENT: u32 = 20;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT: u32 = 22;
pub const HSA_EXTENSION_AMD_LOADER: u32 = 513;
pub const HSA_EXTENSION_AMD_AQLPROFILE: u32 = 514;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT: u32 = 3;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA: u32 = 8;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE: u32 = 9;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE: u32 = 10;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH: u32 = 11;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI: u32 = 12;
pub const HSA_AMD_GPU_MEMORY_FAULT_EVENT: u32 = 0;
pub const ompt_scope_begin: u32 = 1;
pub const ompt_scope_end: u32 = 2;
pub const ompt_task_initial: u32 = 1;
pub const ompt_task_explicit: u32 = 4;
pub const ompt_task_target: u32 = 8;
pub const ompt_parallel_league: u32 = 1073741824;
pub const ompt_callback_thread_begin: u32 = 1;
pub const ompt_callback_thread_end: u32 = 2;
pub const ompt_callback_parallel_begin: u32 = 3;
pub const ompt_callback_parallel_end: u32 = 4;
pub const ompt_callback_task_create: u32 = 5;
pub const ompt_callback_task_schedule: u32 = 6;
pub const ompt_callback_implicit_task: u32 = 7;
pub const ompt_callback_device_initialize: u32 = 12;
pub const ompt_callback_device_finalize: u32 = 13;
pub const ompt_callback_device_load: u32 = 14;
pub const ompt_callback_device_unload: u32 = 15;
pub const ompt_callback_sync_region_wait: u32 = 16;
pub const ompt_callback_mutex_released: u32 = 17;
pub const ompt_callback_dependences: u32 = 18;
pub const ompt_callback_task_dependence: u32 = 19;
pub const ompt_callback_work: u32 = 20;
pub const ompt_callback_masked: u32 = 21;
pub const ompt_callback_sync_region: u32 = 23;
pub const ompt_callback_lock_init: u32 = 24;
pub const ompt_callback_lock_destroy: u32 = 25;
pub const ompt_callback_mutex_acquire: u32 = 26;
pub const ompt_callback_mutex_acquired: u32 = 27;
pub const ompt_callback_nest_lock: u32 = 28;
pub const ompt_callback_flush: u32 = 29;
pub const ompt_callback_cancel: u32 = 30;
pub const ompt_callback_reduction: u32 = 31;
pub const ompt_callback_dispatch: u32 = 32;
pub const ompt_callback_target_emi: u32 = 33;
pub const ompt_callback_target_data_op_emi: u32 = 34;
pub const ompt_callback_target_submit_emi: u32 = 35;
pub const ompt_callback_error: u32 = 37;
pub const ompt_work_taskloop: u32 = 7;
pub const ompt_sync_region_taskwait: u32 = 5;
pub const ompt_sync_region_taskgroup: u32 = 6;
pub const ompt_sync_region_reduction: u32 = 7;
pub const ompt_target: u32 = 1;
pub const ompt_target_enter_data: u32 = 2;
pub const ompt_target_exit_data: u32 = 3;
pub const ompt_target_update: u32 = 4;
pub const ompt_target_nowait: u32 = 9;
pub const ompt_target_enter_data_nowait: u32 = 10;
pub const ompt_target_exit_data_nowait: u32 = 11;
pub const ompt_target_update_nowait: u32 = 12;
pub const ompt_target_data_alloc: u32 = 1;
pub const ompt_target_data_transfer_to_device: u32 = 2;
pub const ompt_target_data_transfer_from_device: u32 = 3;
pub const ompt_target_data_delete: u32 = 4;
pub const ompt_target_data_associate: u32 = 5;
pub const ompt_target_data_disassociate: u32 = 6;
pub const ompt_target_data_alloc_async: u32 = 17;
pub const ompt_target_data_transfer_to_device_async: u32 = 18;
pub const ompt_target_data_transfer_from_device_async: u32 = 19;
pub const ompt_target_data_delete_async: u32 = 20;
pub type hsa_status_t = u32;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_agent_t {
    pub handle: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_signal_t {
    pub handle: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_region_t {
    pub handle: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_isa_t {
    pub handle: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_amd_memory_pool_t {
    pub handle: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_amd_vmem_alloc_handle_t {
    pub handle: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_executable_t {
    pub handle: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_executable_symbol_t {
    pub handle: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_loaded_code_object_t {
    pub handle: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ApiTableVersion {
    pub major_id: u32,
    pub minor_id: u32,
    pub unused: [u32; 2usize],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct HsaApiTable {
    pub version: ApiTableVersion,
    pub core_: *mut ApiTableVersion,
    pub amd_ext_: *mut ApiTableVersion,
    pub unused_tables: [*mut ::core::ffi::c_void; 2usize],
    pub tools_: *mut ApiTableVersion,
}
impl Default for HsaApiTable {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type hsa_shut_down_fn = ::core::option::Option<unsafe extern "C" fn() -> hsa_status_t>;
pub type hsa_system_get_info_fn = ::core::option::Option<
    unsafe extern "C" fn(what: u32, answer: *mut ::core::ffi::c_void) -> hsa_status_t,
>;
pub type hsa_system_get_major_extension_table_fn = ::core::option::Option<
    unsafe extern "C" fn(
        extension: u16,
        major: u16,
        bytes: usize,
        table: *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_iterate_agents_fn = ::core::option::Option<
    unsafe extern "C" fn(
        visit: ::core::option::Option<
            unsafe extern "C" fn(arg1: hsa_agent_t, arg2: *mut ::core::ffi::c_void) -> hsa_status_t,
        >,
        state: *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_agent_get_info_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_agent_t,
        what: u32,
        answer: *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_agent_iterate_isas_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_agent_t,
        visit: ::core::option::Option<
            unsafe extern "C" fn(arg1: hsa_isa_t, arg2: *mut ::core::ffi::c_void) -> hsa_status_t,
        >,
        state: *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_isa_get_info_alt_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_isa_t,
        what: u32,
        answer: *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct amd_signal_t {
    pub kind: i64,
    pub value: i64,
    pub unused_interrupt: [u64; 2usize],
    pub start_ts: u64,
    pub end_ts: u64,
    pub queue_ptr: u64,
    pub unused_tail: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_amd_profiling_dispatch_time_t {
    pub start: u64,
    pub end: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_amd_profiling_async_copy_time_t {
    pub start: u64,
    pub end: u64,
}
pub type hsa_amd_signal_create_fn = ::core::option::Option<
    unsafe extern "C" fn(
        value: i64,
        consumer_count: u32,
        consumers: *const hsa_agent_t,
        flags: u64,
        created: *mut hsa_signal_t,
    ) -> hsa_status_t,
>;
pub type hsa_signal_destroy_fn =
    ::core::option::Option<unsafe extern "C" fn(arg1: hsa_signal_t) -> hsa_status_t>;
pub type hsa_signal_store_relaxed_fn =
    ::core::option::Option<unsafe extern "C" fn(arg1: hsa_signal_t, value: i64)>;
pub type hsa_amd_profiling_set_profiler_enabled_fn = ::core::option::Option<
    unsafe extern "C" fn(queue: *mut ::core::ffi::c_void, on: ::core::ffi::c_int) -> hsa_status_t,
>;
pub type hsa_amd_profiling_async_copy_enable_fn =
    ::core::option::Option<unsafe extern "C" fn(on: bool) -> hsa_status_t>;
pub type hsa_amd_profiling_get_dispatch_time_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_agent_t,
        arg2: hsa_signal_t,
        arg3: *mut hsa_amd_profiling_dispatch_time_t,
    ) -> hsa_status_t,
>;
pub type hsa_amd_profiling_get_async_copy_time_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_signal_t,
        arg2: *mut hsa_amd_profiling_async_copy_time_t,
    ) -> hsa_status_t,
>;
pub type hsa_amd_profiling_convert_tick_to_system_domain_fn = ::core::option::Option<
    unsafe extern "C" fn(arg1: hsa_agent_t, tick: u64, system: *mut u64) -> hsa_status_t,
>;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_queue_t {
    pub unused_type: u32,
    pub features: u32,
    pub base_address: u64,
    pub doorbell_signal: hsa_signal_t,
    pub size: u32,
    pub unused_align: u32,
    pub id: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct amd_queue_t {
    pub hsa_queue: hsa_queue_t,
    pub unused_capabilities: [u64; 2usize],
    pub write_dispatch_id: u64,
    pub unused_limits: [u64; 8usize],
    pub read_dispatch_id: u64,
    pub unused_scratch: [u32; 11usize],
    pub queue_properties: u32,
    pub unused_tail: [u64; 9usize],
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_kernel_dispatch_packet_t {
    pub header: u16,
    pub setup: u16,
    pub workgroup_size_x: u16,
    pub workgroup_size_y: u16,
    pub workgroup_size_z: u16,
    pub unused_align: u16,
    pub grid_size_x: u32,
    pub grid_size_y: u32,
    pub grid_size_z: u32,
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: u64,
    pub unused_after_arguments: u64,
    pub completion_signal: hsa_signal_t,
}
pub type hsa_amd_queue_intercept_packet_writer =
    ::core::option::Option<unsafe extern "C" fn(packets: *const ::core::ffi::c_void, count: u64)>;
pub type hsa_amd_queue_intercept_handler = ::core::option::Option<
    unsafe extern "C" fn(
        packets: *const ::core::ffi::c_void,
        count: u64,
        first_index: u64,
        state: *mut ::core::ffi::c_void,
        arg1: hsa_amd_queue_intercept_packet_writer,
    ),
>;
pub type hsa_queue_create_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_agent_t,
        size: u32,
        type_: u32,
        on_error: *mut ::core::ffi::c_void,
        state: *mut ::core::ffi::c_void,
        private_bytes: u32,
        group_bytes: u32,
        created: *mut *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_amd_queue_intercept_create_fn = hsa_queue_create_fn;
pub type hsa_amd_queue_intercept_register_fn = ::core::option::Option<
    unsafe extern "C" fn(
        queue: *mut ::core::ffi::c_void,
        arg1: hsa_amd_queue_intercept_handler,
        state: *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_queue_destroy_fn =
    ::core::option::Option<unsafe extern "C" fn(queue: *mut ::core::ffi::c_void) -> hsa_status_t>;
pub type hsa_amd_queue_set_priority_fn = ::core::option::Option<
    unsafe extern "C" fn(queue: *mut ::core::ffi::c_void, priority: u32) -> hsa_status_t,
>;
pub type hsa_amd_queue_cu_set_mask_fn = ::core::option::Option<
    unsafe extern "C" fn(
        queue: *const ::core::ffi::c_void,
        bits: u32,
        mask: *const u32,
    ) -> hsa_status_t,
>;
pub type hsa_queue_add_write_index_relaxed_fn = ::core::option::Option<
    unsafe extern "C" fn(queue: *const ::core::ffi::c_void, count: u64) -> u64,
>;
pub type hsa_queue_store_write_index_relaxed_fn =
    ::core::option::Option<unsafe extern "C" fn(queue: *const ::core::ffi::c_void, next: u64)>;
pub type hsa_queue_cas_write_index_relaxed_fn = ::core::option::Option<
    unsafe extern "C" fn(queue: *const ::core::ffi::c_void, expected: u64, next: u64) -> u64,
>;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_amd_pointer_info_t {
    pub size: u32,
    pub type_: u32,
    pub unused_extent: [u64; 4usize],
    pub agentOwner: hsa_agent_t,
    pub unused_flags: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_dim3_t {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_pitched_ptr_t {
    pub base: *mut ::core::ffi::c_void,
    pub pitch: usize,
    pub slice: usize,
}
impl Default for hsa_pitched_ptr_t {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type hsa_amd_agent_iterate_memory_pools_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_agent_t,
        visit: ::core::option::Option<
            unsafe extern "C" fn(
                arg1: hsa_amd_memory_pool_t,
                arg2: *mut ::core::ffi::c_void,
            ) -> hsa_status_t,
        >,
        state: *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_amd_pointer_info_fn = ::core::option::Option<
    unsafe extern "C" fn(
        address: *const ::core::ffi::c_void,
        arg1: *mut hsa_amd_pointer_info_t,
        allocator: *mut ::core::ffi::c_void,
        agent_count: *mut u32,
        agents: *mut *mut hsa_agent_t,
    ) -> hsa_status_t,
>;
pub type hsa_amd_memory_pool_get_info_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_amd_memory_pool_t,
        what: u32,
        answer: *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_amd_agents_allow_access_fn = ::core::option::Option<
    unsafe extern "C" fn(
        agent_count: u32,
        agents: *const hsa_agent_t,
        flags: *const u32,
        address: *const ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_memory_allocate_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_region_t,
        bytes: usize,
        address: *mut *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_memory_free_fn =
    ::core::option::Option<unsafe extern "C" fn(address: *mut ::core::ffi::c_void) -> hsa_status_t>;
pub type hsa_amd_memory_pool_allocate_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_amd_memory_pool_t,
        bytes: usize,
        flags: u32,
        address: *mut *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_amd_memory_pool_free_fn =
    ::core::option::Option<unsafe extern "C" fn(address: *mut ::core::ffi::c_void) -> hsa_status_t>;
pub type hsa_amd_vmem_handle_create_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_amd_memory_pool_t,
        bytes: usize,
        type_: u32,
        flags: u64,
        arg2: *mut hsa_amd_vmem_alloc_handle_t,
    ) -> hsa_status_t,
>;
pub type hsa_amd_vmem_handle_release_fn =
    ::core::option::Option<unsafe extern "C" fn(arg1: hsa_amd_vmem_alloc_handle_t) -> hsa_status_t>;
pub type hsa_amd_vmem_map_fn = ::core::option::Option<
    unsafe extern "C" fn(
        address: *mut ::core::ffi::c_void,
        bytes: usize,
        offset: usize,
        arg1: hsa_amd_vmem_alloc_handle_t,
        flags: u64,
    ) -> hsa_status_t,
>;
pub type hsa_amd_vmem_unmap_fn = ::core::option::Option<
    unsafe extern "C" fn(address: *mut ::core::ffi::c_void, bytes: usize) -> hsa_status_t,
>;
pub type hsa_memory_copy_fn = ::core::option::Option<
    unsafe extern "C" fn(
        to: *mut ::core::ffi::c_void,
        from: *const ::core::ffi::c_void,
        bytes: usize,
    ) -> hsa_status_t,
>;
pub type hsa_amd_memory_fill_fn = ::core::option::Option<
    unsafe extern "C" fn(to: *mut ::core::ffi::c_void, word: u32, words: usize) -> hsa_status_t,
>;
pub type hsa_amd_memory_async_copy_fn = ::core::option::Option<
    unsafe extern "C" fn(
        to: *mut ::core::ffi::c_void,
        to_agent: hsa_agent_t,
        from: *const ::core::ffi::c_void,
        from_agent: hsa_agent_t,
        bytes: usize,
        wait_count: u32,
        waits: *const hsa_signal_t,
        done: hsa_signal_t,
    ) -> hsa_status_t,
>;
pub type hsa_amd_memory_async_copy_on_engine_fn = ::core::option::Option<
    unsafe extern "C" fn(
        to: *mut ::core::ffi::c_void,
        to_agent: hsa_agent_t,
        from: *const ::core::ffi::c_void,
        from_agent: hsa_agent_t,
        bytes: usize,
        wait_count: u32,
        waits: *const hsa_signal_t,
        done: hsa_signal_t,
        engine: u32,
        sdma_only: bool,
    ) -> hsa_status_t,
>;
pub type hsa_amd_memory_async_copy_rect_fn = ::core::option::Option<
    unsafe extern "C" fn(
        to: *const hsa_pitched_ptr_t,
        to_corner: *const hsa_dim3_t,
        from: *const hsa_pitched_ptr_t,
        from_corner: *const hsa_dim3_t,
        extent: *const hsa_dim3_t,
        copier: hsa_agent_t,
        direction: u32,
        wait_count: u32,
        waits: *const hsa_signal_t,
        done: hsa_signal_t,
    ) -> hsa_status_t,
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_amd_event_scratch_alloc_end_t {
    pub unused_kind: u32,
    pub queue: *const ::core::ffi::c_void,
    pub flags: u32,
    pub unused_dispatch: u64,
    pub size: usize,
    pub unused_waves: usize,
}
impl Default for hsa_amd_event_scratch_alloc_end_t {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type hsa_executable_freeze_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_executable_t,
        options: *const ::core::ffi::c_char,
    ) -> hsa_status_t,
>;
pub type hsa_executable_iterate_symbols_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_executable_t,
        visit: ::core::option::Option<
            unsafe extern "C" fn(
                arg1: hsa_executable_t,
                arg2: hsa_executable_symbol_t,
                arg3: *mut ::core::ffi::c_void,
            ) -> hsa_status_t,
        >,
        state: *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_executable_symbol_get_info_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_executable_symbol_t,
        what: u32,
        answer: *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_ven_amd_loader_1_01_pfn_t {
    pub hsa_ven_amd_loader_query_host_address: ::core::option::Option<
        unsafe extern "C" fn(
            on_device: *const ::core::ffi::c_void,
            on_host: *mut *const ::core::ffi::c_void,
        ) -> hsa_status_t,
    >,
    pub unused_query: u64,
    pub hsa_ven_amd_loader_query_executable: ::core::option::Option<
        unsafe extern "C" fn(
            on_device: *const ::core::ffi::c_void,
            found: *mut hsa_executable_t,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_loader_executable_iterate_loaded_code_objects: ::core::option::Option<
        unsafe extern "C" fn(
            arg1: hsa_executable_t,
            visit: ::core::option::Option<
                unsafe extern "C" fn(
                    arg1: hsa_executable_t,
                    arg2: hsa_loaded_code_object_t,
                    arg3: *mut ::core::ffi::c_void,
                ) -> hsa_status_t,
            >,
            state: *mut ::core::ffi::c_void,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_loader_loaded_code_object_get_info: ::core::option::Option<
        unsafe extern "C" fn(
            arg1: hsa_loaded_code_object_t,
            what: u32,
            answer: *mut ::core::ffi::c_void,
        ) -> hsa_status_t,
    >,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_amd_gpu_memory_fault_info_t {
    pub agent: hsa_agent_t,
    pub virtual_address: u64,
    pub fault_reason_mask: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_amd_event_t {
    pub event_type: u32,
    pub memory_fault: hsa_amd_gpu_memory_fault_info_t,
}
pub type hsa_amd_system_event_callback_t = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: *const hsa_amd_event_t,
        state: *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_amd_register_system_event_handler_fn = ::core::option::Option<
    unsafe extern "C" fn(
        arg1: hsa_amd_system_event_callback_t,
        state: *mut ::core::ffi::c_void,
    ) -> hsa_status_t,
>;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ompt_data_t {
    pub value: u64,
}
pub type ompt_function_lookup_t = ::core::option::Option<
    unsafe extern "C" fn(name: *const ::core::ffi::c_char) -> *const ::core::ffi::c_void,
>;
pub type ompt_set_callback_t = ::core::option::Option<
    unsafe extern "C" fn(event: u32, callback: *const ::core::ffi::c_void) -> u32,
>;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ompt_start_tool_result_t {
    pub initialize: ::core::option::Option<
        unsafe extern "C" fn(
            arg1: ompt_function_lookup_t,
            host_device: ::core::ffi::c_int,
            arg2: *mut ompt_data_t,
        ) -> ::core::ffi::c_int,
    >,
    pub finalize: ::core::option::Option<unsafe extern "C" fn(arg1: *mut ompt_data_t)>,
    pub tool_data: ompt_data_t,
}
