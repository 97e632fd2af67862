//! What is observed beside the program's own calls: CPU samples, page faults, and values that are read off a device.

use super::{AgentId, named_enum};

/// A thread was found at the event's site.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub state: ThreadState,
    /// The CPU time that the thread had used since its last sample.
    pub cpu_ns: u64,
}

named_enum! {
    ThreadState {
        Working = "cpu_working",
        /// The thread spun in a runtime or in MPI.
        Waiting = "cpu_waiting",
    }
}

/// The driver served a GPU's page fault, or moved pages.
#[derive(Clone, Debug, PartialEq)]
pub struct Paging {
    pub kind: PagingKind,
    pub address: u64,
    /// Zero for a fault.
    pub bytes: u64,
    /// The name of the variable at the address.
    pub variable: Option<String>,
    /// The name of the kernel that was running.
    pub kernel: Option<String>,
}

named_enum! {
    PagingKind {
        Fault = "page_fault",
        MigrationToGpu = "page_migration_to_gpu",
        MigrationToHost = "page_migration_to_host",
    }
}

/// A kernel is given host pages that no kernel had before.
#[derive(Clone, Debug, PartialEq)]
pub struct FirstTouch {
    pub host_address: u64,
    pub bytes: u64,
    pub variable: Option<String>,
    /// The place of the call that allocated the pages.
    pub allocated_at: Option<String>,
}

/// A value of one dispatch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric {
    pub name: &'static str,
    /// `None` if it is not known.
    pub value: Option<MetricValue>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum MetricValue {
    Count(u64),
    /// One of a few names, such as a kernel's execution mode.
    Word(&'static str),
}

/// A value of one device, which holds from its time until the next of its kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gauge {
    pub kind: GaugeKind,
    pub device: AgentId,
    pub time: u64,
    pub value: u64,
}

named_enum! {
    GaugeKind {
        /// The bytes of the device's memory that HSA has allocated.
        AllocatedBytes = "memory in use",
        Watts = "power",
        ComputeMhz = "clock",
        HotspotCelsius = "temperature",
        ThrottledPercent = "throttled",
    }
}
