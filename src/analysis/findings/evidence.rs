//! What the rules are given to judge: a whole process, one of its variables, or one of its kernels.

use super::{
    kernels::{KernelAccount, Launches},
    observer::Observer,
    variable_costs::{Account, Subject, Sum},
};
use crate::{
    analysis::finding::{Finding, FindingKind},
    model::{Catalogue, Construct, Place, Site},
    sys::libraries::Owner,
    units,
};

/// Fewer copies or allocations than this are no pattern.
pub const MANY: u64 = 8;

pub struct Evidence<'a> {
    pub catalogue: &'a Catalogue,
    /// The run without its start-up.
    pub working_ns: u64,
    pub observer: &'a Observer,
}

/// One variable at one site, on one GPU.
pub struct Variable<'a> {
    pub catalogue: &'a Catalogue,
    pub subject: Subject,
    pub account: &'a Account,
    /// Whether any variable came back changed.
    pub kernels_write: bool,
}

/// One kernel at one place.
pub struct Launched<'a> {
    pub catalogue: &'a Catalogue,
    pub place: Place,
    pub account: &'a KernelAccount,
    /// Whether the kernel has a tenth of all kernels' time, so that a flaw in it matters however short the run was.
    pub is_prominent: bool,
    pub traces_pages: bool,
    pub fault_ns: u64,
}

impl<'a> Evidence<'a> {
    pub fn variables(&self) -> impl Iterator<Item = Variable<'a>> {
        let catalogue = self.catalogue;
        let accounts = &self.observer.data.0;
        let kernels_write = accounts.values().any(|account| account.was_written);
        accounts.iter().map(move |(subject, account)| Variable {
            catalogue,
            subject: *subject,
            account,
            kernels_write,
        })
    }

    /// The kernels that the program's author can change. Beside constructs, a kernel that is in none is a library's.
    pub fn kernels(&self) -> impl Iterator<Item = Launched<'a>> {
        let catalogue = self.catalogue;
        let total_ns = self
            .observer
            .kernels
            .accounts
            .values()
            .fold(0u64, |sum, account| sum.saturating_add(account.all.ns));
        let faults = &self.observer.kernels.fault_ns;
        let launched =
            self.observer
                .kernels
                .accounts
                .iter()
                .map(move |(&(origin, kernel), account)| Launched {
                    catalogue,
                    place: Place::of(catalogue, origin, Some(kernel)),
                    account,
                    is_prominent: account.all.ns >= total_ns / 10,
                    traces_pages: !faults.is_empty(),
                    fault_ns: faults.get(&origin).copied().unwrap_or(0),
                });
        let all: Vec<_> = launched.collect();
        let has_constructs = all.iter().any(|kernel| kernel.place.site().is_some());
        let calls_vendor = catalogue
            .sites
            .iter()
            .filter(|site| site.construct == Construct::Library)
            .filter_map(|site| site.library.as_ref())
            .any(|name| [Owner::Vendor, Owner::Mpi].contains(&Owner::of_library(name.as_ref())));
        let is_a_librarys = move |symbol: &str| {
            has_constructs
                || calls_vendor
                || ["__amd_rocclr_", "Cijk_"]
                    .iter()
                    .any(|start| symbol.starts_with(start))
        };
        all.into_iter().filter(
            move |kernel| !matches!(&kernel.place, Place::Kernel(symbol) if is_a_librarys(symbol)),
        )
    }

    pub fn launches_on(&self, gpu: u32) -> u64 {
        self.observer
            .kernels
            .launches
            .get(&gpu)
            .copied()
            .unwrap_or(0)
    }
}

impl Variable<'_> {
    pub fn site(&self) -> &Site {
        &self.catalogue[self.subject.site]
    }

    pub fn written(&self) -> Option<&String> {
        self.subject
            .variable
            .map(|variable| &self.catalogue[variable])
    }

    /// The variable's name or size, fit to begin a sentence.
    pub fn name(&self) -> String {
        self.written().map_or_else(
            || format!("A variable of {}", units::bytes(self.account.largest)),
            |name| format!("`{name}`"),
        )
    }

    pub fn is_updated(&self) -> bool {
        matches!(
            self.site().construct,
            Construct::Update | Construct::AccUpdate
        ) || self.site().construct.is_routine()
    }

    /// What one of the variable's copies is called, as a noun or a verb.
    pub fn update(&self) -> &'static str {
        if self.site().construct.is_routine() {
            "copy"
        } else {
            "update"
        }
    }

    /// The advice that stops the variable from being mapped again and again.
    pub fn map_once(&self) -> &'static str {
        match self.site().construct {
            // A target region copies what is mapped already only if it is told to.
            Construct::Target if self.account.allocations == 0 && self.written().is_some() => {
                "Map it once, in a `target data` region around the loop and with no `always` here"
            }
            Construct::Target
            | Construct::AccParallel
            | Construct::AccKernels
            | Construct::AccSerial => "Map it once, in a `target data` region around the loop",
            construct if construct.is_routine() => "Allocate it once, outside the loop",
            _ => "Map it once, outside the loop",
        }
    }

    pub fn finding(&self, kind: FindingKind, sum: Sum, message: String) -> Finding {
        let finding = Finding::new(kind, Place::Site(self.site().clone()), sum.count, message)
            .saving(sum.cost);
        let detail = format!("{} {}", self.subject.gpu, self.name());
        Finding {
            variable: self.written().cloned(),
            detail,
            ..finding
        }
    }
}

impl Launched<'_> {
    pub fn is_openmp(&self) -> bool {
        self.place
            .site()
            .is_some_and(|site| !site.construct.is_openacc())
    }

    pub fn finding(&self, kind: FindingKind, count: u64, message: String) -> Finding {
        Finding::new(kind, self.place.clone(), count, message)
    }

    /// A finding about how the kernel is built.
    pub fn flaw(&self, kind: FindingKind, launches: Launches, message: String) -> Finding {
        Finding {
            is_certain: self.is_prominent,
            ..self
                .finding(kind, launches.count, message)
                .affecting(launches.ns)
        }
    }
}
