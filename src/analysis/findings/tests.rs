use super::*;
use crate::{
    analysis::{Summarizer, review::Review, trace_builder::TraceBuilder},
    model::*,
};
use DataOperation::*;

const MS: u64 = 1_000_000;
const LARGE: u64 = 1 << 19;

/// Does one thing after the other, each in a construct of its own.
#[derive(Default)]
struct Program {
    script: TraceBuilder,
    now: u64,
}

impl Program {
    fn take(&mut self, ns: u64) -> std::ops::Range<u64> {
        self.now += ns;
        self.now - ns..self.now
    }

    fn data(&mut self, line: usize, operation: DataOperation, bytes: u64) -> &mut Self {
        let time = self.take(MS);
        self.script.construct(line, Phase::Update, 0, time.clone());
        self.script.data(operation, 0, bytes, time, None);
        self
    }

    fn kernel(&mut self, ns: u64) -> &mut Self {
        let time = self.take(ns);
        self.script.construct(99, Phase::Target, 0, time.clone());
        self.script.kernel(time.start, time);
        self
    }

    fn add_to(&mut self, summarizer: &mut Summarizer) {
        let (catalogue, events) = std::mem::take(&mut self.script).finish();
        for event in events.iter() {
            summarizer.event(&catalogue, event).unwrap();
        }
        summarizer.end(&catalogue).unwrap();
    }

    /// Each one's kind, line and saving in milliseconds.
    fn findings(&mut self) -> Vec<(FindingKind, u32, u64)> {
        let mut summarizer = Summarizer::new(Naming::default(), true);
        self.add_to(&mut summarizer);
        let brief = |finding: &Finding| {
            (
                finding.kind,
                finding.place.site().unwrap().line.unwrap(),
                finding.saving_ns.unwrap() / MS,
            )
        };
        let review = Review::of(&summarizer.total);
        review
            .entries
            .iter()
            .map(|entry| brief(entry.worded.finding))
            .collect()
    }
}

/// Ten copies at each of these lines, each with a kernel of this length.
fn repeating(lines: std::ops::Range<usize>, kernel_ns: u64) -> Program {
    let mut program = Program::default();
    for line in lines.flat_map(|line| [line; 10]) {
        program
            .data(line, ToDevice, LARGE + line as u64)
            .kernel(kernel_ns);
    }
    program
}

#[test]
fn a_copy_that_is_both_repeated_and_unused_is_charged_once() {
    let mut program = Program::default();
    program.data(1, Alloc, LARGE);
    for _ in 0..10 {
        program
            .data(2, ToDevice, LARGE)
            .data(3, ToDevice, LARGE)
            .kernel(MS);
    }
    assert_eq!(
        program.findings(),
        [
            (FindingKind::RepeatedTransfer, 3, 10),
            (FindingKind::UnusedTransfer, 2, 10)
        ]
    );
}

#[test]
fn a_copy_is_used_if_any_of_it_lasts_until_a_kernel() {
    let run = |second| {
        Program::default()
            .data(1, Alloc, LARGE)
            .data(2, ToDevice, LARGE)
            .data(3, ToDevice, second)
            .kernel(MS)
            .findings()
    };
    assert_eq!(
        (run(LARGE - 1), run(LARGE)),
        (vec![], vec![(FindingKind::UnusedTransfer, 2, 1)])
    );
}

#[test]
fn a_kernel_that_is_already_running_may_use_a_copy() {
    let mut program = Program::default();
    program.kernel(MS).now = 0;
    assert_eq!(
        program
            .data(1, Alloc, LARGE << 4)
            .data(2, Delete, 0)
            .findings(),
        []
    );
}

#[test]
fn nothing_is_concluded_from_what_a_trace_may_lack() {
    let run = |change: fn(&mut Process)| {
        let mut program = Program::default();
        change(&mut program.script.catalogue.process);
        program
            .kernel(MS)
            .data(1, Alloc, LARGE)
            .data(2, ToDevice, LARGE)
            .findings()
    };
    assert_eq!(
        run(|_| {}),
        [
            (FindingKind::UnusedTransfer, 2, 1),
            (FindingKind::UnusedAllocation, 1, 1)
        ]
    );
    assert_eq!(run(|process| process.setup.is_partial = true), []);
    assert_eq!(
        run(|process| process.setup.traces_kernels = Some(false)),
        []
    );
    assert_eq!(run(|process| process.complete = false), []);
    assert_eq!(run(|process| process.lost = 1), []);
}

#[test]
fn a_small_share_is_noise_unless_many_lines_have_it() {
    assert_eq!(
        repeating(1..2, 40 * MS).findings(),
        [(FindingKind::RepeatedTransfer, 1, 9)]
    );
    assert_eq!(repeating(1..2, 50 * MS).findings(), []);
    assert_eq!(repeating(1..21, 2 * MS).findings().len(), 20);
}

#[test]
fn ranks_share_a_finding_whose_saving_is_not_their_sum() {
    let mut summarizer = Summarizer::new(Naming::default(), true);
    for _ in 0..3 {
        repeating(1..2, MS).add_to(&mut summarizer);
    }
    let [finding] = summarizer.total.findings.ranked()[..] else {
        panic!()
    };
    assert_eq!(
        (finding.processes, finding.count, finding.saving_ns),
        (3, 9, Some(9 * MS))
    );
}

#[test]
fn one_copy_back_unchanged_counts_beside_one_that_changed() {
    let run = |other: u64| {
        let mut program = Program::default();
        for (line, operation, bytes, hash) in [
            (1, ToDevice, LARGE, 7),
            (2, ToDevice, LARGE / 2, 8),
            (3, FromDevice, LARGE, 7),
            (4, FromDevice, LARGE / 2, other),
        ] {
            let last = program
                .kernel(MS)
                .data(line, operation, bytes)
                .script
                .events
                .last_mut();
            let Some(Event {
                detail:
                    Detail::Range(HostRange {
                        kind: RangeKind::DataOp(copy),
                        ..
                    }),
                ..
            }) = last
            else {
                panic!()
            };
            copy.contents = Some(hash);
        }
        program.script.catalogue.process.setup.checks_data = true;
        program.findings()
    };
    assert_eq!(
        (run(8), run(9)),
        (vec![], vec![(FindingKind::RoundTrip, 3, 1)])
    );
}

#[test]
fn a_copy_that_comes_back_before_it_is_overwritten_is_used() {
    let mut program = Program::default();
    program
        .data(1, Alloc, LARGE)
        .data(2, ToDevice, LARGE)
        .data(3, FromDevice, 8)
        .data(4, ToDevice, LARGE);
    assert_eq!(program.kernel(MS).findings(), []);
}

#[test]
fn a_buffer_that_no_kernel_meets_is_charged_with_its_copies_both_ways() {
    let mut program = Program::default();
    program
        .data(1, Alloc, LARGE)
        .data(1, ToDevice, LARGE)
        .data(1, FromDevice, LARGE)
        .data(1, Delete, 0);
    assert_eq!(program.findings(), [(FindingKind::UnusedAllocation, 1, 4)]);
}

#[test]
fn a_pause_that_happens_once_hides_nothing_and_one_at_each_step_does() {
    let run = |pauses: &[usize]| {
        let mut program = Program::default();
        for step in 0..10 {
            program.now += if pauses.contains(&step) { 1000 * MS } else { 0 };
            program.data(1, ToDevice, LARGE).kernel(MS);
        }
        let mut summarizer = Summarizer::new(Naming::default(), true);
        program.add_to(&mut summarizer);
        let review = Review::of(&summarizer.total);
        let is_found = review
            .entries
            .iter()
            .any(|entry| entry.worded.finding.kind == FindingKind::RepeatedTransfer);
        (is_found, review.below_threshold)
    };
    assert_eq!(
        [run(&[0]), run(&[0, 4]), run(&[2, 4, 6, 8])],
        [(true, 0), (true, 0), (false, 1)]
    );
}

#[test]
fn the_agents_own_time_is_no_saving() {
    let mut program = repeating(1..2, MS);
    // Each copy is one of two events of its construct.
    program.script.catalogue.process.setup.own_ns = Some(MS / 3);
    assert_eq!(program.findings(), [(FindingKind::RepeatedTransfer, 1, 3)]);
}

#[test]
fn a_librarys_kernel_gets_no_advice() {
    let count = |change: fn(&mut Catalogue)| {
        let mut program = Program::default();
        change(&mut program.script.catalogue);
        for event in &mut program.kernel(100 * MS).script.events {
            if let Detail::Launch(launch) = &mut event.detail {
                launch.grid[0] = 256;
            }
        }
        let mut summarizer = Summarizer::new(Naming::default(), true);
        program.add_to(&mut summarizer);
        Review::of(&summarizer.total).entries.len()
    };
    assert_eq!(count(|_| {}), 1);
    assert_eq!(
        count(|catalogue| catalogue.kernels[0].symbol = "_ZL19rocblas_axpy_kernelPd".into()),
        0
    );
    assert_eq!(
        count(|catalogue| catalogue.sites[99].file =
            Some("/opt/x/Kokkos_OpenMPTarget_For.hpp".into())),
        0
    );
    let in_rocfft = |catalogue: &mut Catalogue| {
        let uri = "file:///opt/rocm/lib/librocfft.so.0#offset=4096&size=512".into();
        catalogue.kernels[0].code_object = Some(catalogue.add_code_object(CodeObject {
            uri,
            ..CodeObject::default()
        }));
    };
    assert_eq!(count(in_rocfft), 0);
}
