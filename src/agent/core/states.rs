//! Room for the collectors' own state, in a session and in a thread. A state is found by its type, and starts as that
//! type's default.

use rustc_hash::FxBuildHasher;
use std::{
    any::{Any, TypeId},
    hash::BuildHasher,
    sync::OnceLock,
};

const MOST_SESSION_STATES: usize = 16;
const MOST_THREAD_STATES: usize = 32;

struct State<Value: ?Sized> {
    /// The type of `value`, which is quicker to compare than to ask for.
    type_id: TypeId,
    value: Box<Value>,
}

#[derive(Default)]
pub struct SessionStates([OnceLock<State<dyn Any + Send + Sync>>; MOST_SESSION_STATES]);

impl SessionStates {
    #[inline]
    pub fn get<T: Any + Default + Send + Sync>(&self) -> &T {
        for place in &self.0 {
            let state = place.get_or_init(|| State {
                type_id: TypeId::of::<T>(),
                value: Box::new(T::default()),
            });
            if state.type_id == TypeId::of::<T>() {
                // SAFETY: a state's value has the type of its id.
                return unsafe { &*(&raw const *state.value).cast() };
            }
        }
        panic!("the collectors have more than {MOST_SESSION_STATES} kinds of state");
    }
}

/// A state is at the first place from its type's own that was free.
#[derive(Default)]
pub struct ThreadStates([Option<State<dyn Any>>; MOST_THREAD_STATES]);

/// The compiler works this out, so that finding a state mostly takes one comparison.
#[inline(always)]
fn own_place<T: Any>() -> usize {
    FxBuildHasher.hash_one(TypeId::of::<T>()) as usize % MOST_THREAD_STATES
}

impl ThreadStates {
    #[inline(always)]
    pub fn get<T: Any + Default>(&mut self) -> &mut T {
        let value = match &mut self.0[own_place::<T>()] {
            Some(state) if state.type_id == TypeId::of::<T>() => &raw mut *state.value,
            _ => self.find_or_add::<T>(),
        };
        // SAFETY: a state's value has the type of its id.
        unsafe { &mut *value.cast() }
    }

    #[inline(never)]
    fn find_or_add<T: Any + Default>(&mut self) -> &mut dyn Any {
        let (earlier, later) = self.0.split_at_mut(own_place::<T>());
        for place in later.iter_mut().chain(earlier) {
            let state = place.get_or_insert_with(|| State {
                type_id: TypeId::of::<T>(),
                value: Box::new(T::default()),
            });
            if state.type_id == TypeId::of::<T>() {
                return &mut *state.value;
            }
        }
        panic!("the collectors have more than {MOST_THREAD_STATES} kinds of state for a thread");
    }
}
