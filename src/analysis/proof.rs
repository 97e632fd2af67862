//! Whether a needless copy can be taken out of its directive. That is proved only if every execution, caller and rank
//! of the directive could do without it, so each process adds what stands in the way, and the whole job decides.

use super::fold::Merge;
use crate::model::{Process, named_enum};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

named_enum! {
    /// What keeps the copies of an item from being proved needless.
    Obstacle {
        /// One of them may have been read.
        Needed = "needed",
        /// The Fortran descriptor that was sent with one of them may have been read.
        Descriptor = "descriptor",
        AddressMayBeKnown = "address may be known",
        /// In another run, a concurrent construct may find the item mapped, and so rely on this copy.
        Concurrent = "concurrent",
    }
}

/// An item of a directive, as broadly as an edit may affect it: in every instance of a template, and by every path to
/// its file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ItemKey {
    /// Such as `jacobi.c:42`. `None` if the directive's file is not known.
    pub directive: Option<String>,
    /// The item without its subscripts. `None` if it may be any of the directive's.
    pub variable: Option<String>,
}

/// A change of one item's clause, in a file as it was when the program was built.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClauseEdit {
    pub file: String,
    pub file_hash: u64,
    pub line: u32,
    /// The item's text.
    pub item: String,
}

/// How to do without a copy that nothing has read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Removal {
    pub key: ItemKey,
    pub advice: String,
    /// What the directive's text leaves open.
    pub condition: Option<String>,
    /// The edit, or why hsaprof cannot make it.
    pub edit: Result<ClauseEdit, String>,
    /// Whether the directive is in a header, so that code without debug information may run it too.
    pub is_in_header: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Obstacles {
    pub found: BTreeSet<(ItemKey, Obstacle)>,
    /// For how many processes all obstacles are known.
    pub processes: usize,
}

impl Merge for Obstacles {
    fn merge(&mut self, other: Self) {
        self.found.extend(other.found);
        self.processes += other.processes;
    }
}

/// Whether a recording has every construct, kernel and copy of a process, and every device address that it took.
pub fn shows_everything(process: &Process) -> bool {
    let setup = &process.setup;
    let layers = [
        setup.is_preloaded,
        setup.traces_kernels,
        setup.traces_copies,
        setup.traces_operations,
    ];
    let has_gaps = process.lacks_gpu_work()
        || setup.has_unseen_packets
        || setup.devices.is_some()
        || process.lost > 0;
    process.complete && !has_gaps && layers == [Some(true); 4]
}

/// Advice, with the conditions that it rests on. It is proved if there is none.
pub struct Verdict {
    pub advice: String,
    pub conditions: Vec<String>,
}

pub const NEEDED_ELSEWHERE: &str =
    "Other calls of this directive need the copy, so keep its clause, and skip only these copies";
pub const CALLS_CAN_BE_TOLD: &str = "the program can tell these calls from the others";

impl Obstacles {
    fn has(&self, key: &ItemKey, obstacle: Obstacle) -> bool {
        self.found.contains(&(key.clone(), obstacle))
    }

    /// `is_whole` is whether the obstacles are those of every process of the job.
    pub fn judge(&self, removal: &Removal, is_whole: bool) -> Verdict {
        let key = &removal.key;
        if key.variable.is_some() && self.has(key, Obstacle::Needed) {
            return Verdict {
                advice: NEEDED_ELSEWHERE.into(),
                conditions: vec![CALLS_CAN_BE_TOLD.into()],
            };
        }
        let any_item = ItemKey {
            variable: None,
            ..key.clone()
        };
        let anywhere = ItemKey {
            directive: None,
            variable: None,
        };
        let stands = |obstacle| {
            self.has(key, obstacle)
                || self.has(&any_item, obstacle)
                || (removal.is_in_header && self.has(&anywhere, obstacle))
        };
        let doubts = [
            (
                !is_whole,
                "no rank, and no part of the run, that this report lacks needs the copy",
            ),
            (
                key.variable.is_none() || stands(Obstacle::Needed),
                "no other call of this directive needs the copy",
            ),
            (
                stands(Obstacle::Descriptor),
                "the compiler still sends the array's descriptor",
            ),
            (
                stands(Obstacle::AddressMayBeKnown),
                "nothing reads the buffer through its device address",
            ),
            (
                stands(Obstacle::Concurrent),
                "no `nowait` construct or other thread uses it meanwhile",
            ),
        ];
        let conditions = doubts
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, condition)| condition.into());
        Verdict {
            advice: removal.advice.clone(),
            conditions: removal
                .condition
                .iter()
                .cloned()
                .chain(conditions)
                .collect(),
        }
    }
}
