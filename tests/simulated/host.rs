//! OMPT's host side, with no GPU and no ROCr.

use crate::manners;
use serde_json::{Value, json};
use testbed::*;

fn program() -> Program {
    Program::with_clang("tests/programs/host.c", &["-fopenmp"])
}

fn events(run: &Run) -> Value {
    run.counts("SELECT name, count(*) FROM (SELECT name FROM regions UNION ALL SELECT name FROM samples) GROUP BY name")
}

/// Each range lies within its parent, and no two on a thread cross.
#[track_caller]
fn assert_sound(run: &Run) {
    let faults = "SELECT count(*) FROM regions a JOIN regions b USING (tid)
        WHERE a.end < a.start OR (a.start < b.start AND b.start < a.end AND a.end < b.end)
            OR (b.parent_stack_id = a.stack_id AND (b.start < a.start OR b.end > a.end))";
    assert_eq!(run.count(faults), 0);
    assert_eq!(run.report()["lost"], 0);
}

#[test]
fn each_category_has_its_own_events() {
    let program = program();
    for (category, expected, others) in [
        (
            "thread",
            json!({ "omp_thread_begin": 4, "omp_thread_end": 4 }),
            "",
        ),
        (
            "parallel",
            json!({ "omp_parallel_begin": 1, "omp_parallel_end": 1, "omp_implicit_task": 5, "omp_work": 8, "omp_dispatch": 4 }),
            "omp_reduction",
        ),
        (
            "task",
            json!({ "omp_task_create": 5, "omp_dependences": 5, "omp_task_schedule": 10 }),
            "omp_task_dependence",
        ),
        ("sync", json!({}), "omp_sync_region omp_sync_region_wait"),
        (
            "mutex",
            json!({ "omp_lock_init": 1, "omp_lock_destroy": 1, "omp_mutex_acquire": 4, "omp_mutex_acquired": 4, "omp_mutex_released": 4 }),
            "",
        ),
        ("error", json!({ "omp_error": 1 }), ""),
    ] {
        let run = Node::PLAIN
            .job(&[program.name()])
            .profile_with(&["--ompt-trace", category]);
        let mut found = events(&run);
        found
            .as_object_mut()
            .unwrap()
            .retain(|name, _| !others.split(' ').any(|other| other == name));
        assert_eq!((found, run.stdout.as_str()), (expected, "4959\n"));
        let explicit =
            run.count("SELECT count(*) FROM events_args WHERE arg_value = 'barrier_explicit'");
        assert_eq!(explicit, if category == "sync" { 8 } else { 0 });
        let messages =
            run.count("SELECT count(*) FROM events_args WHERE arg_value = 'it''s <late>'");
        assert_eq!(messages, u64::from(category == "error"));
        assert!(!run.stderr.contains("Note:"), "{}", run.stderr);
        assert_sound(&run);
    }
}

#[test]
fn the_environment_chooses_categories_too() {
    let program = program();
    let job = |list| {
        Node::PLAIN
            .job(&[program.name()])
            .env("ROCPROF_OMPT_TRACE", "1")
            .env("ROCPROF_OMPT_TRACE_OPERATIONS", list)
    };
    assert_eq!(
        events(&job("thread,error").profile()),
        json!({ "omp_thread_begin": 4, "omp_thread_end": 4, "omp_error": 1 })
    );
    assert_eq!(
        job("threads")
            .attempt(Some(&[]))
            .refused(&["no category \"threads\""])
            .stdout,
        ""
    );
}

#[test]
fn missing_ends_and_an_early_end_of_ompt_give_a_sound_trace() {
    // For GCC's code, libomp reports no end of a `single`.
    let object = Program::build("gcc", "tests/programs/host.c", &["-fopenmp", "-c"]);
    let [search, rpath] = llvm().library_flags();
    let by_gcc = Program::build(
        "gcc",
        "tests/programs/roctx.c",
        &[object.name(), "-lomp", &search, &rpath],
    );
    let by_clang = program();
    for (program, scenario, regions) in [
        (&by_gcc, "", 1),
        (&by_clang, "leave", 2),
        (&by_clang, "finalize", 1),
    ] {
        let run = Node::PLAIN
            .job(&[program.name(), scenario])
            .profile_with(&["--ompt-trace"]);
        assert_sound(&run);
        let events = events(&run);
        assert_eq!(
            json!([events["omp_parallel_begin"], events["omp_task_create"]]),
            json!([regions, 5]),
            "{scenario}"
        );
        assert_eq!(
            run.stderr.contains("ended OMPT before the program ended"),
            scenario == "finalize",
            "{}",
            run.stderr
        );
        assert_eq!(
            run.stdout,
            "4959\n".repeat(if scenario == "finalize" { 2 } else { 1 })
        );
    }
}

#[test]
fn libgomp_and_another_tool_are_named() {
    let with_libgomp = Program::build("gcc", "tests/programs/host.c", &["-fopenmp"]);
    let run = Node::PLAIN
        .job(&[with_libgomp.name()])
        .profile_with(&["--ompt-trace"])
        .says(&["uses GCC's libgomp"]);
    assert_eq!(run.stdout, "4959\n");
    let tool = Program::with_clang("tests/programs/own_tool.c", &["-shared", "-fPIC"]);
    let job = Node::PLAIN
        .job(&[program().name()])
        .env("OMP_TOOL_LIBRARIES", tool.name());
    assert_eq!(
        events(
            &job.profile_with(&["--ompt-trace"])
                .says(&["OMPT tool of its own"])
        ),
        json!({})
    );
}

#[test]
fn the_initial_task_outlasts_the_start_up_that_it_began_in() {
    let run = manners::job("").profile_with(&["-r"]);
    let covered =
        "SELECT count(*) FROM kernels k JOIN regions r ON r.start < k.start AND k.end < r.end
        WHERE r.name = 'omp_implicit_task'";
    assert_eq!(run.count(covered), 2);
}
