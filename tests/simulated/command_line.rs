use crate::manners;
use serde_json::json;
use std::{fs, process::Command};
use testbed::*;

#[test]
fn mistakes_are_named_before_anything_runs() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| hsaprof_in(folder.path(), arguments);
    run(&["-o", "name"]).refused(&["no command", "hsaprof -- ./app"]);
    run(&["--", "./absent"]).refused(&["./absent", "no such command"]);
    run(&["--", "/etc/passwd"]).refused(&["/etc/passwd", "Permission denied"]);
    run(&["-d", "/proc/nowhere", "--", "touch", "ran"])
        .refused(&["cannot write to the folder /proc/nowhere", "-d"]);
    run(&["-o", "/etc/passwd/name", "--", "touch", "ran"])
        .refused(&["cannot write to the folder /etc/passwd"]);
    run(&["-o", "%hostnme%", "--", "touch", "ran"]).refused(&["%hostnme%"]);
    run(&["report", "absent.db"]).refused(&["absent.db", "No such file"]);
    run(&["report", "/etc/passwd"]).refused(&["/etc/passwd"]);
    run(&["report", "."]).refused(&["holds no"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_program_with_neither_hsa_nor_openmp_is_told_so_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let run = hsaprof_in(folder.path(), &["--", "sh", "-c", "echo out; exit 3"])
        .says(&["nothing was recorded", "neither HSA nor"]);
    assert_eq!((run.status.code(), run.stdout.as_str()), (Some(3), "out\n"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn report_repeats_the_summary_without_the_program_or_a_gpu() {
    let program = Program::offload("gpu-tests/programs/node.cpp", &["-g"]);
    let job = Node::simulated(4, Rocr::usual()).rough(7).job(&["./app"]);
    fs::copy(&program.path, job.folder().join("app")).unwrap();
    let run = job.profile();
    fs::remove_file(run.path("app")).unwrap();
    assert_eq!(run.files(), ["run_results.db"]);

    let text = run
        .hsaprof(&["report", "run_results.db"])
        .succeeded()
        .stdout;
    assert!(run.stderr.contains(&text), "{text}\n{}", run.stderr);
    let tables = text.split("What to fix").next().unwrap();
    assert!(
        text.is_ascii()
            && tables.lines().count() <= 70
            && text.lines().all(|line| line.len() <= 132),
        "{text}"
    );
    let order = ["Construct", "node.cpp:", "(start-up)", "Time%", "Busy"]
        .map(|word| text.find(word).unwrap());
    assert!(order.is_sorted(), "{text}");

    run.hsaprof(&["report", ".", "-o", "summary.txt"])
        .succeeded();
    assert_eq!(fs::read_to_string(run.path("summary.txt")).unwrap(), text);
    run.hsaprof(&["report", ".", "-o", "run_results.db"])
        .refused(&["is an input"]);
    assert!(
        run.hsaprof(&["report", ".", "--top", "1"])
            .stdout
            .contains("... and 8 more")
    );
}

#[test]
fn each_process_gets_a_database_unless_they_share_a_name() {
    let twice = format!("{0}; {0} fork", manners::program().name());
    let job = || Node::simulated(1, Rocr::usual()).job(&["sh", "-c", &twice]);
    let separate = job().attempt(Some(&["-d", "with space"])).succeeded();
    let report = separate.report();
    for process in report["processes"].as_array().unwrap() {
        assert!(
            separate
                .path(&format!(
                    "with space/{}/{}_results.db",
                    process["host"].as_str().unwrap(),
                    process["pid"]
                ))
                .exists()
        );
    }
    let together = job().profile();
    assert_eq!(together.count("SELECT count(DISTINCT pid) FROM kernels"), 2);
    assert_eq!(
        together.count("SELECT count(*) FROM kernels JOIN regions USING (stack_id, pid)"),
        5
    );
    for report in [report, together.report()] {
        assert_eq!(
            json!([
                report["processes"].as_array().unwrap().len(),
                report["sites"][0]["calls"]
            ]),
            json!([2, 5])
        );
    }
}

#[test]
fn ranks_with_one_name_do_not_overwrite_each_other() {
    let run = manners::job("")
        .env("SLURM_PROCID", "3")
        .env("SLURM_STEP_NUM_TASKS", "8")
        .profile();
    assert_eq!(
        (run.files(), &run.report()["processes"][0]["rank"]),
        (vec!["run_rank3_results.db".into()], &json!(3))
    );
}

#[test]
fn the_journal_stays_when_the_database_cannot_be_written() {
    let job = manners::job("");
    fs::create_dir(job.folder().join("run_results.db")).unwrap();
    let run = job.attempt(Some(&["-o", "run"])).refused(&[
        "cannot write run_results.db",
        "what was recorded is kept",
        "manners.c:",
    ]);
    assert_eq!(run.report()["kernels"][0]["count"], 2);
    assert_eq!(run.files().len(), 2, "{:?}", run.files());
}

#[test]
fn the_agent_goes_elsewhere_when_the_temporary_folder_will_not_do() {
    let job = manners::job("");
    let folder = job.folder().join("a b:c");
    fs::create_dir(&folder).unwrap();
    assert_eq!(
        job.env("TMPDIR", folder.to_str().unwrap())
            .profile()
            .count("SELECT count(*) FROM kernels"),
        2
    );
}

#[test]
fn the_agent_needs_no_runtime_and_exports_only_its_entry_points() {
    let folder = tempfile::tempdir().unwrap();
    let agent = hsaprof_in(folder.path(), &["--", "printenv", "HSA_TOOLS_LIB"]).stdout;
    let tool = |name: &str, flags: &[&str]| {
        String::from_utf8(
            Command::new(name)
                .args(flags)
                .arg(agent.trim())
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    let dynamic = tool("readelf", &["-d"]);
    assert!(
        dynamic.contains("NODELETE") && !dynamic.contains("libhsa-") && !dynamic.contains("libomp"),
        "{dynamic}"
    );
    let exported = tool("nm", &["-D", "--defined-only"]);
    let is_of_a_family = |name: &str| {
        let is_versioned_routine =
            name.starts_with("omp_") && name.contains('@') && !name.contains("@@");
        let families = ["__tgt_", "roctx", "GOMP_target_", "kokkosp_"];
        is_versioned_routine || families.iter().any(|start| name.starts_with(start))
    };
    // The names of the symbol versions are absolute symbols.
    let symbols = exported.lines().filter(|line| !line.contains(" A "));
    let names = symbols.filter_map(|line| line.rsplit(' ').next());
    assert_eq!(
        Vec::from_iter(names.filter(|name| !is_of_a_family(name))),
        [
            "OnLoad",
            "OnUnload",
            "acc_register_library",
            "dlsym",
            "hsaprof_attach",
            "ompt_start_tool"
        ]
    );
}

#[test]
fn completions_and_the_man_page_have_each_subcommands_options() {
    let printed = |words: &[&str]| hsaprof_in(&repository(""), words).succeeded().stdout;
    let ask = "\nCOMP_WORDS=(hsaprof report --fail); COMP_CWORD=2; _hsaprof hsaprof --fail report; echo ${COMPREPLY[@]}";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("ask"),
        printed(&["completions", "bash"]) + ask,
    )
    .unwrap();
    let mut bash = std::process::Command::new("bash");
    bash.arg(folder.path().join("ask"));
    assert_eq!(Run::of(bash).succeeded().stdout, "--fail-on\n");
    let page = printed(&["man"]).replace("\\-", "-");
    for text in [
        ".TH hsaprof 1",
        ".SH \"hsaprof bench\"",
        "--summary-only",
        "--baseline",
        "hsaprof doctor ./app",
    ] {
        assert!(page.contains(text), "{text}");
    }
}
