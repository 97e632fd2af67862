//! Puts an intercept queue in the place of each compute queue that the program asks for.

use super::{
    Runtime,
    devices::Device,
    queues,
    table::{Tables, hooks, next},
    throttle::{self, Throttle},
    with_runtime,
};
use crate::{
    agent::{construct, thread::Thread},
    journal::record::range,
    sys::{
        bindings::{
            HSA_QUEUE_TYPE_COOPERATIVE, HSA_STATUS_SUCCESS, hsa_agent_t,
            hsa_kernel_dispatch_packet_t, hsa_status_t,
        },
        control::Layers,
        late_abi::QueueDescriptor,
    },
};
use std::ffi::c_void;

const NOT_INTERCEPTED: &str = "A queue could not be intercepted, so its kernels are missing.";
/// HIP then rings the hardware's doorbell itself, so that a packet in an intercept queue would never run.
const DIRECT_DOORBELL: &str = "DEBUG_CLR_DIRECT_DOORBELL";

pub fn hook(tables: &Tables) {
    hooks!(tables, create => hsa_queue_create, create_described => hsa_amd_queue_create);
}

fn note_missing_work(text: &str) {
    with_runtime(|_, thread| thread.session.note_missing_work(text));
}

/// How to intercept a queue. Sizes are in packets.
#[derive(Clone, Copy)]
struct Interception {
    device: &'static Device,
    asked: u32,
    ring: u32,
}

impl Interception {
    /// Nothing for a queue that is left as it is.
    fn plan(agent: hsa_agent_t, size: u32, kind: u32) -> Option<Self> {
        let plan = |runtime: &'static Runtime, thread: &mut Thread| {
            let is_left_out = runtime
                .devices
                .get(agent)
                .is_some_and(|device| !device.is_recorded);
            if is_left_out
                || !thread
                    .session
                    .gate
                    .traces(Layers::KERNELS | Layers::SCRATCH)
            {
                return None;
            }
            if kind == HSA_QUEUE_TYPE_COOPERATIVE {
                thread.session.note_missing_work(
                    "Kernels on a cooperative queue are missing, since ROCr shares that queue internally.",
                );
                return None;
            }
            // A request that the runtime would refuse, or round up, goes to it as it is.
            let device = runtime
                .devices
                .get(agent)
                .filter(|device| device.is_gpu && size.is_power_of_two())?;
            let asked = size.max(*device.queue_sizes.start());
            let ring = throttle::ring_size(asked, *device.queue_sizes.end());
            device.queue_sizes.contains(&asked).then_some(Self {
                device,
                asked,
                ring,
            })
        };
        with_runtime(plan).flatten()
    }

    /// # Safety
    /// `handle` is an intercept queue that was made by this plan, and that no other thread knows yet.
    unsafe fn register(self, handle: *mut c_void) {
        let throttle = Throttle::new(self.asked, self.ring);
        // SAFETY: promised by the caller.
        with_runtime(|runtime, thread| unsafe {
            queues::register(runtime, thread, handle, self.device, throttle, self.ring)
        });
    }
}

unsafe extern "C" fn create(
    agent: hsa_agent_t,
    size: u32,
    kind: u32,
    on_error: *mut c_void,
    state: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    created: *mut *mut c_void,
) -> hsa_status_t {
    let plan = Interception::plan(agent, size, kind);
    // SAFETY: the program's own arguments. A queue that was just created is not yet known to any other thread.
    construct::startup(range::START_QUEUE, || unsafe {
        let plain = || {
            next!(hsa_queue_create_fn)(
                agent,
                size,
                kind,
                on_error,
                state,
                private_bytes,
                group_bytes,
                created,
            )
        };
        let Some(plan) = plan else { return plain() };
        let intercepted = next!(hsa_amd_queue_intercept_create_fn);
        if intercepted(
            agent,
            plan.ring,
            kind,
            on_error,
            state,
            private_bytes,
            group_bytes,
            created,
        ) == HSA_STATUS_SUCCESS
        {
            plan.register(*created);
            return HSA_STATUS_SUCCESS;
        }
        let status = plain();
        if status == HSA_STATUS_SUCCESS {
            note_missing_work(NOT_INTERCEPTED);
        }
        status
    })
}

/// The runtime judges the request and makes the queues, so the program gets the status that it would have got. Such a
/// queue takes no interceptor, so each is then replaced.
unsafe extern "C" fn create_described(
    agent: hsa_agent_t,
    descriptors: *mut QueueDescriptor,
    count: u32,
) -> hsa_status_t {
    // SAFETY: the program's own call, with `count` descriptors. Each has its version first, and the rest of one is read
    // only if that is known. The runtime has set each one's queue, to null if it failed.
    construct::startup(range::START_QUEUE, || unsafe {
        let has_descriptors = !descriptors.is_null();
        let known = (0..count as usize).take_while(|index| {
            has_descriptors && (*descriptors.add(*index)).version == QueueDescriptor::VERSION
        });
        let before: Vec<_> = known.map(|index| (*descriptors.add(index)).queue).collect();
        let status = next!(late hsa_amd_queue_create_fn)(agent, descriptors, count);
        if before.len() < count as usize && status == HSA_STATUS_SUCCESS {
            note_missing_work(
                "A queue's descriptor has a version that hsaprof does not know, so its work is missing.",
            );
        }
        for (index, before) in before.into_iter().enumerate() {
            let descriptor = &mut *descriptors.add(index);
            // A call that is refused as a whole leaves what the program had there.
            if !descriptor.queue.is_null()
                && (status == HSA_STATUS_SUCCESS || descriptor.queue != before)
            {
                replace(agent, descriptor);
            }
        }
        status
    })
}

/// Keeps the queue's priority and CU mask. An intercept queue cannot have its ring in device memory.
///
/// # Safety
/// The runtime has just made the descriptor's queue, and no other thread knows it yet.
unsafe fn replace(agent: hsa_agent_t, descriptor: &mut QueueDescriptor) {
    if descriptor.engine != QueueDescriptor::COMPUTE_ENGINE {
        return note_missing_work(
            "The program has a queue of its own for a copy engine or an NPU, whose work is missing.",
        );
    }
    let size = descriptor.ring_bytes / size_of::<hsa_kernel_dispatch_packet_t>() as u32;
    let is_intercepted = queues::identify(descriptor.queue).is_some();
    let Some(plan) = Interception::plan(agent, size, descriptor.kind).filter(|_| !is_intercepted)
    else {
        return;
    };
    if std::env::var_os(DIRECT_DOORBELL)
        .is_some_and(|value| !["", "0", "false"].iter().any(|off| value == *off))
    {
        return note_missing_work(&format!(
            "{DIRECT_DOORBELL} is set, so HIP's kernels are missing. Unset it."
        ));
    }
    let QueueDescriptor {
        kind,
        on_error,
        error_state,
        private_bytes,
        priority,
        cu_mask,
        cu_mask_bits,
        ..
    } = *descriptor;
    let mut queue = std::ptr::null_mut();
    // SAFETY: the runtime has accepted these arguments for the queue that is replaced.
    unsafe {
        let create = next!(hsa_amd_queue_intercept_create_fn);
        if create(
            agent,
            plan.ring,
            kind,
            on_error,
            error_state,
            private_bytes,
            u32::MAX,
            &mut queue,
        ) != HSA_STATUS_SUCCESS
        {
            return note_missing_work(NOT_INTERCEPTED);
        }
        let has_priority = priority == QueueDescriptor::NORMAL_PRIORITY
            || next!(hsa_amd_queue_set_priority_fn)(queue, priority) == HSA_STATUS_SUCCESS;
        let has_mask = cu_mask.is_null()
            || cu_mask_bits == 0
            || is_mask_set(next!(hsa_amd_queue_cu_set_mask_fn)(
                queue,
                cu_mask_bits,
                cu_mask,
            ));
        if !(has_priority && has_mask) {
            next!(hsa_queue_destroy_fn)(queue);
            return note_missing_work(NOT_INTERCEPTED);
        }
        next!(hsa_queue_destroy_fn)(std::mem::replace(&mut descriptor.queue, queue));
        plan.register(queue);
    }
}

fn is_mask_set(status: hsa_status_t) -> bool {
    /// `HSA_CU_MASK` has taken some compute units out of the mask.
    const MASK_REDUCED: hsa_status_t = 44;
    [HSA_STATUS_SUCCESS, MASK_REDUCED].contains(&status)
}
