//! Many ranks, under the real Open MPI, MPICH and Slurm.

use serde_json::{Value, json};
use std::{fs, os::unix::fs::PermissionsExt};
use testbed::*;

fn program(mpi: Mpi) -> Program {
    Program::with_mpi(mpi, "tests/programs/mpi/ranks.c", &["-g"])
}

/// A command line for a shell, in which `hsaprof` is the one under test. The small kernel takes 20 ms.
pub fn shell(gpus: u32, line: &str) -> Job {
    let line = format!(
        "exec {}",
        line.replace("hsaprof", hsaprof().to_str().unwrap())
    );
    Node::simulated(gpus, Rocr::oldest())
        .job(&["sh", "-c", &line])
        .env("KFDSIM_ITEM_PS", "400000")
}

fn launch(gpus: u32, line: &str, mpi: Mpi) -> Job {
    shell(gpus, line)
        .env("APP", program(mpi).name())
        .env("RUN", mpi.launcher())
}

fn list(report: &Value, key: &str, field: &str) -> Vec<Value> {
    report[key]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

fn sorted_ranks(report: &Value) -> Vec<u64> {
    let mut ranks: Vec<_> = list(report, "processes", "rank").iter().map(int).collect();
    ranks.sort();
    ranks
}

#[test]
fn one_hsaprof_for_each_rank_prints_one_summary_and_the_report_merges_them() {
    for mpi in [Mpi::Open, Mpi::Mpich] {
        let run = launch(
            2,
            "$RUN -n 3 hsaprof -o run --profile-mpi-ranks 1-2 -- $APP",
            mpi,
        )
        .unprofiled();
        assert_eq!(
            run.files(),
            [
                "run_rank0_results.hsas",
                "run_rank1_results.db",
                "run_rank2_results.db"
            ]
        );
        assert_eq!(
            [
                run.stderr.matches("GPU activity").count(),
                run.stderr.matches("wrote").count()
            ],
            [1, 1],
            "{}",
            run.stderr
        );

        let run = run.says(&["rank 1 alone", "`hsaprof report .` merges"]);
        let line = program(mpi).line("work");
        let report = run.report();
        let site = site_at(&report, line);
        let text = run.hsaprof(&["report", "."]).stdout;
        assert_eq!(
            json!([
                site["calls"],
                site["spread"]["processes"],
                site["spread"]["slowest_rank"]
            ]),
            json!([12, 3, 1])
        );
        assert_eq!(
            list(&report, "gpus", "processes"),
            [json!([0, 1, 2]), json!([])]
        );
        assert!(
            [
                "Across ranks",
                "runs the kernels of ranks 0-2",
                "[rank-imbalance]"
            ]
            .iter()
            .all(|words| text.contains(words)),
            "{text}"
        );
        assert_eq!(
            run.hsaprof(&["report", ".", "--fail-on", "shared-gpu"])
                .status
                .code(),
            Some(1)
        );
        run.hsaprof(&[
            "report",
            "run_rank1_results.db",
            "--fail-on",
            "rank-imbalance",
        ])
        .refused(&["several ranks"]);
        assert_eq!(
            sorted_ranks(
                &run.hsaprof(&["report", ".", "--ranks", "0,2", "--format", "json"])
                    .json()
            ),
            [0, 2]
        );

        run.hsaprof(&["convert", "-i", ".", "--ranks", "2", "-o", "one"])
            .succeeded();
        assert_eq!(
            query(
                &run.path("one_results.db"),
                "SELECT rank FROM hsaprof_process"
            ),
            [json!({ "rank": 2 })]
        );
        run.hsaprof(&["convert", "-i", ".", "--ranks", "7", "-o", "none"])
            .refused(&["none of the ranks 7"]);
        run.hsaprof(&["convert", "-i", "run_rank0_results.hsas"])
            .refused(&["only a summary"]);
        assert_eq!(
            site_at(&run.report(), line)["kernels"],
            site["kernels"],
            "a rank that is in two files counts once"
        );
    }
}

/// The other node is this machine as ssh would show it: with none of the environment, and with a TMPDIR of its own.
#[test]
fn one_hsaprof_around_mpirun_reaches_another_node_and_names_a_rank_that_it_did_not() {
    let remote = "-H nodeb:3 --mca plm_rsh_agent $PWD/login -x KFDSIM_GPUS -x KFDSIM_SYSFS -x LD_LIBRARY_PATH";
    let job = launch(
        2,
        &format!("hsaprof -d out -o run -- $RUN {remote} -n 3 $PWD/rank $APP"),
        Mpi::Open,
    );
    let rank = "echo $LD_PRELOAD; export ROCR_VISIBLE_DEVICES=$((OMPI_COMM_WORLD_RANK % 2))
        [ $OMPI_COMM_WORLD_RANK = 2 ] && unset HSAPROF_AGENT_JOURNALS; exec $1";
    for (name, text) in [
        (
            "login",
            "shift; cd /; exec env -i PATH=/usr/bin sh -c \"$*\"",
        ),
        ("rank", rank),
    ] {
        fs::write(job.folder().join(name), format!("#!/bin/sh\n{text}\n")).unwrap();
        fs::set_permissions(job.folder().join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let run = job.unprofiled().says(&["no trace of rank 2, of 3"]);
    assert_eq!(
        run.stdout.matches("/out/.hsaprof-agent-").count(),
        3,
        "{}",
        run.stdout
    );
    assert_eq!(fs::read_dir(run.path("out")).unwrap().count(), 1);
    let report = run.report();
    assert_eq!(
        (sorted_ranks(&report), &report["missing_ranks"]),
        (vec![0, 1], &json!("2"))
    );
    assert_eq!(
        [
            list(&report, "gpus", "physical_index"),
            list(&report, "devices", "visible_index")
        ],
        [[0, 1], [0, 0]]
    );
}

#[test]
fn a_running_job_shows_the_rank_that_hangs() {
    let job = launch(1, "$RUN -n 3 hsaprof -- $APP hang", Mpi::Open);
    let running = Running::start(job.command(None, false));
    let line = program(Mpi::Open).line("hang");
    let mut text = String::new();
    wait_until("the ranks are stuck", || {
        text = hsaprof_in(job.folder(), &["report", "."]).stdout;
        let has = |place: &str, which: &str| {
            text.lines()
                .any(|row| row.contains(place) && row.ends_with(which))
        };
        has(&format!("in ranks.c:{line}"), "1  rank 1")
            && has("after ranks.c", "2  ranks 0,2")
            && has("rank 1 ", &format!("ranks.c:{line}"))
    });
    assert!(
        text.contains("Where it is now") && text.contains("Each of ranks 0-2 is still running"),
        "{text}"
    );
    assert!(!text.contains("could not be"), "{text}");
    drop(running);
}

#[test]
fn a_job_that_slurm_cancels_keeps_every_rank() {
    let Some(slurm) = Slurm::start() else { return };
    let program = Program::offload("tests/programs/endings.c", &["-g"]);
    let job = shell(
        2,
        &format!(
            "srun -n 2 hsaprof -d out -o job%job% -- {} forever",
            program.name()
        ),
    )
    .env("SLURM_CONF", &slurm.settings());
    let running = Running::start(job.command(None, false));
    wait_until("both ranks launch kernels", || {
        let run = hsaprof_in(job.folder(), &["report", "out", "--format", "json"]);
        run.status.success()
            && list(&run.json(), "devices", "kernel_busy_ns")
                .iter()
                .filter(|ns| int(ns) > 0)
                .count()
                == 2
    });
    Run::of(slurm.command("scancel 1")).succeeded();
    let run = job.ended(running.wait());
    wait_until("the job has ended", || {
        Run::of(slurm.command("squeue -h")).stdout.is_empty()
    });

    let mut names: Vec<_> = fs::read_dir(run.path("out"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    names.sort();
    assert_eq!(
        names,
        ["job1_rank0_results.db", "job1_rank1_results.db"],
        "{}",
        run.stderr
    );
    let report = run.report();
    assert_eq!(
        (sorted_ranks(&report), list(&report, "processes", "signal")),
        (vec![0, 1], vec![json!(15); 2])
    );
    assert!(int(&site_at(&report, program.line("step"))["calls"]) >= 2 && report["lost"] == 0);
}

#[test]
fn a_process_that_is_bound_far_from_its_gpu_is_told_so() {
    let own = fs::read_to_string("/proc/self/status").unwrap();
    let own = own
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"))
        .unwrap()
        .trim();
    for (near, findings) in [("9000-9007", 1), (own, 0)] {
        let job = crate::manners::job("");
        let pci = tempfile::tempdir().unwrap();
        fs::create_dir(pci.path().join("0000:c1:00.0")).unwrap();
        fs::write(
            pci.path().join("0000:c1:00.0/local_cpulist"),
            format!("{near}\n"),
        )
        .unwrap();
        let run = job
            .env("KFDSIM_PCI", pci.path().to_str().unwrap())
            .profile();
        assert_eq!(
            run.hsaprof(&["report", ".", "--fail-on", "remote-gpu"])
                .status
                .code(),
            Some(findings)
        );
        assert_eq!(
            run.stderr.contains("attached to cores 9000-9007"),
            findings == 1
        );
    }
}

#[test]
fn only_the_chosen_devices_are_recorded() {
    let program = Program::offload("tests/programs/two_gpus.c", &["-g"]);
    for (device, site, physical) in [("0", "default", 2), ("1", "second", 0)] {
        let job = Node::simulated(3, Rocr::usual())
            .job(&[program.name()])
            .env("ROCR_VISIBLE_DEVICES", "2,0");
        let run = job
            .profile_with(&["--devices", device])
            .says(&["Physical", &format!("0000:c{}:00.0", physical + 1)]);
        let report = run.report();
        assert_eq!(
            [
                list(&report, "sites", "line"),
                list(&report, "devices", "physical_index")
            ],
            [[program.line(site)], [physical]]
        );
        assert_eq!(
            [
                run.count("SELECT count(*) FROM kernels"),
                run.ledger().kernels().count() as u64
            ],
            [2, 4]
        );
        assert_eq!(
            run.count("SELECT count(*) FROM hsaprof_copies WHERE construct IS NOT 'start-up'"),
            4
        );
        // A queue that is left alone has no row.
        let gpus = "SELECT count(DISTINCT agent_id) FROM rocpd_kernel_dispatch";
        assert_eq!(
            (run.count(gpus), int(&report["outside"]["kernels"]["count"])),
            (1, 0)
        );
    }
    Node::simulated(2, Rocr::usual())
        .job(&[program.name()])
        .profile_with(&["--devices", "1,5"])
        .says(&["names GPU 5"]);
}
