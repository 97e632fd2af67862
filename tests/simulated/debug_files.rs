//! Callers are found wherever the debug information is, or a note says why they are not.

use serde_json::json;
use testbed::*;

fn program() -> Program {
    Program::offload(
        "tests/programs/harm/two_callers.c",
        &["-g", "-Wl,--build-id=0x1234abcd"],
    )
}

/// Profiles a script, which finds a copy of the program as ./app.
fn profile(script: &str) -> Run {
    let script = format!("cp {} app && {script}", program().name());
    let job = Node::simulated(1, Rocr::usual()).job(&["sh", "-c", &script]);
    job.env("HSAPROF_DEBUG_DIRS", "elsewhere").profile()
}

const SPLIT: &str = "objcopy --only-keep-debug app app.debug";
const LINK: &str = "objcopy --strip-debug --add-gnu-debuglink=app.debug app";

#[test]
fn callers_are_found_by_debuglink_by_build_id_and_through_the_loader() {
    let by_id =
        "mkdir -p elsewhere/.build-id/12 && mv app.debug elsewhere/.build-id/12/34abcd.debug";
    let program = program();
    for script in [
        "exec /lib64/ld-linux-x86-64.so.2 ./app".into(),
        format!("{SPLIT} && {LINK} && exec ./app"),
        format!("{SPLIT} && objcopy --strip-debug app && {by_id} && exec ./app"),
    ] {
        let report = profile(&script).report();
        let callers = report["sites"][0]["callers"].as_array().unwrap();
        let mut found = Vec::from_iter(
            callers
                .iter()
                .map(|caller| [int(&caller["line"]), int(&caller["calls"])]),
        );
        found.sort();
        assert_eq!(
            found,
            [[program.line("often"), 30], [program.line("seldom"), 10]],
            "{script}"
        );
        assert_eq!(report["notes"], json!([]));
    }
}

#[test]
fn a_note_says_why_callers_are_missing() {
    for script in [
        "exec ./app 'rm app'",
        "exec ./app 'rm app && cp /bin/true app'",
    ] {
        profile(script).says(&["Note: app has been rebuilt or removed since it ran"]);
    }
    profile(&format!(
        "{SPLIT} && {LINK} && echo >>app.debug && exec ./app"
    ))
    .says(&["its debug file app.debug is missing or of another build"]);
}
