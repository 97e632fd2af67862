//! The Kokkos Tools interface. Kernels and regions become marker ranges, and a kernel lends its name to its constructs.

use super::{
    enter, enter_anew,
    roctx::{self, text},
    thread::Thread,
};
use crate::journal::record::{TextId, marker};
use std::ffi::c_char;

fn begin_kernel(thread: &mut Thread, kind: u32, name: &[u8]) {
    roctx::begin_range(thread, kind, name);
    thread
        .kernel_names
        .push(thread.session.sites.text(&thread.session.journal, name));
}

fn end_kernel(thread: &mut Thread) {
    thread.kernel_names.pop();
    roctx::end_range(thread);
}

impl Thread {
    #[inline]
    pub fn kernel_name(&self) -> TextId {
        self.kernel_names.last().copied().unwrap_or_default()
    }
}

macro_rules! kernels {
    ($($begin:ident, $end:ident => $kind:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $begin(name: u64, _device: u32, id: Option<&mut u64>) {
            id.into_iter().for_each(|id| *id = 0);
            enter_anew(|thread| begin_kernel(thread, $kind, text(name)));
        }

        #[unsafe(no_mangle)]
        extern "C" fn $end() {
            enter(end_kernel);
        }
    )*};
}

kernels! {
    kokkosp_begin_parallel_for, kokkosp_end_parallel_for => marker::KOKKOS_FOR;
    kokkosp_begin_parallel_reduce, kokkosp_end_parallel_reduce => marker::KOKKOS_REDUCE;
    kokkosp_begin_parallel_scan, kokkosp_end_parallel_scan => marker::KOKKOS_SCAN;
}

/// `Kokkos_Profiling_SpaceHandle`
#[repr(C)]
struct Space([c_char; 64]);

#[unsafe(no_mangle)]
extern "C" fn kokkosp_begin_deep_copy(_: Space, to: u64, _: u64, _: Space, from: u64) {
    enter_anew(|thread| {
        begin_kernel(
            thread,
            marker::KOKKOS_COPY,
            &[b"deep_copy(", text(to), b", ", text(from), b")"].concat(),
        )
    });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_end_deep_copy() {
    enter(end_kernel);
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_push_profile_region(name: u64) {
    enter_anew(|thread| roctx::begin_range(thread, marker::KOKKOS_REGION, text(name)));
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_pop_profile_region() {
    enter(roctx::end_range);
}

/// Kokkos would otherwise wait for the GPU around every kernel. The first of the settings says whether it must.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_request_tool_settings(_count: u32, must_fence: Option<&mut u8>) {
    must_fence
        .into_iter()
        .for_each(|must_fence| *must_fence = 0);
}
