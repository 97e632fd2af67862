//! What a comparison concludes, and a history from night to night. As in regressions.rs, times on the host are set aside.

use crate::regressions::{forget_nights_host_times, hsaprof, saved};
use serde_json::{Value, json};
use std::{fs, path::Path};
use testbed::*;

pub fn field(flags: &[&str]) -> Program {
    Program::offload("tests/programs/field.c", &[&["-g"], flags].concat())
}

fn ns_of(row: &Value, clock: &str) -> Vec<u64> {
    let runs = row["times"][clock]["ns"].as_array();
    runs.into_iter().flatten().map(int).collect()
}

/// Gives each construct a host time, and each run a wall time, that follow from the simulator's exact times.
fn derive_host_times(folder: &Path, name: &str) -> Value {
    let mut result = saved(folder, name);
    let mut wall_ns = vec![0; result["wall_ns"].as_array().unwrap().len()];
    for row in result["rows"].as_array_mut().unwrap() {
        let mut host_ns = vec![1000; wall_ns.len()];
        for (run, ns) in ["kernel", "copy"]
            .iter()
            .flat_map(|clock| ns_of(row, clock).into_iter().enumerate())
        {
            host_ns[run] += ns;
            wall_ns[run] += ns;
        }
        row["times"]["host"]["ns"] = json!(host_ns);
    }
    result["wall_ns"] = json!(wall_ns);
    fs::write(folder.join(name), result.to_string()).unwrap();
    result
}

#[test]
fn a_hoisted_copy_is_shown_with_its_measured_times_as_moved_and_faster() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let [naive, tuned] = ["naive", "tuned"].map(|name| {
        let source = folder.join(name).join("jacobi.c");
        fs::create_dir(folder.join(name)).unwrap();
        fs::copy(repository(&format!("examples/jacobi_{name}.c")), &source).unwrap();
        let program = Program::offload(source.to_str().unwrap(), &["-g"]);
        let file = format!("{name}.json");
        let mut bench = Node::simulated(1, Rocr::usual()).command_with_rocr(testbed::hsaprof());
        bench.args([
            "bench",
            "--runs",
            "5",
            "--save",
            &file,
            "--",
            program.name(),
            "512",
            "20",
        ]);
        bench.current_dir(folder).env("KFDSIM_EXACT_TIMES", "1");
        Run::of(bench).succeeded();
        derive_host_times(folder, &file)
    });
    let compared = |words: &[&str]| hsaprof_in(folder, &[&["compare"], words].concat());
    let report = compared(&["naive.json", "tuned.json", "--format", "json"])
        .succeeded()
        .json();
    let row_at = |rows: &Value, line: u64| {
        rows.as_array()
            .unwrap()
            .iter()
            .find(|row| row["line"] == line)
            .unwrap()
            .clone()
    };
    let medians = [&naive, &tuned].map(|result| {
        let mut runs = ns_of(&row_at(&result["rows"], 10), "copy");
        runs.sort();
        runs[2]
    });
    let shown = &row_at(&report["rows"], 10)["times"]["copy"];
    assert_eq!([int(&shown["base_ns"]), int(&shown["new_ns"])], medians);
    assert_eq!(
        json!([report["outcome"], report["regression"]]),
        json!(["faster", false])
    );
    let moved = &row_at(&report["rows"], 35)["moved"][0];
    assert_eq!(
        json!([moved["work"], moved["from"][0]["line"]]),
        json!(["copies", 10])
    );

    let text = compared(&["naive.json", "tuned.json"]).stdout;
    let first_line = text.lines().next().unwrap();
    assert!(
        first_line.starts_with("Faster: wall time")
            && first_line.contains("Work moved to jacobi.c:35"),
        "{text}"
    );
    let back = compared(&["tuned.json", "naive.json"]);
    assert!(
        back.status.code() == Some(1) && back.stdout.starts_with("Slower: "),
        "{}",
        back.stdout
    );
}

#[test]
fn noise_is_said_to_be_no_verdict_and_options_make_it_fail_or_skip() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let program = field(&[]);
    hsaprof(
        folder,
        &[
            "bench",
            "--runs",
            "3",
            "--save",
            "noisy.json",
            "--",
            program.name(),
        ],
    )
    .succeeded();
    let mut result = saved(folder, "noisy.json");
    let scattered = json!([1_000_000, 3_000_000, 2_000_000]);
    result["wall_ns"] = scattered.clone();
    for row in result["rows"].as_array_mut().unwrap() {
        for time in row["times"].as_object_mut().unwrap().values_mut() {
            time["ns"] = scattered.clone();
        }
    }
    fs::write(folder.join("noisy.json"), result.to_string()).unwrap();
    for (options, status) in [
        (&[][..], 0),
        (&["--fail-unjudged"], 1),
        (&["--bisect"], 125),
    ] {
        let run = hsaprof_in(
            folder,
            &[&["compare", "noisy.json", "noisy.json"], options].concat(),
        );
        assert_eq!(run.status.code(), Some(status));
        assert!(
            run.stdout.starts_with("Could not be judged") && !run.stdout.contains("No regression"),
            "{}",
            run.stdout
        );
    }
    let bisect = |baseline, program| {
        hsaprof(
            folder,
            &["bench", "--bisect", "--baseline", baseline, "--", program],
        )
        .status
        .code()
    };
    assert_eq!(
        [
            bisect("noisy.json", "./not-built"),
            bisect("absent.json", "true")
        ],
        [Some(125), Some(128)]
    );
}

fn night(folder: &Path, options: &[&str], command: &[&str]) -> Run {
    let nightly = [
        "bench",
        "--warmup",
        "0",
        "--history",
        "nights",
        "--baseline",
        "nights",
    ];
    let run = hsaprof(folder, &[&nightly, options, &["--"], command].concat());
    forget_nights_host_times(&folder.join("nights"));
    run
}

fn statuses<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<i32> {
    runs.into_iter()
        .map(|run| run.status.code().unwrap())
        .collect()
}

/// Five plain nights, and then four with one more copy in each step.
fn nine_nights(folder: &Path, options: &[&str]) -> Vec<Run> {
    let programs = [field(&[]), field(&["-DFETCHES"])];
    let of_night = |index: usize| {
        night(
            folder,
            options,
            &[programs[usize::from(index >= 5)].name(), "4096"],
        )
    };
    (0..9).map(of_night).collect()
}

#[test]
fn a_regression_fails_two_nights_and_then_the_new_level_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let nights = nine_nights(folder.path(), &[]);
    assert_eq!(statuses(&nights), [0, 0, 0, 0, 0, 1, 1, 0, 0]);
    let tells = nights.iter().map(|night| {
        night
            .stdout
            .contains("A new level was taken over for field.c:13")
    });
    assert!(
        tells.eq((0..9).map(|index| index == 7)),
        "{}",
        nights[7].stdout
    );

    // The nights that were judged without the option are judged again with it.
    let fetching = field(&["-DFETCHES"]);
    let run = night(
        folder.path(),
        &["--until-accepted"],
        &[fetching.name(), "4096"],
    );
    assert!(
        run.stdout
            .contains("The 4 results before this one did not pass either"),
        "{}",
        run.stdout
    );
}

#[test]
fn until_accepted_it_fails_every_night() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert_eq!(
        statuses(&nine_nights(folder, &["--until-accepted"])),
        [0, 0, 0, 0, 0, 1, 1, 1, 1]
    );
    let status_of = |flags| {
        night(
            folder,
            &["--until-accepted"],
            &[field(flags).name(), "4096"],
        )
        .status
        .code()
    };
    assert_eq!(
        [status_of(&[]), status_of(&["-DFETCHES"])],
        [Some(0), Some(1)]
    );

    let accept = |options: &[&str]| {
        hsaprof_in(
            folder,
            &[&["accept", "nights", "--reason", "it's <needed>"], options].concat(),
        )
    };
    accept(&["--name", "other"]).refused(&["has no case \"other\""]);
    accept(&[])
        .succeeded()
        .says(&["accepted the last 1 result"]);
    assert_eq!(status_of(&["-DFETCHES"]), Some(0));
    accept(&[]).succeeded().says(&["nothing to accept"]);
    assert!(
        hsaprof_in(folder, &["history", "nights"])
            .stdout
            .contains("Accepted: it's <needed>")
    );
}

#[test]
fn cases_in_one_history_are_kept_apart_by_name_or_by_arguments() {
    let program = field(&[]);
    for has_names in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let of_night = |index: usize| {
            let size = ["4096", "65536"][index % 2];
            let options = if has_names {
                vec!["--name", size]
            } else {
                Vec::new()
            };
            night(folder.path(), &options, &[program.name(), size])
        };
        let nights: Vec<_> = (0..6).map(of_night).collect();
        assert_eq!(
            statuses(&nights[if has_names { 0 } else { 2 }..])
                .iter()
                .sum::<i32>(),
            0
        );
        assert!(
            nights[5].stdout.contains("against 2 earlier results")
                && !nights[5].stdout.contains("differ in arguments")
        );
        let history = hsaprof_in(folder.path(), &["history", "nights", "--format", "json"]).json();
        let counts = [&history, &history["other_cases"][0]]
            .map(|case| case["results"].as_array().unwrap().len());
        assert_eq!(counts, [3, 3]);
    }
}

#[test]
fn a_budget_adds_runs_only_while_something_is_open() {
    let folder = tempfile::tempdir().unwrap();
    let program = field(&[]);
    let runs_with = |budget, threshold| {
        let options = [
            "--runs",
            "1",
            "--budget",
            budget,
            "--threshold",
            threshold,
            "--format",
            "json",
        ];
        let run = hsaprof(
            folder.path(),
            &[&["bench"], &options[..], &["--", program.name()]].concat(),
        );
        run.succeeded().json()["wall_ns"].as_array().unwrap().len()
    };
    // One run is never settled. With this threshold, two always are.
    assert_eq!([runs_with("0", "2"), runs_with("10m", "1e300")], [1, 2]);
}
