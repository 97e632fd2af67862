//! Energy, clocks and throttling, against the simulator's ledger and AMD's own reader of `gpu_metrics`.

use crate::{page::browse, regressions::forget_host_times};
use kfdsim::ledger::{IDLE_WATTS, KERNEL_WATTS, Ledger};
use serde_json::{Value, json};
use std::fs;
use testbed::*;

const SECOND: u64 = 1_000_000_000;

fn program(arch: &str) -> Program {
    Program::linked_to_roctx(arch, "tests/programs/load.c")
}

/// Each kernel takes 1.2 s.
fn load(node: &Node, arguments: &[&str]) -> Job {
    let job = node.job(&[&[program("gfx90a").name()], arguments].concat());
    job.env("KFDSIM_KERNEL_NS", "1200000000")
        .env("KFDSIM_EXACT_TIMES", "1")
}

fn one_gpu() -> Node {
    Node::simulated(1, Rocr::usual())
}

fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, tolerance: f64) {
    assert!(
        (number(found) / expected - 1.0).abs() <= tolerance,
        "{found} is not {expected}"
    );
}

fn kernel_ns(ledger: &Ledger) -> u64 {
    ledger
        .kernels()
        .map(|kernel| kernel.end_ns - kernel.start_ns)
        .sum()
}

fn joules(idle_ns: u64, kernel_ns: u64) -> f64 {
    (IDLE_WATTS * idle_ns + KERNEL_WATTS * kernel_ns) as f64 / SECOND as f64
}

fn run_ns(report: &Value) -> u64 {
    int(&report["processes"][0]["recorded_ns"])
}

#[test]
fn each_version_gives_the_simulators_energy_clock_and_throttling() {
    // The counter wraps at 64 bits in the first second.
    let first_energy = (u64::MAX - (100 << 16)).to_string();
    for version in ["1.3", "1.4", "1.5", "1.6", "1.7", "1.8", "1.9"] {
        println!("{version}");
        let job = load(&one_gpu(), &["0", "1"]).env("KFDSIM_METRICS", version);
        let job = job
            .env("KFDSIM_THROTTLE_PERCENT", "20")
            .env("KFDSIM_FIRST_ENERGY", &first_energy);
        let run = job.profile();
        let report = run.report();
        let gpu = &report["gpus"][0];
        let kernel_ns = kernel_ns(&run.ledger());
        assert_near(
            &gpu["energy_joules"],
            joules(run_ns(&report), kernel_ns),
            0.02,
        );
        let state = ["peak_watts", "compute_mhz", "memory_mhz", "peak_celsius"]
            .map(|key| number(&gpu[key]));
        assert_eq!(state, [400.0, 1360.0, 1600.0, 80.0]);
        // A status stands for its whole interval, which may be out by one at each end of the kernel.
        let tolerance = if version < "1.6" { 0.2 } else { 0.02 };
        assert_near(
            &gpu["throttled_share"],
            kernel_ns as f64 / number(&gpu["energy_ns"]),
            tolerance,
        );
    }
}

#[test]
fn long_calls_have_their_energy_and_timelines_their_tracks() {
    let run = load(&one_gpu(), &["0", "4"]).profile_with(&["-f", "rocpd", "pftrace", "html"]);
    let run = run.says(&["Whole GPU", "Calls of 1 s or more"]);
    let report = run.report();
    let calls = report["long_calls"].as_array().unwrap();
    let call_of = |key: &str, value: Value| calls.iter().find(|call| call[key] == value).unwrap();
    let kernel_ns = kernel_ns(&run.ledger());
    for call in [
        call_of("range", json!("solve")),
        call_of("line", json!(program("gfx90a").line("kernel"))),
    ] {
        assert_near(
            &call["energy_joules"],
            joules(int(&call["energy_ns"]), kernel_ns),
            0.02,
        );
    }
    // The interval in which the last kernel ends is shared evenly with the range after it.
    assert_near(
        &call_of("range", json!("idle"))["mean_watts"],
        IDLE_WATTS as f64,
        0.15,
    );

    let readings = run.count("SELECT count(*) FROM samples WHERE category = 'GPU_SENSOR'");
    assert!(
        (2..=10 * run_ns(&report) / SECOND + 2).contains(&readings),
        "{readings}"
    );
    let packets = json!(perfetto_packets(&run.path("run_results.pftrace"))).to_string();
    for track in ["power", "clock", "temperature", "throttled"] {
        assert!(packets.contains(&format!("Agent 1 {track}")), "{track}");
    }
    browse("track", &run.path("run_results.html"), "GPU 0 power");

    // The events alone give what the stored summary has.
    let database = rusqlite::Connection::open(run.path("run_results.db")).unwrap();
    database.execute("DELETE FROM hsaprof_summary", []).unwrap();
    let replayed = run
        .hsaprof(&["report", "run_results.db", "--format", "json"])
        .json();
    assert_eq!(
        [&replayed["gpus"], &replayed["long_calls"]],
        [&report["gpus"], &report["long_calls"]]
    );
}

#[test]
fn an_unknown_version_falls_back_on_hwmon_and_no_sensor_is_null() {
    let run = load(&one_gpu(), &["0", "4", "brief"])
        .env("KFDSIM_METRICS", "3.0")
        .profile_with(&["--summary-only"]);
    let report = run.report();
    let gpu = &report["gpus"][0];
    // Power is known only at each reading, so the two edges of the load may each be out by half an interval.
    assert_near(
        &gpu["energy_joules"],
        joules(run_ns(&report), kernel_ns(&run.ledger())),
        0.03,
    );
    assert_eq!(
        json!([gpu["compute_mhz"], gpu["throttled_share"]]),
        json!([1700.0, null])
    );

    let brief = || load(&one_gpu(), &["0", "1", "brief"]).env("KFDSIM_KERNEL_NS", "300000000");
    for run in [
        brief().env("KFDSIM_METRICS", "none").profile(),
        brief().profile_with(&["--no-energy"]),
    ] {
        assert_eq!(
            run.report()["gpus"][0].get("energy_joules"),
            Some(&Value::Null)
        );
        assert!(!run.stderr.contains("Energy"));
    }
}

#[test]
fn ranks_that_share_a_gpu_count_its_energy_once() {
    let script = format!(
        "SLURM_PROCID=0 {0} 0 1 & SLURM_PROCID=1 {0} 0 2 brief; wait",
        program("gfx90a").name()
    );
    let job = Node::simulated(2, Rocr::usual())
        .job(&["sh", "-c", &script])
        .env("SLURM_STEP_NUM_TASKS", "2");
    let job = job
        .env("KFDSIM_SENSORS", "sensors")
        .env("KFDSIM_KERNEL_NS", "1200000000")
        .env("KFDSIM_EXACT_TIMES", "1");
    let run = job.profile().says(&["is counted once"]);
    let report = run.report();
    let processes = report["processes"].as_array().unwrap();
    let times = |key: &'static str| processes.iter().map(move |process| int(&process[key]));
    let job_ns = times("end_ns").max().unwrap() - times("start_ns").min().unwrap();
    assert_near(
        &report["gpus"][0]["energy_joules"],
        joules(job_ns, 3 * 1_200_000_000),
        0.02,
    );
    assert_eq!(report["gpus"][1]["energy_joules"], Value::Null);
}

#[test]
fn two_dies_and_an_apu_say_what_their_energy_includes() {
    let two_dies = Node::simulated(2, Rocr::usual()).with_arch("mi250x");
    let run = load(&two_dies, &["0", "1"])
        .profile()
        .says(&["The first die's figure is that of both"]);
    let report = run.report();
    assert_near(
        &report["gpus"][0]["energy_joules"],
        joules(2 * run_ns(&report), kernel_ns(&run.ledger())),
        0.02,
    );

    let run = load(&two_dies, &["1", "1", "brief"])
        .profile()
        .says(&["second die of an MI250 tells no energy"]);
    let gpu = &run.report()["gpus"][1];
    assert_eq!(
        json!([gpu["energy_joules"], gpu["peak_watts"], gpu["compute_mhz"]]),
        json!([null, null, 1700.0])
    );

    let job = one_gpu()
        .with_arch("mi300a")
        .job(&[program("gfx942").name(), "0", "1"]);
    job.profile()
        .says(&["The energy of an MI300A includes its CPUs"]);
}

#[test]
fn a_verdict_says_first_that_the_gpu_was_throttled_and_energy_can_fail_it() {
    let folder = tempfile::tempdir().unwrap();
    let program = program("gfx90a");
    for (name, percent) in [("cool.json", "0"), ("hot.json", "50")] {
        let mut bench = one_gpu().command_with_rocr(hsaprof());
        bench.args([
            "bench",
            "--runs",
            "1",
            "--warmup",
            "0",
            "--save",
            name,
            "--",
            program.name(),
            "0",
            "1",
            "brief",
        ]);
        bench
            .env("KFDSIM_KERNEL_NS", "600000000")
            .env("KFDSIM_THROTTLE_PERCENT", percent);
        bench.current_dir(&folder);
        assert!(
            Run::of(bench)
                .succeeded()
                .stdout
                .contains(" MHz in kernels")
        );
        forget_host_times(&folder.path().join(name));
    }
    let compare = |options: &[&str]| {
        hsaprof_in(
            folder.path(),
            &[
                &[
                    "compare",
                    "cool.json",
                    "hot.json",
                    "--judge-single-runs",
                    "--min-change",
                    "1m",
                ],
                options,
            ]
            .concat(),
        )
    };
    let text = compare(&[]).succeeded().stdout;
    assert!(
        text.starts_with("The GPU's state differs (clock 1700 -> 850 MHz, throttled 0% -> "),
        "{text}"
    );
    let run = compare(&["--gate-energy"]);
    assert!(
        run.status.code() == Some(1) && run.stdout.contains("Regression in energy"),
        "{}",
        run.stdout
    );
}

/// What AMD's library reads from the file gpu_metrics in a run's folder. Its paths are fixed, so it gets a /sys/class.
fn read_by_amds_library(run: &Run, reader: &Program) -> Value {
    let script = format!(
        "mount -t tmpfs none /sys/class && mkdir -p /sys/class/hwmon /sys/class/kfd 0000:c1:00.0/hwmon &&
         ln -s $KFDSIM_SYSFS /sys/class/kfd/kfd && cp gpu_metrics 0000:c1:00.0 && cd 0000:c1:00.0 && echo 0x1002 >vendor &&
         for node in card0 renderD128; do
           mkdir -p drm/$node /sys/class/drm/$node && ln -s $PWD /sys/class/drm/$node/device
         done && exec {}",
        reader.name()
    );
    let mut command = one_gpu().command("unshare", None);
    command
        .args(["-rm", "sh", "-c", &script])
        .current_dir(run.path(""));
    Run::of(command).succeeded().json()
}

/// rocm-smi 7.0 does not know version 1.9.
#[test]
fn amds_library_reads_the_same_values_from_the_simulators_files() {
    let prefix = installed("rocm-smi");
    if !prefix.join("lib/librocm_smi64.so").exists() {
        return skipped(
            "rocm-smi",
            "scripts/setup.sh installs it only where micromamba is present",
        );
    }
    let prefix = prefix.display();
    let flags = [
        format!("-I{prefix}/include"),
        format!("-L{prefix}/lib"),
        format!("-Wl,-rpath,{prefix}/lib"),
    ];
    let flags = [&flags[0], &flags[1], &flags[2], "-lrocm_smi64"];
    let reader = Program::build("clang-19", "tests/programs/smi/read_metrics.c", &flags);
    let copier = Program::offload("tests/programs/smi/copy_metrics.c", &[]);
    for minor in 3..=8 {
        let job = one_gpu()
            .job(&[copier.name()])
            .env("KFDSIM_METRICS", &format!("1.{minor}"));
        let copied = job
            .env("KFDSIM_KERNEL_NS", "2000000000")
            .env("KFDSIM_THROTTLE_PERCENT", "10")
            .unprofiled();
        let amds = read_by_amds_library(&copied, &reader);
        if minor < 6 {
            assert_eq!(amds["throttle_status"], 1);
        } else {
            assert!(
                (1..=int(&amds["checks"])).contains(&int(&amds["power_checks"])),
                "{amds}"
            );
        }

        let job = load(&one_gpu(), &["0", "1", "brief"]).env("KFDSIM_KERNEL_NS", "1000");
        fs::create_dir(job.folder().join("0000:c1:00.0")).unwrap();
        fs::copy(
            copied.path("gpu_metrics"),
            job.folder().join("0000:c1:00.0/gpu_metrics"),
        )
        .unwrap();
        let run = job
            .env("KFDSIM_METRICS", "none")
            .env("KFDSIM_PCI", ".")
            .profile();
        let ours = run.counts("SELECT DISTINCT name, CAST(value AS INTEGER) FROM rocpd_arg");
        assert_eq!([&amds["watts"], &amds["compute_mhz"]], [400, 1530]);
        assert_eq!(ours["milliwatts"], 400_000);
        for key in [
            "hotspot_celsius",
            "memory_celsius",
            "energy_counter",
            "compute_mhz",
            "memory_mhz",
        ] {
            assert!(
                amds[key].is_u64() && amds[key] == ours[key],
                "1.{minor}: {key} in {amds} and {ours}"
            );
        }
    }
}
