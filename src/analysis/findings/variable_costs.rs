//! What each variable's operations cost at each site. An operation is charged to one kind of waste at most.

use crate::{
    analysis::{
        attribution::{Cost, CostedOperation},
        proof::Obstacle,
    },
    model::{Catalogue, Clause, DataOp, DataOperation, Origin, Role, SiteId, VariableId},
    symbols::kernel_name,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{AddAssign, Range},
};

/// A copy of this size or less takes about as long as an empty one.
pub const SMALL_BYTES: u64 = 16 << 10;
const SCALAR_BYTES: u64 = 16;
/// The runtime packs `firstprivate` variables up to this size into a buffer of its own, which has no name.
const PACKED_BYTES: u64 = 1024;

/// One variable at one site, on one GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub site: SiteId,
    pub variable: Option<VariableId>,
    /// A variable that has no name is told from others by the logarithm of its size.
    size_class: Option<u32>,
    pub gpu: u32,
}

/// The item of a directive that has copied something to a GPU.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sender {
    /// The directive's site, without its callers.
    pub construct: SiteId,
    /// The item's index in that site's variables, if it is known.
    pub item: Option<u16>,
}

/// Why an operation need not have been made as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waste {
    /// Sent, and sent over before anything read it.
    Overwritten,
    /// Sent, and freed or left before anything read it.
    Unread,
    UnusedAllocation,
    Reallocated,
    /// Sent with the bytes that had been sent before.
    Duplicate,
    /// Sent as it had come back.
    SentBack,
    /// Brought back as it had been sent.
    Unchanged,
    /// Copied again, with contents that are not known.
    Repeated,
    RepeatedSmall,
    Small,
    /// Sent with nothing but zeros.
    Zeros,
    /// An attached pointer, which the runtime sent again after an update of its buffer.
    ResentPointer,
}

impl Waste {
    /// Whether a GPU has had these bytes before, as far as is known.
    pub fn is_repeat(self) -> bool {
        matches!(
            self,
            Self::Duplicate | Self::SentBack | Self::Repeated | Self::RepeatedSmall
        )
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub count: u64,
    pub bytes: u64,
    pub cost: Cost,
}

impl AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.cost += other.cost;
    }
}

/// An operation whose waste may yet turn out to be another.
#[derive(Clone, Copy)]
pub struct Charge {
    pub subject: Subject,
    pub sum: Sum,
    pub waste: Option<Waste>,
}

impl Charge {
    /// `None` for an operation that is not the program's own doing, or is in no construct.
    pub fn of(costed: &CostedOperation) -> Option<Self> {
        let Origin::Site(site) = costed.origin else {
            return None;
        };
        let DataOp {
            bytes,
            purpose,
            operation,
            ..
        } = &costed.operation;
        let subject = Subject {
            site,
            variable: purpose.variable,
            size_class: purpose.variable.is_none().then(|| bytes.max(&1).ilog2()),
            gpu: costed.gpu,
        };
        let waste =
            (*operation != DataOperation::Alloc && *bytes <= SMALL_BYTES).then_some(Waste::Small);
        matches!(purpose.role, None | Some(Role::Variable)).then_some(Self {
            subject,
            sum: Sum {
                count: 1,
                bytes: *bytes,
                cost: costed.cost,
            },
            waste,
        })
    }

    /// The charge for a pointer that the runtime sends after this update.
    pub fn with_pointer(self, pointer: &CostedOperation) -> Self {
        Self {
            sum: Sum {
                count: 1,
                bytes: 0,
                cost: pointer.cost,
            },
            waste: Some(Waste::ResentPointer),
            ..self
        }
    }

    /// This operation's cost, as a part of another operation's waste.
    pub fn beside(self, other: &Self) -> Self {
        Self {
            sum: Sum {
                cost: self.sum.cost,
                ..Sum::default()
            },
            ..*other
        }
    }
}

/// A value, as long as every operation has had the same.
#[derive(Default, PartialEq)]
enum Agreed<Value> {
    #[default]
    Nothing,
    Always(Value),
    Various,
}

impl<Value: PartialEq> Agreed<Value> {
    fn add(&mut self, other: Self) {
        if *self == Self::Nothing {
            *self = other;
        } else if other != Self::Nothing && *self != other {
            *self = Self::Various;
        }
    }

    fn value(&self) -> Option<&Value> {
        match self {
            Self::Always(value) => Some(value),
            _ => None,
        }
    }
}

/// All operations on one subject.
#[derive(Default)]
pub struct Account {
    pub sent: Sum,
    pub returned: Sum,
    pub allocations: u64,
    /// How many of its buffers were freed, and have not been followed by another.
    pub freed: u64,
    /// How many different ranges of host memory were copied.
    pub ranges: u64,
    pub largest: u64,
    /// A duplicate undid what a kernel had changed.
    pub is_reset: bool,
    /// The variable came back with other bytes than it was sent with.
    pub was_written: bool,
    /// A duplicate repeated an older value, and not the latest.
    pub alternates: bool,
    /// A range was sent again with new contents, or after another GPU had written it.
    pub is_changed_on_host: bool,
    /// What came back was sent on to another GPU.
    pub is_passed_on: bool,
    clause: Agreed<Option<Clause>>,
    host_range: Agreed<Range<u64>>,
    /// How often the variable was sent again after a call of MPI.
    pub after_mpi: u64,
    wastes: BTreeMap<Waste, Sum>,
}

impl Account {
    pub fn note(&mut self, operation: &DataOp) {
        self.clause
            .add(Agreed::Always(operation.clause.map(Clause::essence)));
        self.host_range.add(Agreed::Always(operation.host_range()));
    }

    /// The clause, if one has caused every operation.
    pub fn clause(&self) -> Option<Clause> {
        *self.clause.value()?
    }

    /// The host's memory, if every operation was for the same.
    pub fn host_range(&self) -> Option<&Range<u64>> {
        self.host_range.value()
    }

    pub fn sum(&self, wastes: &[Waste]) -> Sum {
        let mut total = Sum::default();
        for sum in wastes.iter().filter_map(|waste| self.wastes.get(waste)) {
            total += *sum;
        }
        total
    }

    fn merge(&mut self, other: Self) {
        self.sent += other.sent;
        self.returned += other.returned;
        self.allocations += other.allocations;
        self.ranges += other.ranges;
        self.largest = self.largest.max(other.largest);
        self.after_mpi += other.after_mpi;
        self.is_reset |= other.is_reset;
        self.was_written |= other.was_written;
        self.alternates |= other.alternates;
        self.is_changed_on_host |= other.is_changed_on_host;
        self.is_passed_on |= other.is_passed_on;
        self.clause.add(other.clause);
        self.host_range.add(other.host_range);
        for (waste, sum) in other.wastes {
            *self.wastes.entry(waste).or_default() += sum;
        }
    }

    pub fn copies(&self) -> u64 {
        self.sent.count + self.returned.count
    }

    /// Whether the variable is copied in many pieces, or is too small for its contents to be the point.
    pub fn is_piecemeal(&self) -> bool {
        self.largest <= PACKED_BYTES || self.ranges > 16
    }
}

#[derive(Default)]
pub struct VariableCosts {
    pub accounts: BTreeMap<Subject, Account>,
    /// Why an item's copies cannot all be taken away.
    pub obstacles: FxHashSet<(Sender, Obstacle)>,
}

impl VariableCosts {
    pub fn of(&mut self, charge: &Charge) -> &mut Account {
        let account = self.accounts.entry(charge.subject).or_default();
        account.largest = account.largest.max(charge.sum.bytes);
        account
    }

    pub fn settle(&mut self, charge: Charge) {
        if let Some(waste) = charge.waste {
            *self.of(&charge).wastes.entry(waste).or_default() += charge.sum;
        }
    }

    /// What several callers do to one variable is the doing of the construct that they share.
    pub fn join_callers(&mut self, constructs: &[SiteId]) {
        let joined = |subject: &Subject| Subject {
            site: constructs[subject.site.0],
            ..*subject
        };
        let mut callers = BTreeMap::<Subject, u64>::new();
        for subject in self.accounts.keys() {
            *callers.entry(joined(subject)).or_default() += 1;
        }
        for (subject, account) in std::mem::take(&mut self.accounts) {
            self.accounts
                .entry(if callers[&joined(&subject)] > 1 {
                    joined(&subject)
                } else {
                    subject
                })
                .or_default()
                .merge(account);
        }
    }

    /// A reduction's variable must go to the device and come back at each call, and so must a scalar that holds a result.
    pub fn drop_results(&mut self, catalogue: &Catalogue) {
        let reduced = catalogue.kernels.iter().filter_map(|kernel| {
            Some((
                kernel_name::without_suffix(&kernel.symbol),
                kernel.compiled?,
            ))
        });
        let reduced: FxHashMap<_, _> = reduced.collect();
        let is_returned = |(_, account): &(&Subject, &Account)| {
            account.returned.count > 0 && account.largest <= SCALAR_BYTES
        };
        let returned: BTreeSet<_> = self
            .accounts
            .iter()
            .filter(is_returned)
            .map(|(subject, _)| subject.variable)
            .collect();
        self.accounts.retain(|subject, account| {
            let site = &catalogue[subject.site];
            let compiled = site
                .kernel_symbol
                .as_deref()
                .and_then(|symbol| reduced.get(symbol));
            if compiled.is_some_and(|compiled| compiled.unrecognized.is_some()) {
                return false;
            }
            let reduction_bytes =
                compiled.map_or(0, |compiled| u64::from(compiled.reduction_bytes));
            let is_reduced = account.largest <= reduction_bytes && account.returned.count > 0;
            let is_one_scalar =
                account.largest <= SCALAR_BYTES && account.ranges <= (account.copies() / 4).max(8);
            let is_packed = subject.variable.is_none()
                && !site.variables.is_empty()
                && account.largest <= PACKED_BYTES;
            !(is_reduced || is_packed || (is_one_scalar && returned.contains(&subject.variable)))
        });
    }
}
