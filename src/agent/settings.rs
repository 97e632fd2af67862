//! Journals how the process was set up: its executable, what is recorded, and the variables that affect offload.

use super::{loaded, session::Session};
use crate::{
    journal::record::{self, fact},
    sys::job,
};
use std::os::unix::ffi::OsStrExt;

/// No other variable is kept, since an environment holds secrets.
const NAMES: &str = "CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL GPU_MAX_HW_QUEUES HIP_VISIBLE_DEVICES HSA_CU_MASK \
    HSA_ENABLE_INTERRUPT HSA_ENABLE_PEER_SDMA HSA_ENABLE_SDMA HSA_NO_SCRATCH_RECLAIM HSA_OVERRIDE_GFX_VERSION HSA_XNACK \
    OMP_DEFAULT_DEVICE OMP_NUM_TEAMS OMP_NUM_THREADS OMP_PLACES OMP_PROC_BIND OMP_TARGET_OFFLOAD OMP_TEAMS_THREAD_LIMIT \
    OMP_WAIT_POLICY ROCR_VISIBLE_DEVICES";
/// Of these, only values that are numbers or truths.
const PREFIXES: [&str; 2] = ["LIBOMPTARGET_", "OMPX_"];

fn is_kept(name: &str, value: &str) -> bool {
    let is_plain = value.parse::<i64>().is_ok()
        || ["true", "false", "on", "off"].iter().any(|word| value.eq_ignore_ascii_case(word));
    NAMES.split_whitespace().any(|known| known == name)
        || (is_plain && PREFIXES.iter().any(|start| name.starts_with(start)))
}

pub fn define(session: &Session) {
    let mut listed = Vec::new();
    for (name, value) in
        std::env::vars_os().filter(|(name, value)| is_kept(&name.to_string_lossy(), &value.to_string_lossy()))
    {
        listed.extend([name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
    }
    let Session { journal, gate, sites, .. } = session;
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
    if let Some(cores) = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")) {
        session.define_fact(fact::CORES, cores.trim());
    }
    let pages = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").unwrap_or_default();
    if let Some(chosen) = pages.split(['[', ']']).nth(1) {
        session.define_fact(fact::HUGE_PAGES, if status.contains("THP_enabled:\t0") { "never" } else { chosen });
    }
    if !gate.plan.devices.is_empty() {
        session.define_fact(fact::DEVICES, &gate.plan.devices.to_string());
        session.note_missing_work(&format!("Only the GPUs of --devices {} were recorded.", gate.plan.devices));
    }
}

/// `address` is in a runtime library.
pub fn define_runtime(session: &Session, address: u64) {
    if let Some(name) = loaded::find(address).as_ref().and_then(|(path, _)| path.file_name()) {
        session.journal.define(&record::Runtime { name: session.journal.define_text(name.as_bytes()), unused: 0 });
    }
}

#[cfg(test)]
mod tests {
    use super::is_kept;

    #[test]
    fn what_could_be_a_secret_is_left_out() {
        assert!(is_kept("ROCR_VISIBLE_DEVICES", "") && is_kept("OMPX_APU_MAPS", "1"));
        assert!(!is_kept("GITHUB_TOKEN", "1") && !is_kept("OMPX_LICENCE", "hunter2") && !is_kept("OMP_", "1"));
    }
}
