//! Room for the collectors' own state, in a session and in a thread. A state is found by its type, and starts as that
//! type's default.

use std::{
    any::{Any, TypeId},
    sync::OnceLock,
};

const MOST_SESSION_STATES: usize = 16;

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

#[derive(Default)]
pub struct ThreadStates(Vec<State<dyn Any>>);

impl ThreadStates {
    #[inline]
    pub fn get<T: Any + Default>(&mut self) -> &mut T {
        let known = self
            .0
            .iter()
            .position(|state| state.type_id == TypeId::of::<T>());
        let index = known.unwrap_or_else(|| self.add::<T>());
        // SAFETY: a state's value has the type of its id.
        unsafe { &mut *(&raw mut *self.0[index].value).cast() }
    }

    #[cold]
    fn add<T: Any + Default>(&mut self) -> usize {
        self.0.push(State {
            type_id: TypeId::of::<T>(),
            value: Box::new(T::default()),
        });
        self.0.len() - 1
    }
}
