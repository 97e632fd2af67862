//! The flaws in the machine code of the kernels that ran.

use crate::analysis::{
    finding::{Finding, FindingKind, JointFix},
    findings::{
        evidence::{Evidence, Launched},
        flaw_wording::Setting,
        flaws::{Suspect, of_suspects},
    },
};

fn suspect<'a>(launched: &'a Launched) -> Option<Suspect<'a>> {
    let launches = launched.account.all;
    Some(Suspect {
        setting: Setting {
            kernel: launched.kernel,
            arch: &launched.catalogue[launches.longest?.agent].name,
            has_thread_limit: launched.has("thread_limit"),
            shares_memory: launched.catalogue.process.setup.shares_memory(),
        },
        place: &launched.place,
        launches: launches.count,
        ns: Some(launches.ns),
    })
}

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let kernels = evidence.kernels();
    of_suspects(&Vec::from_iter(kernels.iter().filter_map(suspect)))
}

/// One edit mends a kernel's spills and those in its loops, and the second finding has the line.
pub fn tie_spills(findings: &mut [Finding]) {
    let symbol = |finding: &Finding| finding.place.kernel_symbol().map(String::from);
    let in_loops = findings
        .iter()
        .filter(|finding| finding.kind == FindingKind::SpillInLoop);
    for whole in Vec::from_iter(in_loops.cloned()) {
        let Some(key) = symbol(&whole) else { continue };
        for finding in findings.iter_mut() {
            let is_spill =
                [FindingKind::RegisterSpill, FindingKind::SpillInLoop].contains(&finding.kind);
            if is_spill && symbol(finding).as_ref() == Some(&key) {
                finding.joint = Some(Box::new(JointFix {
                    key: key.clone(),
                    whole: whole.clone(),
                }));
            }
        }
    }
}
