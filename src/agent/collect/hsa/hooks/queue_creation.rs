//! Puts an intercept queue in the place of each compute queue that the program asks for, unless the plan is against it.

use super::queues::{self, Interception};
use crate::{
    agent::{
        collect::hsa::{
            packets::Packet,
            runtime::{HsaRuntime, with_runtime},
            throttle::Ring,
        },
        core::{session::Session, startup},
        interpose::hsa_tables::{ApiTables, hooks, next},
    },
    journal::record::range,
    sys::{
        bindings::{HSA_QUEUE_TYPE_COOPERATIVE, HSA_STATUS_SUCCESS, hsa_agent_t, hsa_status_t},
        control::Layers,
        late_abi::QueueDescriptor,
    },
};
use std::{env, ffi::c_void, ptr::null_mut};

const NOT_INTERCEPTED: &str = "A queue could not be intercepted, so its kernels are missing.";
/// With this variable, HIP rings the hardware's doorbell itself, so a packet in an intercept queue would never run.
const DIRECT_DOORBELL: &str = "DEBUG_CLR_DIRECT_DOORBELL";
/// The status which says that `HSA_CU_MASK` has taken some compute units out of a mask.
const MASK_REDUCED: hsa_status_t = 44;

pub fn install(tables: &ApiTables) {
    hooks!(tables, create => hsa_queue_create_fn, create_described => hsa_amd_queue_create_fn);
}

fn note_missing_work(text: &str) {
    with_runtime(|_, thread| thread.session.note_missing_work(text));
}

/// `None` for a queue that is left as it is. `size` is in packets.
fn plan_interception(agent: hsa_agent_t, size: u32, kind: u32) -> Option<Interception> {
    let plan = |runtime: &'static HsaRuntime, session: &Session| {
        let device = runtime.devices.get(agent);
        let is_left_out = device.is_some_and(|device| !device.is_recorded);
        let is_needed = session.plan.traces(Layers::KERNELS | Layers::SCRATCH);
        if is_left_out || !is_needed || runtime.live_queues.is_some() {
            return None;
        }
        if kind == HSA_QUEUE_TYPE_COOPERATIVE {
            session.note_missing_work("Kernels on a cooperative queue are missing, since ROCr shares that queue internally.");
            return None;
        }
        // A request that the runtime would refuse, or round up, goes to it as it is.
        let device = device.filter(|device| device.is_gpu && size.is_power_of_two())?;
        let asked_size = size.max(*device.queue_sizes.start());
        device
            .queue_sizes
            .contains(&asked_size)
            .then(|| Interception {
                device,
                ring: Ring::new(
                    asked_size,
                    *device.queue_sizes.end(),
                    runtime.survives_full_rings,
                ),
            })
    };
    with_runtime(|runtime, thread| plan(runtime, thread.session)).flatten()
}

/// Where queues are not intercepted, turns a new one's profiling on. Later its GPU would have to be remapped for that.
///
/// # Safety
/// The runtime has just made this compute queue on this agent.
unsafe fn profile_live_queue(agent: hsa_agent_t, queue: *mut c_void) {
    with_runtime(|runtime, thread| {
        let device = runtime.devices.get(agent);
        if runtime.live_queues.is_some()
            && device.is_some_and(|device| device.is_gpu && device.is_recorded)
            && thread.session.plan.traces(Layers::KERNELS)
        {
            // SAFETY: the caller promises that the queue exists.
            unsafe { next!(hsa_amd_profiling_set_profiler_enabled_fn)(queue, 1) };
        }
    });
}

unsafe extern "C" fn create(
    agent: hsa_agent_t,
    size: u32,
    kind: u32,
    on_error: *mut c_void,
    error_state: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    created: *mut *mut c_void,
) -> hsa_status_t {
    let interception = plan_interception(agent, size, kind);
    // SAFETY: these are the program's own arguments. No other thread knows a queue that has just been created.
    startup::record(range::START_QUEUE, || unsafe {
        let create_with = |create: unsafe extern "C" fn(_, _, _, _, _, _, _, _) -> hsa_status_t,
                           size: u32| {
            create(
                agent,
                size,
                kind,
                on_error,
                error_state,
                private_bytes,
                group_bytes,
                created,
            )
        };
        if let Some(interception) = interception
            && create_with(
                next!(hsa_amd_queue_intercept_create_fn),
                interception.ring.size,
            ) == HSA_STATUS_SUCCESS
        {
            interception.register(*created);
            return HSA_STATUS_SUCCESS;
        }
        let status = create_with(next!(hsa_queue_create_fn), size);
        if interception.is_some() && status == HSA_STATUS_SUCCESS {
            note_missing_work(NOT_INTERCEPTED);
        }
        if status == HSA_STATUS_SUCCESS {
            profile_live_queue(agent, *created);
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
    // SAFETY: this is the program's own call, with `count` descriptors. Each has its version first, and the rest of one
    // is read only if that version is known. The runtime sets each one's queue, to null if it failed.
    startup::record(range::START_QUEUE, || unsafe {
        let is_known = |index: &usize| {
            !descriptors.is_null() && (*descriptors.add(*index)).version == QueueDescriptor::VERSION
        };
        let known = (0..count as usize).take_while(is_known);
        let queues_before: Vec<_> = known.map(|index| (*descriptors.add(index)).queue).collect();
        let status = next!(hsa_amd_queue_create_fn)(agent, descriptors, count);
        if queues_before.len() < count as usize && status == HSA_STATUS_SUCCESS {
            note_missing_work(
                "A queue's descriptor has a version that hsaprof does not know, so its work is missing.",
            );
        }
        for (index, queue_before) in queues_before.into_iter().enumerate() {
            let descriptor = &mut *descriptors.add(index);
            // A call that is refused as a whole leaves what the program had there.
            let is_new = status == HSA_STATUS_SUCCESS || descriptor.queue != queue_before;
            if is_new && !descriptor.queue.is_null() {
                replace_queue(agent, descriptor);
                if descriptor.engine == QueueDescriptor::COMPUTE_ENGINE {
                    profile_live_queue(agent, descriptor.queue);
                }
            }
        }
        status
    })
}

fn rings_doorbell_directly() -> bool {
    env::var_os(DIRECT_DOORBELL)
        .is_some_and(|value| !["", "0", "false"].iter().any(|off| value == *off))
}

/// # Safety
/// The runtime has just made the descriptor's queue, and no other thread knows it yet.
unsafe fn replace_queue(agent: hsa_agent_t, descriptor: &mut QueueDescriptor) {
    if descriptor.engine != QueueDescriptor::COMPUTE_ENGINE {
        return note_missing_work(
            "The program has a queue of its own for a copy engine or an NPU, whose work is missing.",
        );
    }
    let size = descriptor.ring_bytes / size_of::<Packet>() as u32;
    let Some(interception) = plan_interception(agent, size, descriptor.kind) else {
        return;
    };
    // SAFETY: the caller promises that the queue is new, and that the runtime has accepted its descriptor.
    unsafe {
        if queues::find(descriptor.queue).is_some() {
            return;
        }
        if rings_doorbell_directly() {
            return note_missing_work(&format!(
                "{DIRECT_DOORBELL} is set, so HIP's kernels are missing. Unset it."
            ));
        }
        let Some(replacement) = create_like(agent, descriptor, interception.ring.size) else {
            return note_missing_work(NOT_INTERCEPTED);
        };
        next!(hsa_queue_destroy_fn)(descriptor.queue);
        descriptor.queue = replacement;
        interception.register(replacement);
    }
}

/// An intercept queue with the descriptor's priority and CU mask. It cannot have its ring in device memory.
///
/// # Safety
/// The runtime has accepted the descriptor, which is of a compute queue.
unsafe fn create_like(
    agent: hsa_agent_t,
    descriptor: &QueueDescriptor,
    ring_size: u32,
) -> Option<*mut c_void> {
    const ANY_GROUP_BYTES: u32 = u32::MAX;
    let mut queue = null_mut();
    // SAFETY: the runtime has accepted these arguments for the queue that is replaced.
    unsafe {
        let status = next!(hsa_amd_queue_intercept_create_fn)(
            agent,
            ring_size,
            descriptor.kind,
            descriptor.on_error,
            descriptor.error_state,
            descriptor.private_bytes,
            ANY_GROUP_BYTES,
            &mut queue,
        );
        if status != HSA_STATUS_SUCCESS {
            return None;
        }
        let has_priority = descriptor.priority == QueueDescriptor::NORMAL_PRIORITY
            || next!(hsa_amd_queue_set_priority_fn)(queue, descriptor.priority)
                == HSA_STATUS_SUCCESS;
        let set_mask = || {
            next!(hsa_amd_queue_cu_set_mask_fn)(queue, descriptor.cu_mask_bits, descriptor.cu_mask)
        };
        let wants_mask = !descriptor.cu_mask.is_null() && descriptor.cu_mask_bits != 0;
        let has_mask = !wants_mask || [HSA_STATUS_SUCCESS, MASK_REDUCED].contains(&set_mask());
        if !(has_priority && has_mask) {
            next!(hsa_queue_destroy_fn)(queue);
            return None;
        }
    }
    Some(queue)
}
