//! The Kokkos Tools interface. Kernels and regions become marker ranges, and a kernel lends its name to its constructs.

use crate::{
    agent::core::{
        markers::{self, message_bytes},
        process::{enter, enter_even_if_forked},
        thread::Thread,
    },
    journal::record::marker,
};
use std::ffi::{c_char, c_void};

fn begin_kernel(thread: &mut Thread, kind: u32, name: &[u8]) {
    markers::begin_range(thread, kind, name);
    let session = thread.session;
    thread
        .kokkos_kernels
        .push(session.sites.text_id(&session.journal, name));
}

fn end_kernel(thread: &mut Thread) {
    thread.kokkos_kernels.pop();
    markers::end_range(thread);
}

/// Exports the two callbacks of each kind of kernel.
macro_rules! kernel_callbacks {
    ($($begin:ident, $end:ident => $kind:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $begin(name: *const c_char, _device: u32, kernel_id: Option<&mut u64>) {
            if let Some(kernel_id) = kernel_id {
                *kernel_id = 0;
            }
            // SAFETY: Kokkos passes a C string.
            let name = unsafe { message_bytes(name) };
            enter_even_if_forked(|thread| begin_kernel(thread, $kind, name));
        }

        #[unsafe(no_mangle)]
        extern "C" fn $end() {
            enter(end_kernel);
        }
    )*};
}

kernel_callbacks! {
    kokkosp_begin_parallel_for, kokkosp_end_parallel_for => marker::KOKKOS_FOR;
    kokkosp_begin_parallel_reduce, kokkosp_end_parallel_reduce => marker::KOKKOS_REDUCE;
    kokkosp_begin_parallel_scan, kokkosp_end_parallel_scan => marker::KOKKOS_SCAN;
}

/// `Kokkos_Profiling_SpaceHandle`
#[repr(C)]
struct SpaceHandle([c_char; 64]);

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_begin_deep_copy(
    _destination_space: SpaceHandle,
    destination_name: *const c_char,
    _destination: *const c_void,
    _source_space: SpaceHandle,
    source_name: *const c_char,
) {
    // SAFETY: Kokkos passes C strings.
    let [destination, source] =
        [destination_name, source_name].map(|name| unsafe { message_bytes(name) });
    enter_even_if_forked(|thread| {
        let name = [b"deep_copy(", destination, b", ", source, b")"].concat();
        begin_kernel(thread, marker::KOKKOS_COPY, &name);
    });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_end_deep_copy() {
    enter(end_kernel);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_push_profile_region(name: *const c_char) {
    // SAFETY: Kokkos passes a C string.
    let name = unsafe { message_bytes(name) };
    enter_even_if_forked(|thread| markers::begin_range(thread, marker::KOKKOS_REGION, name));
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_pop_profile_region() {
    enter(markers::end_range);
}

/// Kokkos would otherwise wait for the GPU around every kernel. The first of the settings says whether it must.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_request_tool_settings(_count: u32, must_fence: Option<&mut u8>) {
    if let Some(must_fence) = must_fence {
        *must_fence = 0;
    }
}
