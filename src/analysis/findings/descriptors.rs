//! What Fortran's array descriptors cost at each site: their buffers, their copies, and setting the pointers in them.

use super::variable_costs::Sum;
use crate::{
    analysis::attribution::CostedOperation,
    model::{DataOp, DataOperation, Role, SiteId, VariableId},
};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Descriptors {
    /// The count is of descriptors that got a new buffer. Flang sends one in up to three copies, and sends that of an
    /// array on the GPU again at each launch, which the user cannot prevent.
    pub sums: BTreeMap<(SiteId, Option<VariableId>), Sum>,
    /// The device addresses of the descriptors' buffers.
    live: FxHashSet<u64>,
}

impl Descriptors {
    /// `site` is the construct without its callers, since the fix is there.
    pub fn add(&mut self, site: SiteId, costed: &CostedOperation) {
        let DataOp {
            operation,
            source,
            destination,
            bytes,
            purpose,
            ..
        } = costed.operation;
        let key = (site, purpose.variable);
        let is_descriptors = match (operation, purpose.role) {
            (DataOperation::Delete, _) => {
                !self.live.is_empty()
                    && (self.live.remove(&source) || self.live.remove(&destination))
            }
            (_, Some(Role::Attachment)) => self.sums.contains_key(&key),
            (_, role) => role == Some(Role::Descriptor),
        };
        if is_descriptors {
            let is_new = operation == DataOperation::Alloc;
            self.live.extend(is_new.then_some(destination));
            *self.sums.entry(key).or_default() += Sum {
                count: is_new.into(),
                bytes: if is_new { bytes } else { 0 },
                cost: costed.cost,
            };
        }
    }
}
