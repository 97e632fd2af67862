//! How long `hsaprof kernels` takes on a program of 1,000 kernels: `cargo bench --bench kernels`.

use std::{fs, time::Instant};
use testbed::{Program, hsaprof_in, repository};

const KERNELS: usize = 1000;
const TARGET_SECONDS: f64 = 5.0;

fn main() {
    // The kernels are HIP's, since linking so many of OpenMP's takes minutes.
    let kernel = |number: usize| {
        format!(
            "__global__ void sweep_{number}(double *to, const double *from, int n) {{
               for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
                 for (int k = 0; k < i; k++) to[i] += from[k] / ({number} + from[i]);
             }}\n"
        )
    };
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let source = folder.path().join("many.hip");
    let kernels = String::from_iter((0..KERNELS).map(kernel));
    fs::write(
        &source,
        format!("#include <hip/hip_runtime.h>\n{kernels}int main() {{}}\n"),
    )
    .expect("the folder is writable");
    let program = Program::build(
        "hipcc",
        source.to_str().expect("the path is UTF-8"),
        &["-O2", "-g", "--offload-arch=gfx90a"],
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
