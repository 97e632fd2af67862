use super::{CauseKind, StepProfile};
use crate::{
    analysis::{
        Costs, Merge, Summarizer, Summary,
        trace_builder::{TraceBuilder, summarize},
    },
    model::{Catalogue, Cutter, DataOperation, Event, Naming, Phase, RunPart, Sink, Windows},
};
use proptest::{collection::vec, prelude::*};

/// Each letter is a construct of 100 ns at a line of its own. A capital has a kernel, `<` copies from the GPU, and `>` to it.
fn trace(letters: &str) -> (Catalogue, Vec<Event>) {
    let mut builder = TraceBuilder::default();
    for (start, letter) in (1000..).step_by(110).zip(letters.bytes()) {
        let site = usize::from(letter - b'<');
        let phase = if letter.is_ascii_uppercase() {
            Phase::Target
        } else {
            Phase::Update
        };
        builder.construct(site, phase, 0, start..start + 100);
        let on_gpu = start + 20..start + 90;
        match letter {
            b'<' => builder.data(
                DataOperation::FromDevice,
                0,
                64,
                start + 10..start + 15,
                Some(on_gpu),
            ),
            b'>' => builder.data(
                DataOperation::ToDevice,
                0,
                64,
                start + 10..start + 15,
                Some(on_gpu),
            ),
            _ => builder.kernel(start + 10, on_gpu),
        }
    }
    builder.finish()
}

fn steps_of(letters: &str) -> Option<StepProfile> {
    let (catalogue, events) = trace(letters);
    summarize(&catalogue, &events).steps
}

fn program(steps: usize, step: impl Fn(usize) -> String) -> String {
    (0..steps).map(step).collect()
}

/// From 2 to 8 iterations, and 60 in step 41.
fn solver(body: &str, step: usize) -> String {
    body.repeat(if step == 41 { 60 } else { 2 + step * step % 7 })
}

fn every(period: usize, step: usize, letters: &str) -> &str {
    if step.is_multiple_of(period) {
        letters
    } else {
        ""
    }
}

#[test]
fn steps_are_found_around_solvers_and_between_outputs() {
    let programs: [(&str, &dyn Fn(usize) -> String); 9] = [
        ("a solver in the middle", &|step| {
            format!("A{}D", solver("BC", step))
        }),
        ("a solver first", &|step| format!("{}D", solver("BC", step))),
        ("a solver last", &|step| format!("A{}", solver("B", step))),
        ("only copies around it", &|step| {
            format!(">{}<", solver("B", step))
        }),
        ("output", &|step| {
            format!("A{}D{}", solver("BC", step), every(10, step, "<"))
        }),
        ("output with a kernel", &|step| {
            format!("A{}D{}", solver("BC", step), every(10, step + 1, "E<"))
        }),
        ("a kernel that is used twice", &|step| {
            format!("HA{}HD", solver("B", step))
        }),
        ("two solvers", &|step| {
            format!("A{}D{}", solver("B", step), solver("C", step + 100))
        }),
        ("work at uneven times", &|step| {
            format!("A{}{}D", every(3, step * step / 7, "R"), solver("B", step))
        }),
    ];
    for (name, step) in programs {
        let steps = steps_of(&format!(">XY{}Z<", program(100, step))).expect(name);
        let slowest = &steps.slowest[0];
        assert_eq!(
            (steps.count, slowest.index, slowest.causes[0].kind),
            (100, 41, CauseKind::Calls),
            "{name}"
        );
    }
}

#[test]
fn fixed_inner_loops_are_told_from_output() {
    let programs: [(&str, &dyn Fn(usize) -> String); 7] = [
        ("one kernel", &|_| "A".into()),
        ("three stages", &|_| format!("A{}", "BCD".repeat(3))),
        ("ten sweeps between two kernels", &|_| {
            format!("A{}D", "BC".repeat(10))
        }),
        ("output after every tenth", &|step| {
            format!("A{}", every(10, step + 1, "<"))
        }),
        ("a diagnostic kernel", &|step| {
            format!("AB{}", every(10, step, "E<"))
        }),
        ("output at uneven times", &|step| {
            format!("AB{}", every(11, step * step / 5, "<"))
        }),
        ("a rebuild in mid-step", &|step| {
            format!("A{}B", every(11, step * step / 5, "R"))
        }),
    ];
    for (name, step) in programs {
        assert_eq!(
            steps_of(&program(100, step)).map(|steps| steps.count),
            Some(100),
            "{name}"
        );
    }
}

#[test]
fn a_run_with_no_clear_period_has_no_steps() {
    assert!(steps_of("ABCDEFGH").is_none());
    assert!(steps_of(&"AB".repeat(4)).is_none());
    for kinds in [2, 3, 5, 12, 26] {
        let letter = |index: usize| {
            let hash = twox_hash::XxHash3_64::oneshot(&index.to_le_bytes());
            char::from(b'A' + (hash % kinds) as u8).to_string()
        };
        assert!(steps_of(&program(2000, letter)).is_none(), "{kinds}");
    }
}

#[test]
fn steps_go_on_past_a_full_log_and_outlast_a_long_setup() {
    let step = |step| format!("A{}D", solver("B", step % 30_000));
    let steps = steps_of(&format!("{}{}", "S".repeat(120_000), program(30_000, step))).unwrap();
    assert_eq!((steps.count, steps.slowest[0].index), (30_000, 41));
}

fn summarize_part(catalogue: &Catalogue, events: &[Event], windows: Windows) -> Summary {
    let mut summarizer = Summarizer::new(Naming::default(), true);
    let windows = [windows];
    let part = RunPart {
        description: "a part",
        windows: &windows,
    };
    let mut cutter = Cutter::new(&mut summarizer, Some(part), None);
    for event in events {
        cutter.event(catalogue, event).unwrap();
    }
    cutter.end(catalogue).unwrap();
    summarizer.total
}

/// The figures that must add up. A call and its work must also stay together.
fn figures(summary: &Summary) -> Vec<u64> {
    let mut sum = Costs::default();
    for costs in summary.sites.values() {
        assert_eq!(
            costs.calls,
            costs.kernels.count + costs.copies.total().count
        );
        sum.merge(costs.clone());
    }
    let copies = sum.copies.total();
    let mut figures = vec![
        sum.calls,
        sum.host_ns,
        sum.kernels.ns,
        copies.bytes,
        copies.ns,
    ];
    figures.extend(sum.breakdown.parts());
    figures.push(summary.processes[0].recorded_ns());
    figures.push(summary.devices[0].busy_ns);
    figures.push(summary.steps.as_ref().map_or(0, |steps| steps.count));
    figures
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_parts_of_a_run_add_up_to_the_whole(
        step in "[A-D<>]{1,6}",
        count in 1..12usize,
        // The length of each stretch, and which of three parts has it.
        stretches in vec((1..900u64, 0..3usize), 0..24),
    ) {
        let (catalogue, events) = trace(&step.repeat(count));
        let mut parts = vec![Windows::default(); 3];
        let mut time = 0;
        for (ns, part) in stretches {
            parts[part].add(time..time + ns);
            time += ns;
        }
        parts[0].add(time..u64::MAX);
        let whole = figures(&summarize(&catalogue, &events));
        let mut sum = vec![0; whole.len()];
        for windows in parts {
            let of_part = figures(&summarize_part(&catalogue, &events, windows));
            sum.iter_mut().zip(of_part).for_each(|(sum, figure)| *sum += figure);
        }
        prop_assert_eq!(sum, whole);
    }
}
