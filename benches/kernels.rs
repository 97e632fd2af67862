//! How long `hsaprof kernels` takes on a program of 1,000 kernels: `cargo bench --bench kernels`.

use std::time::Instant;
use testbed::{Program, hsaprof_in, repository};

const KERNELS: usize = 1000;
const TARGET_SECONDS: f64 = 5.0;

fn main() {
    let kernel = "#pragma omp target teams distribute parallel for map(tofrom : b)\n\
        for (int i = 0; i < N; i++)\n  for (int k = 0; k < i; k++) b[i] += a[k] / (1 + a[i]);\n";
    let program = Program::edited(
        "tests/programs/steps.c",
        "many-kernels",
        &[("/* more */", &format!("\n{}", kernel.repeat(KERNELS)))],
    );
    let start = Instant::now();
    let run = hsaprof_in(
        &repository(""),
        &["kernels", program.name(), "--format", "json"],
    )
    .succeeded();
    let seconds = start.elapsed().as_secs_f64();
    let report = run.json();
    let kernels = report["kernels"]
        .as_array()
        .expect("the report has kernels");
    let instructions: u64 = kernels
        .iter()
        .map(|kernel| {
            kernel["instructions"]
                .as_u64()
                .expect("it was disassembled")
        })
        .sum();
    println!(
        "{} kernels with {instructions} instructions take {seconds:.2} s, {:.2} of the target of {TARGET_SECONDS} s",
        kernels.len(),
        seconds / TARGET_SECONDS
    );
}
