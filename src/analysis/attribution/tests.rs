use super::*;
use crate::analysis::trace_builder::TraceBuilder;
use proptest::{collection::vec, prelude::*};

fn costed(trace: TraceBuilder) -> Vec<CostedEvent> {
    let (catalogue, events) = trace.finish();
    let mut attribution = Attribution::default();
    let mut costed = Vec::new();
    for event in &events {
        attribution.event(&catalogue, event);
        attribution.take_costed(|event| costed.push(std::mem::replace(event, CostedEvent::Other)));
    }
    attribution.finish();
    attribution.take_costed(|event| costed.push(std::mem::replace(event, CostedEvent::Other)));
    assert!(attribution.sweep.is_empty());
    costed
}

fn data_costs(costed: &[CostedEvent]) -> Vec<(u64, u64)> {
    costed
        .iter()
        .filter_map(|event| {
            if let CostedEvent::Data(data) = event {
                Some((data.cost.ns, data.cost.waited_ns))
            } else {
                None
            }
        })
        .collect()
}

#[test]
fn each_instant_of_a_construct_goes_to_one_thing() {
    let mut trace = TraceBuilder::default();
    trace.construct(0, Phase::Target, 0, 0..1000);
    trace.data(DataOperation::Alloc, 0, 1 << 20, 10..30, None);
    trace.data(DataOperation::ToDevice, 0, 1 << 20, 40..60, Some(100..300));
    trace.kernel(70, 350..700);
    // This waits for the kernel, which is not its cost.
    trace.data(
        DataOperation::FromDevice,
        0,
        1 << 20,
        80..85,
        Some(710..900),
    );
    let costed = costed(trace);
    let [
        CostedEvent::Call(call),
        _,
        _,
        CostedEvent::Kernel(kernel),
        _,
    ] = &costed[..]
    else {
        panic!()
    };
    let expected = Breakdown {
        allocation: 20,
        copies: 20 + 5 + 200 + 190 + 100,
        queue: 35 + 50 + 10,
        kernel: 350,
        runtime: 20,
        unfinished: 0,
        unknown: 0,
    };
    assert_eq!(
        (call.breakdown, expected.parts().iter().sum()),
        (expected, 1000)
    );
    assert_eq!(data_costs(&costed), [(20, 20), (255, 255), (305, 305)]);
    assert_eq!(
        (
            kernel.share_ns,
            kernel.overhead.map(|spent| spent.elapsed_ns)
        ),
        (350, Some(70))
    );
}

#[test]
fn a_copy_behind_a_kernel_costs_nothing_and_threads_share_the_rest() {
    let mut trace = TraceBuilder::default();
    trace.construct(0, Phase::Target, 0, 0..1000);
    trace.kernel(0, 0..1000);
    for (site, gpu, time) in [(1, 0, 200..1200), (2, 1, 2000..3000), (3, 0, 2000..3000)] {
        trace.construct(site, Phase::Update, gpu, time.clone());
        trace.data(DataOperation::ToDevice, 0, 64, time.clone(), Some(time));
    }
    assert_eq!(
        data_costs(&costed(trace)),
        [(200, 200), (500, 500), (500, 500)]
    );
}

#[test]
fn nobody_is_known_to_wait_for_nowait() {
    let mut trace = TraceBuilder::default();
    trace.construct(0, Phase::Update, 0, 0..10);
    trace.catalogue.sites[0].nowait = true;
    trace.data(DataOperation::ToDevice, 0, 64, 0..10, Some(20..500));
    assert_eq!(data_costs(&costed(trace)), [(500, 0)]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn costs_never_add_up_to_more_than_the_time_that_passed(
        calls in vec((0..3000u64, 0..3u32, [0..500u64, 0..500, 0..500, 0..500]), 1..30),
    ) {
        let mut trace = TraceBuilder::default();
        let mut covered = std::collections::BTreeSet::new();
        for (start, gpu, [a, b, c, d]) in calls {
            trace.construct(0, Phase::Target, gpu, start..start + a + b + c + d);
            trace.data(
                DataOperation::ToDevice,
                0,
                64,
                start..start + a,
                Some(start + a / 2..start + a + b),
            );
            trace.kernel(start + a, start + a + b..start + a + b + c);
            covered.extend(start..start + a + b + c + d);
        }
        let costed = costed(trace);
        let launching = costed.iter().filter_map(|event| {
            if let CostedEvent::Kernel(kernel) = event {
                kernel.overhead
            } else {
                None
            }
        });
        let total: u64 = data_costs(&costed)
            .iter()
            .map(|cost| cost.0)
            .chain(launching.map(|spent| spent.cost.ns))
            .sum();
        // Each reading is rounded.
        prop_assert!(total <= (covered.len() + 2 * costed.len()) as u64);
    }
}

#[test]
fn another_gpus_work_explains_a_gap_only_on_the_same_thread() {
    let host = |thread: u32| {
        let mut trace = TraceBuilder::default();
        for (gpu, start) in [(0, 0), (1, 1_000_000), (0, 2_000_000)] {
            trace.construct(0, Phase::Update, gpu, start..start + 900_000);
        }
        trace.events[1].thread = thread;
        costed(trace).into_iter().find_map(|event| {
            if let CostedEvent::Idle(idle) = event {
                Some((idle.ns, idle.host))
            } else {
                None
            }
        })
    };
    assert_eq!(
        [host(1), host(2)],
        [
            Some((1_100_000, vec![(Occupation::OtherGpu(1), 900_000)])),
            Some((1_100_000, vec![]))
        ]
    );
}
