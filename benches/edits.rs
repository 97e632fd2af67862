//! Whether proved edits are safe: `cargo bench --bench edits [-- PROGRAMS]`, on the simulator and the host target.
//! `HSAPROF_TEST_LLVM` chooses the compiler. tests/testbed/src/generated has the method.

use std::{
    process::ExitCode,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
};
use testbed::{
    generated::{Tally, try_programs},
    llvm,
};

const PROGRAMS: u64 = 2000;
const BATCH: u64 = 25;

fn main() -> ExitCode {
    let count = std::env::args()
        .find_map(|word| word.parse().ok())
        .unwrap_or(PROGRAMS);
    let next_seed = AtomicU64::new(0);
    let total = Mutex::new(Tally::default());
    let work = || {
        loop {
            let first = next_seed.fetch_add(BATCH, Relaxed);
            if first >= count {
                return;
            }
            let tally = try_programs(first..count.min(first + BATCH));
            tally
                .failures
                .iter()
                .for_each(|failure| println!("Program {failure}"));
            total.lock().expect("no thread has panicked").add(tally);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });

    let total = total.into_inner().expect("no thread has panicked");
    println!(
        "LLVM {}: {} programs, {} edits in {} of them, {} failures",
        llvm().version,
        total.programs,
        total.edits,
        total.edited_programs,
        total.failures.len()
    );
    for (fault, tally) in &total.faults {
        println!(
            "  {fault:?}: {} planted, {} found, {} proved",
            tally.planted, tally.found, tally.proved
        );
    }
    ExitCode::from(u8::from(!total.failures.is_empty()))
}
