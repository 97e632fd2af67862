//! A signal reaches the program once, whomever it was sent to.

use std::fs;
use testbed::*;

/// signal_log.c logs the one, and ends at the other.
const PROBE: &str = "64";
const END: &str = "63";
const SIGNALS: [(&str, u32); 7] = [
    ("HUP", 1),
    ("INT", 2),
    ("USR1", 10),
    ("ALRM", 14),
    ("TERM", 15),
    ("XCPU", 24),
    ("RTMIN", 34),
];

/// Sends each signal three times to the `targets` of hsaprof's pid.
fn check_once(is_held_up: bool, targets: impl Fn(u32) -> String) {
    let program = Program::with_clang("tests/programs/harm/signal_log.c", &[]);
    for (name, number) in SIGNALS {
        let number = number.to_string();
        let job = Node::PLAIN.job(&[program.name(), &number]);
        let log = || fs::read_to_string(job.folder().join("log")).unwrap_or_default();
        let hsaprof = Running::start(job.command(Some(&["-o", "run"]), false));
        let pid = hsaprof.pid().parse().unwrap();
        wait_until("the program is ready", || {
            log() == ">" && children_of(pid).len() == 2
        });
        for round in 1..=3 {
            // A copy that is passed on at once could merge with the first, and so hide.
            if is_held_up {
                hsaprof.signal("STOP");
            }
            send_signal(&number, &targets(pid));
            wait_until("the signal has come", || {
                log().matches('x').count() >= round
            });
            hsaprof.signal("CONT");
            // hsaprof takes the lowest signal first, so the probe comes after any copy.
            hsaprof.signal(PROBE);
            wait_until("the probe has come", || log().matches('.').count() == round);
        }
        assert_eq!(log(), ">x.x.x.", "SIG{name}");
        hsaprof.signal(END);
        job.ended(hsaprof.wait()).succeeded();
    }
}

#[test]
fn a_signal_to_the_group_comes_once() {
    check_once(true, |pid| format!("-{pid}"));
}

#[test]
fn a_signal_to_hsaprof_alone_comes_once() {
    check_once(false, |pid| pid.to_string());
}

#[test]
fn a_signal_to_every_process_comes_once() {
    check_once(true, |pid| {
        let all = [vec![pid], children_of(pid)].concat();
        Vec::from_iter(all.iter().map(u32::to_string)).join(" ")
    });
}
