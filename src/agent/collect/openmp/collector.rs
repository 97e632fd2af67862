//! What the OpenMP collector does as the process goes through its life.

use super::{forks, host_blocks, memory_mode, tool};
use crate::{
    agent::core::{
        collector::{COLLECTORS, Collector},
        session::Session,
    },
    sys::control::{Layers, Plan},
};

struct OpenMpCollector;

#[linkme::distributed_slice(COLLECTORS)]
static COLLECTOR: &dyn Collector = &OpenMpCollector;

impl Collector for OpenMpCollector {
    fn hook_new_libraries(&self, session: &Session) {
        if session.plan.traces(Layers::PARALLEL) {
            forks::hook_new_libraries();
        }
    }

    fn gpus_found(&self, session: &Session) {
        memory_mode::settle(session);
    }

    fn wake(&self, session: &Session) {
        host_blocks::forget_which_are_fresh(session);
    }

    fn explain_absence(&self, plan: &Plan) -> Option<String> {
        tool::explain_absence(plan)
    }
}
