//! Journals what a process is and how it was set up.

use crate::{
    journal::{
        record::{self, UNKNOWN, fact},
        writer::Journal,
    },
    sys::{control::Plan, job, numbers::Numbers, os::Uname, settings},
};
use procfs_core::{FromRead, process::Status};
use std::{
    fs,
    os::unix::{ffi::OsStrExt, process::parent_id},
    time::{SystemTime, UNIX_EPOCH},
};

/// `kind` is one of [`fact`].
pub fn define_fact(journal: &Journal, kind: u32, text: &str) {
    let text = journal.define_text(text.as_bytes());
    journal.define(&record::Fact { kind, text });
}

pub fn wall_time() -> u64 {
    let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH);
    since_1970.map_or(0, |since| since.as_nanos() as u64)
}

/// `time` and `wall_time` are one moment on two clocks.
pub fn define_process(journal: &Journal, names: &Uname, time: u64, wall_time: u64) {
    let contents_of =
        |path: &str| journal.define_text(fs::read(path).unwrap_or_default().trim_ascii_end());
    journal.define(&record::Process {
        time,
        wall_time,
        pid: std::process::id(),
        parent_pid: parent_id(),
        rank: job::rank().map_or(UNKNOWN, |rank| rank.index),
        host: journal.define_text(names.host.as_bytes()),
        release: journal.define_text(names.release.as_bytes()),
        version: journal.define_text(names.version.as_bytes()),
        machine_id: contents_of("/etc/machine-id"),
        command: contents_of("/proc/self/cmdline"),
    });
}

/// Journals what is recorded, the variables that affect offload, and the process's place on its node.
pub fn define_setup(journal: &Journal, plan: &Plan) {
    let mut environment = Vec::new();
    for (name, value) in settings::kept_variables() {
        environment.extend([name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
    }
    journal.define(&record::Settings {
        layers: plan.layers.bits(),
        switches: plan.switches.bits(),
        environment: journal.define_text(&environment),
        unused: 0,
    });

    if let Some(size) = job::rank().and_then(|rank| rank.size) {
        define_fact(journal, fact::JOB_SIZE, &size.to_string());
    }
    // As a process starts, OpenMP has not bound any thread yet, so these cores are the whole process's.
    let status = Status::from_file("/proc/self/status").ok();
    if let Some(ranges) = status
        .as_ref()
        .filter(|_| !plan.is_late())
        .and_then(|status| status.cpus_allowed_list.as_ref())
    {
        let cores = Numbers::of_ranges(ranges.iter().map(|&(first, last)| first..=last));
        define_fact(journal, fact::CORES, &cores.to_string());
    }
    // The file lists the choices, with the current one in brackets.
    let choices =
        fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").unwrap_or_default();
    if let Some(chosen) = choices.split(['[', ']']).nth(1) {
        let is_off_here = status.is_some_and(|status| status.thp_enabled == Some(false));
        define_fact(
            journal,
            fact::HUGE_PAGES,
            if is_off_here { "never" } else { chosen },
        );
    }
    if !plan.devices.is_empty() {
        define_fact(journal, fact::DEVICES, &plan.devices.to_string());
    }
    for (kind, pattern) in [
        (fact::RECORDED_RANGE, &plan.range),
        (fact::STEP_RANGE, &plan.step_range),
    ] {
        if let Some(pattern) = pattern {
            define_fact(journal, kind, pattern);
        }
    }
    if plan.sampling_ns > 0 {
        define_fact(journal, fact::SAMPLING_NS, &plan.sampling_ns.to_string());
    }
}
