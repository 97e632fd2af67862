//! The HTML page, in a real Chromium. tests/browser/cases.js has what is done there.

use std::{fs, path::Path, process::Command};
use testbed::*;

const JACOBI: &str = "examples/jacobi_naive.c";

pub fn browse(case: &str, page: &Path, given: &str) {
    let mut node = Command::new("node");
    node.arg(repository("tests/browser/cases.js"))
        .arg(case)
        .arg(page)
        .arg(given);
    Run::of(node).succeeded();
}

fn jacobi(program: &Program, words: &[&str]) -> Job {
    Node::simulated(1, Rocr::usual())
        .job(&[&[program.name(), "512"], words].concat())
        .env("KFDSIM_KERNEL_NS", "1000000")
}

#[test]
fn a_report_can_be_zoomed_searched_and_followed() {
    let run = jacobi(&Program::offload(JACOBI, &["-g", "-lm"]), &["20"])
        .profile_with(&["-f", "rocpd", "html"]);
    let row = run
        .stderr
        .lines()
        .find(|line| line.starts_with("jacobi_naive.c:10 target teams"))
        .unwrap();
    let host_time = row
        .split_whitespace()
        .skip(4)
        .take(2)
        .collect::<Vec<_>>()
        .join(" ");
    browse("report", &run.path("run_results.html"), &host_time);

    let page =
        |options: &[&str]| run.hsaprof(&[&["report", ".", "--format", "html"], options].concat());
    assert!(
        page(&[])
            .succeeded()
            .stdout
            .contains("reduction(+ : change)")
    );
    assert!(
        !page(&["--no-source"])
            .succeeded()
            .stdout
            .contains("reduction(+ : change)")
    );
    page(&["--from", "0.01", "--to", "0.015", "-o", "part.html"]).succeeded();
    browse("window", &run.path("part.html"), "[10000000, 5000000]");
    page(&["--from", "1000"]).refused(&["past the end of the run"]);
    page(&["--from", "2", "--to", "1"]).refused(&["later than"]);
}

#[test]
fn another_tools_kernels_get_lanes_and_no_figure_that_its_file_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let row = |queue: u32, precision: &str| {
        let name = format!(
            "void mesh::stencil<mesh::StructuredLayout, mesh::Halo<2>, mesh::Order<4>, {precision}, mesh::Boundary::Periodic>(mesh::Arguments)"
        );
        format!(
            "KERNEL_DISPATCH,0,{queue},\"{name}\",{queue}000000,{queue}001000,256,1,1,1024,2,1\n"
        )
    };
    let head = "Kind,Agent_Id,Queue_Id,Kernel_Name,Start_Timestamp,End_Timestamp,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z\n";
    let text = [head.into(), row(1, "float"), row(2, "double")].concat();
    fs::write(folder.path().join("a_kernel_trace.csv"), text).unwrap();
    hsaprof_in(
        folder.path(),
        &["report", ".", "--format", "html", "-o", "a.html"],
    )
    .succeeded();
    browse("foreign", &folder.path().join("a.html"), "");
}

#[test]
fn names_stay_text_and_a_trace_brings_in_no_other_file() {
    let markup = "</script></title><img src=x onerror=alert(1)><!--";
    let program = Program::edited_with(
        JACOBI,
        "markup",
        &[("= 0;\n#pragma", &format!("= 0; // {markup}\n#pragma"))],
        &["-lm"],
    );
    let run = jacobi(&program, &["20", markup]).profile_with(&["-f", "json", "rocpd"]);
    let edit = |from: &str, to: &str| {
        let mut bytes = Command::new("sqlite3");
        bytes.arg(run.path("run_results.db")).arg(".dump");
        let dump = Run::of(bytes).succeeded().stdout;
        let path = run.path("edited.db");
        assert!(dump.contains(from));
        _ = fs::remove_file(&path);
        rusqlite::Connection::open(&path)
            .and_then(|database| {
                database.execute_batch(&(dump.replace(from, to) + "DELETE FROM hsaprof_summary;"))
            })
            .unwrap();
        run.hsaprof(&[
            "report",
            "edited.db",
            "--format",
            "html",
            "-o",
            "edited.html",
        ])
        .succeeded();
        run.path("edited.html")
    };
    browse("hostile", &edit("rhs[0:n]", markup), markup);

    let secret = run.path("secret.txt");
    fs::copy(&program.source, &secret).unwrap();
    let page = fs::read_to_string(edit(
        program.source.to_str().unwrap(),
        secret.to_str().unwrap(),
    ))
    .unwrap();
    assert!(page.contains("secret.txt") && !page.contains("reduction(+ : change)"));
}

#[test]
fn ranks_fold() {
    let program = Program::offload(JACOBI, &["-g", "-lm"]);
    let folder = tempfile::tempdir().unwrap();
    for rank in ["0", "1", "2", "3"] {
        let job = jacobi(&program, &["2"])
            .env("OMPI_COMM_WORLD_RANK", rank)
            .env("OMPI_COMM_WORLD_SIZE", "4");
        job.profile_with(&[
            "-d",
            folder.path().to_str().unwrap(),
            "--profile-mpi-ranks",
            "0-2",
        ]);
    }
    hsaprof_in(
        folder.path(),
        &["report", ".", "--format", "html", "-o", "job.html"],
    )
    .succeeded();
    assert!(
        fs::read_to_string(folder.path().join("job.html"))
            .unwrap()
            .contains("kept only a summary")
    );
    browse("ranks", &folder.path().join("job.html"), "");
}

#[test]
fn samples_and_parallel_regions_have_rows() {
    let program = Program::with_clang("tests/programs/hotspots.c", &["-O2", "-g", "-fopenmp"]);
    let run = Node::PLAIN
        .job(&[program.name(), "threads"])
        .profile_with(&["--cpu-sampling", "--thread-trace", "-f", "html"]);
    browse("host", &run.path("run_results.html"), "");
}

#[test]
fn a_comparison_has_both_distributions_and_a_history_its_trend() {
    let program = Program::offload(JACOBI, &["-g", "-lm"]);
    let folder = tempfile::tempdir().unwrap();
    let bench = |options: &[&str], sweeps| {
        let mut command = Node::simulated(1, Rocr::usual()).command_with_rocr(hsaprof());
        command
            .args([
                "bench",
                "--runs",
                "2",
                "--history",
                "nights",
                "--format",
                "html",
                "-o",
                "bench.html",
            ])
            .args(options);
        command
            .args(["--", program.name(), "64", sweeps])
            .current_dir(folder.path());
        Run::of(command)
    };
    bench(&["--save", "base.json"], "4").succeeded();
    assert!(
        fs::read_to_string(folder.path().join("bench.html"))
            .unwrap()
            .contains("no baseline yet")
    );
    bench(&["--baseline", "base.json"], "8");
    browse("comparison", &folder.path().join("bench.html"), "");
    hsaprof_in(
        folder.path(),
        &[
            "history",
            "nights",
            "--format",
            "html",
            "-o",
            "history.html",
        ],
    )
    .succeeded();
    browse("history", &folder.path().join("history.html"), "");
}
