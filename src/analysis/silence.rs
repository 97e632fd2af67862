//! Explains a trace that has no kernel, although its program may have launched some.

use super::fold::Analysis;
use crate::{
    model::{Catalogue, Detail, Event, Phase, Setup},
    units::counted,
};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Silence {
    has_kernel: bool,
    /// The calls of target regions that the runtime did not hand back to the host.
    target_launches: u64,
}

impl Analysis for Silence {
    /// Each explanation, and the processes of which it is said.
    type Output = BTreeMap<String, Vec<usize>>;

    #[inline]
    fn event(&mut self, _: &Catalogue, event: &Event) {
        self.has_kernel |= matches!(event.detail, Detail::Launch(_));
        if let Some(call) = event.call() {
            self.target_launches += u64::from(call.phase == Phase::Target);
        }
    }

    fn finish(self, catalogue: &Catalogue) -> Self::Output {
        match explain(&catalogue.process.setup, self.target_launches) {
            Some(explanation) if !self.has_kernel => [(explanation, vec![0])].into(),
            _ => BTreeMap::new(),
        }
    }
}

/// `launches` counts the target regions that the runtime says it ran on a device.
fn explain(setup: &Setup, launches: u64) -> Option<String> {
    let cause = match setup.unknown_hsa_functions {
        _ if setup.has_unknown_hsa_layout => {
            "Its ROCr has tables that this hsaprof does not know. Try a newer hsaprof.".into()
        }
        0 => "The notes and findings below may tell why.".into(),
        count => format!(
            "Its ROCr has {} that this hsaprof does not know, which may be a new way to a GPU. Try a newer hsaprof.",
            counted(count.into(), "function")
        ),
    };
    let evidence = if setup.traces_kernels == Some(false) {
        return None;
    } else if launches > 0 {
        format!(
            "although the program ran {}",
            counted(launches, "target region")
        )
    } else if setup.has_unseen_packets {
        "although the program used a GPU queue that was not traced".into()
    } else if setup.unknown_hsa_functions > 0 || setup.has_unknown_hsa_layout {
        "and hsaprof cannot tell whether the program launched any".into()
    } else {
        return None;
    };
    Some(format!("No kernel was recorded, {evidence}. {cause}"))
}
