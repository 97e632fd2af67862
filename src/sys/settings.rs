//! The environment variables that affect offload.

use std::ffi::OsString;

/// No other variable is kept, since an environment holds secrets.
const NAMES: &str = "CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL GPU_MAX_HW_QUEUES HIP_VISIBLE_DEVICES HSA_CU_MASK \
    HSA_ENABLE_INTERRUPT HSA_ENABLE_PEER_SDMA HSA_ENABLE_SDMA HSA_NO_SCRATCH_RECLAIM HSA_OVERRIDE_GFX_VERSION HSA_XNACK \
    OMP_DEFAULT_DEVICE OMP_NUM_TEAMS OMP_NUM_THREADS OMP_PLACES OMP_PROC_BIND OMP_TARGET_OFFLOAD OMP_TEAMS_THREAD_LIMIT \
    OMP_WAIT_POLICY ROCR_VISIBLE_DEVICES";
/// A variable whose name starts with one of these is kept only if its value is a number or a truth.
const PREFIXES: [&str; 2] = ["LIBOMPTARGET_", "OMPX_"];

fn is_kept(name: &str, value: &str) -> bool {
    let is_plain = value.parse::<i64>().is_ok()
        || ["true", "false", "on", "off"]
            .iter()
            .any(|word| value.eq_ignore_ascii_case(word));
    NAMES.split_whitespace().any(|known| known == name)
        || (is_plain && PREFIXES.iter().any(|start| name.starts_with(start)))
}

pub fn kept_variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os()
        .filter(|(name, value)| is_kept(&name.to_string_lossy(), &value.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use super::is_kept;

    #[test]
    fn what_could_be_a_secret_is_left_out() {
        assert!(is_kept("ROCR_VISIBLE_DEVICES", "") && is_kept("OMPX_APU_MAPS", "1"));
        assert!(
            !is_kept("GITHUB_TOKEN", "1")
                && !is_kept("OMPX_LICENCE", "hunter2")
                && !is_kept("OMP_", "1")
        );
    }
}
