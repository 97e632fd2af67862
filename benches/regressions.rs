//! How often `hsaprof bench` is right on the simulator, with its defaults: `cargo bench --bench regressions`.

use testbed::{Node, Program, Rocr, Run, hsaprof};

const TRIALS: usize = 10;
const SOURCE: &str = "tests/programs/steps.c";

fn main() {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let bench = |options: &[&str], program: &Program| {
        let mut command = Node::simulated(1, Rocr::usual()).command(hsaprof(), None);
        command
            .arg("bench")
            .args(options)
            .args(["--", program.name()])
            .current_dir(&folder)
            .env("KFDSIM_ITEM_PS", "20000");
        let run = Run::of(command);
        assert!(matches!(run.status.code(), Some(0 | 1)), "{}", run.stderr);
        usize::from(!run.status.success())
    };
    let original = Program::edited(SOURCE, "original", &[]);
    let editions = [
        (
            "rebuilt in another folder, with lines inserted",
            Program::edited(SOURCE, "shifted", &[("int main", "\n\nint main")]),
        ),
        (
            "with one kernel of three 5% slower",
            Program::edited(
                SOURCE,
                "five",
                &[("MIDDLE_TEAMS = 200", "MIDDLE_TEAMS = 210")],
            ),
        ),
    ];
    println!(
        "On the simulator, with 10 runs a side. Failures in {TRIALS} trials, each with a new baseline:"
    );
    let mut failures = [[0; 2]; 2];
    for _ in 0..TRIALS {
        bench(&["--save", "base.json"], &original);
        for ((_, program), [saved, interleaved]) in editions.iter().zip(&mut failures) {
            *saved += bench(&["--baseline", "base.json"], program);
            *interleaved += bench(&["--against", original.name()], program);
        }
    }
    for ((what, _), [saved, interleaved]) in editions.iter().zip(failures) {
        println!("  {what}: {saved} with --baseline, {interleaved} with --against");
    }
}
