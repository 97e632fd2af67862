//! The driver's interrupt delivery, with auto-reset and event age.

use std::{
    sync::{Arc, Condvar, Mutex},
    time::Duration,
};

const MAX_EVENTS: usize = 4096;
const NOT_PRESENT: u64 = 1;

/// `kfd_event_data`
#[repr(C)]
pub struct EventData {
    /// The age at which the waiter last saw the event. For a fault, this word holds the fault's kind.
    last_age: u64,
    _imprecise: u64,
    address: u64,
    gpu_id: u64,
    _extension: u64,
    id: u32,
    _pad: u32,
}

#[derive(Clone, Copy)]
struct Event {
    signaled: bool,
    auto_reset: bool,
    age: u64,
}

struct Waiter {
    wake: Arc<Condvar>,
    /// Each awaited event, and whether it has fired.
    events: Vec<(u32, bool)>,
}

struct State {
    events: Vec<Option<Event>>,
    last_created: usize,
    waiters: Vec<Waiter>,
    /// The event that tells of memory faults, and the address and the GPU of one.
    fault_event: u32,
    fault: Option<(u64, u32)>,
}

impl State {
    fn event(&mut self, id: u32) -> Option<&mut Event> {
        self.events.get_mut(id as usize)?.as_mut()
    }

    fn waiter(&self, wake: &Arc<Condvar>) -> usize {
        self.waiters
            .iter()
            .position(|waiter| Arc::ptr_eq(&waiter.wake, wake))
            .expect("a waiter removes only itself")
    }
}

pub struct Events(Mutex<State>);

impl Default for Events {
    fn default() -> Self {
        Self(Mutex::new(State {
            events: vec![None; MAX_EVENTS],
            last_created: 0,
            waiters: Vec::new(),
            fault_event: 0,
            fault: None,
        }))
    }
}

impl Events {
    pub fn create(&self, auto_reset: bool, is_for_faults: bool) -> Option<u32> {
        let mut state = self.0.lock().unwrap();
        let mut candidates = (1..=MAX_EVENTS).map(|step| (state.last_created + step) % MAX_EVENTS);
        let id = candidates.find(|&id| id != 0 && state.events[id].is_none())?;
        state.events[id] = Some(Event {
            signaled: false,
            auto_reset,
            age: 1,
        });
        state.last_created = id;
        if is_for_faults {
            state.fault_event = id as u32;
        }
        Some(id as u32)
    }

    pub fn destroy(&self, id: u32) {
        self.0.lock().unwrap().events[id as usize % MAX_EVENTS] = None;
    }

    pub fn reset(&self, id: u32) {
        if let Some(event) = self.0.lock().unwrap().event(id) {
            event.signaled = false;
        }
    }

    pub fn set(&self, id: u32) {
        let mut state = self.0.lock().unwrap();
        let mut woke = false;
        for waiter in &mut state.waiters {
            for (_, fired) in waiter
                .events
                .iter_mut()
                .filter(|(awaited, _)| *awaited == id)
            {
                *fired = true;
                woke = true;
                waiter.wake.notify_one();
            }
        }
        if let Some(event) = state.event(id) {
            event.age += 1;
            event.signaled = !(event.auto_reset && woke);
        }
    }

    pub fn raise_fault(&self, address: u64, gpu_id: u32) {
        let mut state = self.0.lock().unwrap();
        state.fault = Some((address & !0xfff, gpu_id));
        let id = state.fault_event;
        drop(state);
        self.set(id);
    }

    /// Returns whether the events fired in time.
    pub fn wait(&self, awaited: &mut [EventData], for_all: bool, timeout: Duration) -> bool {
        let satisfied = |waiter: &Waiter| {
            let mut fired = waiter.events.iter().map(|&(_, fired)| fired);
            if for_all {
                fired.all(|fired| fired)
            } else {
                fired.any(|fired| fired)
            }
        };
        let mut state = self.0.lock().unwrap();
        let consume = |data: &EventData| {
            let Some(event) = state.event(data.id) else {
                return (data.id, false);
            };
            let fired = event.signaled || (data.last_age != 0 && data.last_age != event.age);
            event.signaled &= !event.auto_reset;
            (data.id, fired)
        };
        let events = awaited.iter().map(consume).collect();
        let wake = Arc::new(Condvar::new());
        state.waiters.push(Waiter {
            wake: wake.clone(),
            events,
        });

        let pending = |state: &mut State| !satisfied(&state.waiters[state.waiter(&wake)]);
        state = wake.wait_timeout_while(state, timeout, pending).unwrap().0;
        let position = state.waiter(&wake);
        let waiter = state.waiters.swap_remove(position);
        for (data, &(id, fired)) in awaited.iter_mut().zip(&waiter.events) {
            if let Some(event) = state.event(id).filter(|_| fired && data.last_age != 0) {
                data.last_age = event.age;
            }
            if let Some((address, gpu_id)) =
                state.fault.filter(|_| fired && id == state.fault_event)
            {
                data.last_age = NOT_PRESENT;
                data.address = address;
                data.gpu_id = gpu_id.into();
            }
        }
        satisfied(&waiter)
    }
}
