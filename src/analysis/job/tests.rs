use crate::{
    analysis::{
        Summary,
        grouping::GroupBy,
        trace_builder::{TraceBuilder, summarize},
    },
    formats::summary,
    model::*,
    report::{json, layout, text},
};

const MS: u64 = 1_000_000;

/// A rank that runs a kernel of this many milliseconds at each of the lines 1, 2 and so on, on one of three GPUs.
fn rank(rank: u32, gpu: u32, kernels: &[u64], change: impl Fn(&mut Catalogue)) -> Summary {
    let mut script = TraceBuilder::default();
    let mut now = 0;
    for (line, ms) in (1..).zip(kernels) {
        script.construct(line, Phase::Target, gpu, now..now + ms * MS);
        script.kernel(now, now..now + ms * MS);
        now += ms * MS;
    }
    let (mut catalogue, events) = script.finish();
    for (index, agent) in (0..).zip(&mut catalogue.agents) {
        agent.node = index + 1;
        agent.logical_index = index + 1;
        agent.type_index = Some(index);
    }
    catalogue.process.rank = Some(rank);
    catalogue.process.host = "n1".into();
    change(&mut catalogue);
    summarize(&catalogue, &events)
}

fn job(ranks: impl IntoIterator<Item = Summary>) -> Summary {
    let mut job = Summary::default();
    for rank in ranks {
        job.merge(rank);
    }
    job.conclude_job();
    job
}

fn kinds(job: &Summary) -> Vec<&str> {
    job.findings
        .ranked()
        .iter()
        .map(|finding| finding.kind.name())
        .collect()
}

#[test]
fn the_slow_rank_is_named_unless_it_makes_up_for_it() {
    let slow = job([
        rank(0, 0, &[100, 50], |_| {}),
        rank(1, 1, &[400, 50], |_| {}),
        rank(2, 2, &[100, 50], |_| {}),
    ]);
    let [finding] = slow.findings.ranked()[..] else {
        panic!("{:?}", kinds(&slow))
    };
    assert_eq!(
        (finding.place.name(), finding.saving_ns),
        ("f:1".into(), Some(200 * MS))
    );
    assert!(
        finding
            .message
            .contains("400 ms on rank 1, against a mean of 200 ms and as little as 100 ms")
    );
    assert_eq!(
        kinds(&job([
            rank(0, 0, &[100, 400], |_| {}),
            rank(1, 1, &[400, 100], |_| {})
        ])),
        [""; 0]
    );
}

#[test]
fn a_gpu_is_shared_wrongly_only_while_another_is_known_to_be_idle() {
    let on = |gpus: &[u32], change: fn(&mut Catalogue)| {
        job((0..)
            .zip(gpus)
            .map(|(index, gpu)| rank(index, *gpu, &[10], change)))
    };
    assert_eq!(kinds(&on(&[0, 0, 1], |_| {})), ["shared-gpu"]);
    assert_eq!(kinds(&on(&[0, 0, 1, 2], |_| {})), [""; 0]);
    assert_eq!(
        kinds(&on(&[0, 0, 1, 2], |trace| trace
            .process
            .setup
            .usable_gpus = Some(4))),
        ["shared-gpu"]
    );
    let partial = on(&[0, 0], |trace| trace.process.setup.job_size = Some(4));
    assert!(
        kinds(&partial).is_empty() && partial.notes[0].contains("ranks 2-3, of 4"),
        "{:?}",
        partial.notes
    );
}

#[test]
fn gpus_that_cgroups_all_call_the_first_and_partitions_with_one_address_stay_apart() {
    let hidden = |index: u32| {
        rank(index, 0, &[10], move |trace| {
            for agent in trace.agents[1..].iter_mut() {
                agent.is_gpu = false;
            }
            let gpu = &mut trace.agents[0];
            gpu.node = index + 1;
            gpu.uuid = Some("GPU-XX".into());
            gpu.pci_address = Some("0000:c1:00.0".into());
        })
    };
    let job = job([hidden(0), hidden(3)]);
    let gpus: Vec<_> = job
        .physical_gpus()
        .into_iter()
        .map(|gpu| (gpu.agent.physical_index(), gpu.launchers))
        .collect();
    assert_eq!(
        (gpus, kinds(&job)),
        (vec![(Some(0), vec![0]), (Some(3), vec![1])], vec![])
    );
}

#[test]
fn stored_summaries_merge_as_fresh_ones_do() {
    let ranks = || (0..3).map(|index| rank(index, 0, &[100 + 300 * u64::from(index), 7], |_| {}));
    let fresh = job(ranks());
    let stored = job(ranks().map(|rank| {
        let cached = summary::from_cache(&summary::to_cache(&rank)).unwrap();
        summary::decode(&summary::encode(&cached)).unwrap()
    }));
    assert_eq!(
        (
            json::render(&stored, GroupBy::Range),
            text::render(
                &stored,
                layout::Layout {
                    top: 0,
                    group_by: GroupBy::Caller
                }
            )
        ),
        (
            json::render(&fresh, GroupBy::Range),
            text::render(
                &fresh,
                layout::Layout {
                    top: 0,
                    group_by: GroupBy::Caller
                }
            )
        )
    );
    assert_eq!(kinds(&stored), ["shared-gpu", "rank-imbalance"]);
}
