//! `ROCR_VISIBLE_DEVICES`

pub const VARIABLE: &str = "ROCR_VISIBLE_DEVICES";

/// A warning, if the runtime shows fewer GPUs than the variable lists. ROCr stops without a word at the first entry that
/// it cannot use.
pub fn ignored(value: &str, shown: usize) -> Option<String> {
    let entries: Vec<_> = value.split_terminator(',').collect();
    let (first, rest) = entries.get(shown..)?.split_first()?;
    let first = first.trim();
    let later_entries = if rest.is_empty() {
        ""
    } else {
        ", and all after it"
    };
    Some(format!(
        "ROCr ignores {VARIABLE}={value} from {first:?} on{later_entries}: that entry is malformed, repeated or \
         ambiguous, or names no GPU that this job may use."
    ))
}

#[cfg(test)]
mod tests {
    use super::ignored;

    #[test]
    fn only_an_entry_that_gave_no_gpu_is_named() {
        assert_eq!(
            [ignored("", 0), ignored("1,0", 2), ignored("1,", 1)],
            [None, None, None]
        );
        assert!(
            ignored("1, 1,0", 1)
                .unwrap()
                .contains("from \"1\" on, and all after it")
        );
    }
}
