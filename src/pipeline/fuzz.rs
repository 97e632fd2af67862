//! Damages real journals at random, and runs each through every fold and writer. `HSAPROF_FUZZ_CASES` makes it go on longer.

use super::*;
use crate::{
    analysis::grouping::GroupBy,
    model::Named,
    report::{accepted, json, layout::Layout, markdown, patch::Patch, sarif, text},
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use std::{fs, panic, path::Path, process::Command};

fn damage(journal: &[u8], used_words: &[usize], random: &mut Xoshiro256PlusPlus) -> Vec<u8> {
    let mut bytes = journal.to_vec();
    for _ in 0..random.random_range(1..8) {
        let [at, other] =
            [(); 2].map(|()| used_words[random.random_range(0..used_words.len())] * 8);
        let word = u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap());
        let changed = match random.random_range(0..7) {
            0 => {
                [0, 1, u64::MAX, i64::MAX as u64, 1 << 63, u64::MAX - 1][random.random_range(0..6)]
            }
            1 => word ^ 1 << random.random_range(0..64),
            2 => word | u64::from(u32::MAX) << (32 * random.random_range(0..2)),
            3 => word.wrapping_add_signed(random.random_range(-8..8)),
            // Another kind of record, with this one's length.
            4 => word & !0xff | random.random_range(1..64),
            5 => u64::from_le_bytes(bytes[other..other + 8].try_into().unwrap()),
            _ => random.random(),
        };
        bytes[at..at + 8].copy_from_slice(&changed.to_le_bytes());
    }
    if random.random_ratio(1, 8) {
        bytes.truncate(
            used_words[random.random_range(0..used_words.len())] * 8 + random.random_range(0..8),
        );
    }
    bytes
}

/// Returns whether the journal was read. An error is as good as a result, and a panic is not.
fn exercise(path: &Path, writes: bool) -> bool {
    let inputs = [Input(vec![path.into()])];
    let view = View::default();
    if writes {
        // Each format is written alone, so that one writer's error does not spare the others.
        for format in Format::ALL {
            let folder = tempfile::tempdir().unwrap();
            let name = folder.path().join("case");
            _ = write(&inputs, &view, &[*format], &name, None);
        }
    }
    let Ok(summary) = summarize(&inputs, &view) else {
        return false;
    };
    let layout = Layout {
        top: 10,
        group_by: GroupBy::Caller,
    };
    text::render(&summary, layout);
    markdown::render(&summary, layout);
    json::render(&summary, GroupBy::Range);
    sarif::render(&summary, &[]);
    accepted::render(&summary);
    Patch::of(&summary);
    true
}

#[test]
fn no_damage_to_a_journal_makes_hsaprof_panic() {
    let cases = std::env::var("HSAPROF_FUZZ_CASES").map_or(500, |cases| cases.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("case.hsaj");
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats");
    let journals = inputs::files_under(&stored)
        .unwrap()
        .into_iter()
        .filter(|file| file.parent() == Some(&stored))
        .filter(|file| file.to_string_lossy().ends_with(".hsaj.gz"));
    for name in journals {
        let journal = Command::new("gzip")
            .arg("-dc")
            .arg(&name)
            .output()
            .unwrap()
            .stdout;
        let used_words: Vec<_> = (0..journal.len() / 8)
            .filter(|word| journal[word * 8..][..8] != [0; 8])
            .collect();
        let mut read = 0;
        let mut failed = Vec::new();
        for seed in 0..cases {
            fs::write(
                &path,
                damage(
                    &journal,
                    &used_words,
                    &mut Xoshiro256PlusPlus::seed_from_u64(seed),
                ),
            )
            .unwrap();
            match panic::catch_unwind(|| exercise(&path, seed % 32 == 0)) {
                Ok(was_read) => read += u64::from(was_read),
                Err(_) => failed.push(seed),
            }
        }
        assert!(
            failed.is_empty() && read > cases * 9 / 10,
            "{name:?}: {read} were read, and these seeds panicked: {failed:?}"
        );
    }
}
