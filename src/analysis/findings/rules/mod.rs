//! One file for each kind of finding.

mod descriptor_transfer;
mod duplicate_transfer;
mod first_touch;
mod generic_mode;
pub mod gpu_idle;
mod host_fallback;
mod launch_bound;
mod lock_contention;
mod low_occupancy;
mod low_parallelism;
mod no_kernel;
mod offload_candidate;
mod rank_imbalance;
mod register_spill;
mod remote_gpu;
mod repeated_allocation;
mod repeated_transfer;
mod round_trip;
mod shared_gpu;
mod small_transfers;
mod thread_imbalance;
mod unused_allocation;
mod unused_transfer;

use super::{
    Advisor, Finding, Kind,
    accounts::{Account, Subject, Sum},
    kernels::{KernelAccount, Launches},
};
use crate::{
    analysis::{
        Summary,
        host::{Host, Serial},
    },
    sys::libraries::Owner,
    trace::*,
    units,
};

/// Fewer copies or allocations than this are no pattern.
const MANY: u64 = 8;

pub struct Evidence<'a> {
    pub catalogue: &'a Catalogue,
    /// The run without its start-up.
    pub working_ns: u64,
    pub advisor: &'a Advisor,
}

/// One variable at one site, on one GPU.
struct Variable<'a> {
    catalogue: &'a Catalogue,
    subject: Subject,
    account: &'a Account,
    /// Whether any variable came back changed.
    kernels_write: bool,
}

/// One kernel at one place.
struct Launched<'a> {
    catalogue: &'a Catalogue,
    place: Place,
    account: &'a KernelAccount,
    /// It has a tenth of the time in kernels, so a fault in how it is built matters however short the run was.
    is_prominent: bool,
    traces_pages: bool,
    fault_ns: u64,
}

pub fn apply(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = [
        host_fallback::find,
        no_kernel::find,
        small_transfers::find,
        descriptor_transfer::find,
        gpu_idle::find,
    ]
    .map(|rule| rule(evidence))
    .concat();
    let of_variables = [
        duplicate_transfer::find,
        round_trip::sent_back,
        round_trip::unchanged,
        repeated_transfer::find,
        repeated_allocation::find,
    ];
    // Where kernels went missing, everything would look unused.
    let of_absence = [
        unused_transfer::overwritten,
        unused_transfer::unread,
        unused_allocation::find,
    ];
    let rules: Vec<_> = of_variables
        .into_iter()
        .chain(
            of_absence
                .into_iter()
                .filter(|_| evidence.advisor.without_kernel.is_empty()),
        )
        .collect();
    findings.extend(
        evidence
            .variables()
            .flat_map(|variable| rules.iter().filter_map(move |rule| rule(&variable))),
    );
    let of_kernels = [
        first_touch::find,
        launch_bound::find,
        low_parallelism::find,
        generic_mode::find,
        low_occupancy::find,
        register_spill::find,
    ];
    findings.extend(
        evidence
            .kernels()
            .flat_map(|kernel| of_kernels.into_iter().filter_map(move |rule| rule(&kernel))),
    );
    findings
}

/// What one process's CPUs show.
pub fn apply_to_host(
    process: &Process,
    host: &Host,
    serial: &[Serial],
    run_ns: u64,
) -> Vec<Finding> {
    let candidates = serial
        .iter()
        .filter_map(|serial| offload_candidate::find(serial, run_ns));
    let regions = host
        .regions
        .iter()
        .filter_map(|(site, region)| thread_imbalance::find(site, region));
    let locks = host
        .locks
        .iter()
        .filter_map(|(site, lock)| lock_contention::find(site, lock));
    // Any thread may lose its core for some milliseconds.
    let matters = |finding: &Finding| {
        super::blind_spot(finding.kind, process).is_none()
            && finding.affected_ns >= Some((run_ns / 20).max(20_000_000))
    };
    candidates
        .chain(regions)
        .chain(locks)
        .filter(matters)
        .map(|finding| finding.conclude(run_ns))
        .collect()
}

/// What only all processes together show.
pub fn apply_to_job(summary: &Summary) -> Vec<Finding> {
    [rank_imbalance::find, shared_gpu::find, remote_gpu::find]
        .map(|rule| rule(summary))
        .concat()
}

impl<'a> Evidence<'a> {
    fn variables(&self) -> impl Iterator<Item = Variable<'a>> {
        let (catalogue, accounts) = (self.catalogue, &self.advisor.data.0);
        let kernels_write = accounts.values().any(|account| account.was_written);
        accounts.iter().map(move |(subject, account)| Variable {
            catalogue,
            subject: *subject,
            account,
            kernels_write,
        })
    }

    /// Those that the program's author can change. Beside constructs, a kernel that is in none is a library's.
    fn kernels(&self) -> impl Iterator<Item = Launched<'a>> {
        let catalogue = self.catalogue;
        let total_ns = self
            .advisor
            .kernels
            .accounts
            .values()
            .fold(0u64, |sum, account| sum.saturating_add(account.all.ns));
        let faults = &self.advisor.kernels.fault_ns;
        let launched =
            self.advisor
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

    fn launches_on(&self, gpu: u32) -> u64 {
        self.advisor
            .kernels
            .launches
            .get(&gpu)
            .copied()
            .unwrap_or(0)
    }
}

impl Variable<'_> {
    fn site(&self) -> &Site {
        &self.catalogue[self.subject.site]
    }

    fn written(&self) -> Option<&String> {
        self.subject
            .variable
            .map(|variable| &self.catalogue[variable])
    }

    /// To begin a sentence.
    fn name(&self) -> String {
        self.written().map_or_else(
            || format!("A variable of {}", units::bytes(self.account.largest)),
            |name| format!("`{name}`"),
        )
    }

    fn is_updated(&self) -> bool {
        matches!(
            self.site().construct,
            Construct::Update | Construct::AccUpdate
        ) || self.site().construct.is_routine()
    }

    /// What one of its copies is called, as a noun or a verb.
    fn update(&self) -> &'static str {
        if self.site().construct.is_routine() {
            "copy"
        } else {
            "update"
        }
    }

    /// The usual way to stop mapping it again and again.
    fn map_once(&self) -> &'static str {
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

    fn finding(&self, kind: Kind, sum: Sum, message: String) -> Finding {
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
    fn is_openmp(&self) -> bool {
        self.place
            .site()
            .is_some_and(|site| !site.construct.is_openacc())
    }

    fn finding(&self, kind: Kind, count: u64, message: String) -> Finding {
        Finding::new(kind, self.place.clone(), count, message)
    }

    /// Of a fault in how it is built.
    fn flaw(&self, kind: Kind, launches: Launches, message: String) -> Finding {
        Finding {
            is_certain: self.is_prominent,
            ..self
                .finding(kind, launches.count, message)
                .affecting(launches.ns)
        }
    }
}

/// Such as `once` or `1,000 times`.
fn times(count: u64) -> String {
    match count {
        1 => "once".into(),
        2 => "twice".into(),
        _ => format!("{} times", units::count(count)),
    }
}

/// Such as `1,000 times (7.81 GiB)`.
fn how_much(sum: Sum) -> String {
    format!("{} ({})", times(sum.count), units::bytes(sum.bytes))
}
