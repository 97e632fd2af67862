//! Shares work with a second thread, where the node has one to give.

use std::{panic::resume_unwind, thread};

/// Runs `here` on this thread and `beside` on a new one. At a node's limit of threads, `beside` runs after `here`.
pub fn join<Here, Beside: Send>(
    here: impl FnOnce() -> Here,
    mut beside: impl FnMut() -> Beside + Send,
) -> (Here, Beside) {
    let (of_here, of_helper) = thread::scope(|scope| {
        let helper = thread::Builder::new().spawn_scoped(scope, &mut beside);
        let of_here = here();
        (of_here, helper.map(|helper| helper.join()))
    });
    match of_helper {
        Ok(Ok(of_beside)) => (of_here, of_beside),
        Ok(Err(panic)) => resume_unwind(panic),
        Err(_) => (of_here, beside()),
    }
}
