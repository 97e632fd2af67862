//! Makes a GPU read its queues' profiling bits again.
//!
//! Firmware reads a queue's bit at its first dispatch, and then only when the queue is remapped. The driver remaps all
//! queues of an MI-series GPU whenever one is created. Setting a queue's priority or CU mask would do so too, but ROCr
//! does not tell the first, and some versions tell the second wrongly, so the program's own could not be kept.

use super::devices::Device;
use crate::{
    agent::interpose::hsa_tables::next,
    sys::bindings::{HSA_QUEUE_TYPE_MULTI, HSA_STATUS_SUCCESS},
};
use crossbeam_queue::SegQueue;
use std::{ffi::c_void, ptr::null_mut};

#[derive(Default)]
pub struct Remapper {
    /// The handles of the queues that have served their purpose.
    spent: SegQueue<u64>,
}

impl Remapper {
    /// If no queue can be made, the GPU's operations stay untimed.
    pub fn remap(&self, gpu: &Device) {
        let mut queue = null_mut();
        let size = *gpu.queue_sizes.start();
        // SAFETY: the runtime has listed the agent, and `queue` is valid for writing.
        let status = unsafe {
            next!(hsa_queue_create_fn)(
                gpu.agent,
                size,
                HSA_QUEUE_TYPE_MULTI,
                null_mut(),
                null_mut(),
                0,
                0,
                &mut queue,
            )
        };
        if status == HSA_STATUS_SUCCESS {
            self.spent.push(queue as u64);
        }
    }

    /// This waits for ROCr's event thread, so the caller must hold no lock that a handler may want.
    pub fn destroy_spent(&self) {
        while let Some(queue) = self.spent.pop() {
            // SAFETY: the agent created this queue, and nothing else has it.
            unsafe { next!(hsa_queue_destroy_fn)(queue as *mut c_void) };
        }
    }
}
