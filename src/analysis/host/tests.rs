use crate::{
    analysis::{
        Summary,
        trace_builder::{TraceBuilder, summarize},
    },
    model::*,
};

const MS: u64 = 1_000_000;

fn ompt_label(name: &'static str, argument: &'static str, number: i64) -> Label {
    Label {
        arguments: vec![(argument.into(), Argument::Number(number))],
        ..Label::new("OMPT", name)
    }
}

/// Times are milliseconds, and a site's line is its number.
struct Program(TraceBuilder);

impl Program {
    fn new() -> Self {
        let mut script = TraceBuilder::default();
        script.catalogue.sites[1].construct = Construct::Parallel;
        script.catalogue.process.setup.traces_barriers = true;
        script.catalogue.process.setup.traces_regions = true;
        Self(script)
    }

    fn add(
        &mut self,
        thread: u32,
        site: Option<usize>,
        (start, end): (u64, Option<u64>),
        label: Label,
    ) {
        let detail = match end {
            Some(end) => Detail::Range(HostRange {
                end: end * MS,
                was_ended: true,
                kind: RangeKind::from_label(label),
            }),
            None => Detail::Instant(InstantKind::from_label(label)),
        };
        let origin = site.map_or(Origin::Outside, |site| Origin::Site(SiteId(site)));
        self.0.events.push(Event {
            time: start * MS,
            thread,
            id: 1000 + self.0.events.len() as u64,
            parent: None,
            origin,
            detail,
        });
    }

    /// From 0 to 400. Each thread reaches the last barrier at its time, and a worker is told to have left it much later.
    fn region(&mut self, arrivals: [u64; 2]) {
        self.add(
            1,
            Some(1),
            (0, None),
            Label::new("OMPT", "omp_parallel_begin"),
        );
        for (index, (arrival, end)) in (0..).zip(arrivals.into_iter().zip([400, 900])) {
            self.add(
                index + 1,
                Some(1),
                (0, Some(end)),
                ompt_label("omp_implicit_task", "index", index.into()),
            );
            let arguments = vec![("kind".into(), Argument::Text("barrier_implicit".into()))];
            self.add(
                index + 1,
                None,
                (arrival, Some(end)),
                Label {
                    arguments,
                    ..Label::new("OMPT", "omp_sync_region_wait")
                },
            );
        }
        self.add(
            1,
            Some(1),
            (400, None),
            Label::new("OMPT", "omp_parallel_end"),
        );
    }

    fn summary(self) -> Summary {
        let (catalogue, events) = self.0.finish();
        summarize(&catalogue, &events)
    }
}

fn savings(summary: &Summary) -> Vec<(&str, u64)> {
    summary
        .findings
        .ranked()
        .iter()
        .filter_map(|finding| Some((finding.kind.name(), finding.saving_ns? / MS)))
        .collect()
}

#[test]
fn a_workers_wait_ends_with_its_region_and_a_gpus_work_is_no_gain() {
    let mut program = Program::new();
    program.region([400, 100]);
    program.0.construct(2, Phase::Target, 0, 300 * MS..301 * MS);
    program.0.kernel(300 * MS, 350 * MS..800 * MS);
    for event in program
        .0
        .events
        .iter_mut()
        .filter(|event| event.is_offload_work())
    {
        event.thread = 9;
    }
    let summary = program.summary();
    let shares: Vec<_> = summary
        .host
        .regions
        .values()
        .flat_map(|region| &region.threads)
        .map(|share| (share.work_ns / MS, share.barrier_ns / MS))
        .collect();
    assert_eq!(
        (shares, savings(&summary)),
        (
            vec![(400, 0), (100, 300)],
            vec![("offload-candidate", 350), ("thread-imbalance", 150)]
        )
    );
}

#[test]
fn tasks_that_a_thread_runs_in_a_barrier_are_work() {
    let mut program = Program::new();
    program.region([400, 0]);
    for (time, next) in [(1, 7), (200, 8), (399, 0)] {
        program.add(
            2,
            None,
            (time, None),
            ompt_label("omp_task_schedule", "next_task", next),
        );
    }
    assert_eq!(savings(&program.summary()), [("offload-candidate", 400)]);
}

#[test]
fn a_region_that_drives_a_gpu_is_no_candidate() {
    let mut program = Program::new();
    program.region([400, 400]);
    program.0.construct(2, Phase::Target, 0, MS..2 * MS);
    assert_eq!(savings(&program.summary()), []);
}
