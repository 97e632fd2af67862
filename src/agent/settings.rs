//! Journals how the process was set up: its executable, what is recorded, and the variables that affect offload.

use super::{loaded, session::Session};
use crate::{
    journal::record::{self, fact},
    sys::{job, settings},
};
use std::os::unix::ffi::OsStrExt;

pub fn define(session: &Session) {
    let mut listed = Vec::new();
    for (name, value) in settings::kept_variables() {
        listed.extend([name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
    }
    let Session {
        journal,
        gate,
        sites,
        ..
    } = session;
    journal.define(&record::Settings {
        layers: gate.plan.layers.bits(),
        switches: gate.plan.switches.bits(),
        environment: journal.define_text(&listed),
        unused: 0,
    });
    sites.define_executable(journal);

    if let Some(size) = job::rank().and_then(|rank| rank.size) {
        session.define_fact(fact::JOB_SIZE, &size.to_string());
    }
    // This is before OpenMP binds any thread.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    if let Some(cores) = status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"))
    {
        session.define_fact(fact::CORES, cores.trim());
    }
    let pages =
        std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").unwrap_or_default();
    if let Some(chosen) = pages.split(['[', ']']).nth(1) {
        session.define_fact(
            fact::HUGE_PAGES,
            if status.contains("THP_enabled:\t0") {
                "never"
            } else {
                chosen
            },
        );
    }
    if !gate.plan.devices.is_empty() {
        session.define_fact(fact::DEVICES, &gate.plan.devices.to_string());
        session.note_missing_work(&format!(
            "Only the GPUs of --devices {} were recorded.",
            gate.plan.devices
        ));
    }
}

/// `address` is in a runtime library.
pub fn define_runtime(session: &Session, address: u64) {
    if let Some(name) = loaded::find(address)
        .as_ref()
        .and_then(|(path, _)| path.file_name())
    {
        session.journal.define(&record::Runtime {
            name: session.journal.define_text(name.as_bytes()),
            unused: 0,
        });
    }
}
