use super::*;
use crate::analysis::script::Script;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

fn steps(script: Script) -> Vec<Step> {
    let (catalogue, events) = script.finish();
    let (mut path, mut steps) = (Path::default(), Vec::new());
    for event in &events {
        path.event(&catalogue, event);
        path.take_steps(|step| steps.push(std::mem::replace(step, Step::Other)));
    }
    path.finish();
    path.take_steps(|step| steps.push(std::mem::replace(step, Step::Other)));
    assert!(path.visits.is_empty() && path.owners.is_empty());
    steps
}

fn data_costs(steps: &[Step]) -> Vec<(u64, u64)> {
    steps
        .iter()
        .filter_map(|step| {
            if let Step::Data(data) = step {
                Some((data.cost.ns, data.cost.waited_ns))
            } else {
                None
            }
        })
        .collect()
}

#[test]
fn each_instant_of_a_construct_goes_to_one_thing() {
    let mut script = Script::default();
    script.construct(0, Phase::Target, 0, 0..1000);
    script.data(DataOperation::Alloc, 0, 1 << 20, 10..30, None);
    script.data(DataOperation::ToDevice, 0, 1 << 20, 40..60, Some(100..300));
    script.kernel(70, 350..700);
    // This waits for the kernel, which is not its cost.
    script.data(
        DataOperation::FromDevice,
        0,
        1 << 20,
        80..85,
        Some(710..900),
    );
    let steps = steps(script);
    let [Step::Call(call), _, _, Step::Kernel(kernel), _] = &steps[..] else {
        panic!()
    };
    let expected = Breakdown {
        allocation: 20,
        copies: 20 + 5 + 200 + 190 + 100,
        queue: 35 + 50 + 10,
        kernel: 350,
        runtime: 20,
        unknown: 0,
    };
    assert_eq!(
        (call.breakdown, expected.parts().iter().sum()),
        (expected, 1000)
    );
    assert_eq!(data_costs(&steps), [(20, 20), (255, 255), (305, 305)]);
    assert_eq!(
        (kernel.share_ns, kernel.overhead.map(|(ns, _)| ns)),
        (350, Some(70))
    );
}

#[test]
fn a_copy_behind_a_kernel_costs_nothing_and_threads_share_the_rest() {
    let mut script = Script::default();
    script.construct(0, Phase::Target, 0, 0..1000);
    script.kernel(0, 0..1000);
    for (site, gpu, time) in [(1, 0, 200..1200), (2, 1, 2000..3000), (3, 0, 2000..3000)] {
        script.construct(site, Phase::Update, gpu, time.clone());
        script.data(DataOperation::ToDevice, 0, 64, time.clone(), Some(time));
    }
    assert_eq!(
        data_costs(&steps(script)),
        [(200, 200), (500, 500), (500, 500)]
    );
}

#[test]
fn nobody_is_known_to_wait_for_nowait() {
    let mut script = Script::default();
    script.construct(0, Phase::Update, 0, 0..10);
    script.catalogue.sites[0].nowait = true;
    script.data(DataOperation::ToDevice, 0, 64, 0..10, Some(20..500));
    assert_eq!(data_costs(&steps(script)), [(500, 0)]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn costs_never_add_up_to_more_than_the_time_that_passed(
        calls in vec((0..3000u64, 0..3u32, [0..500u64, 0..500, 0..500, 0..500]), 1..30)
    ) {
        let (mut script, mut covered) = (Script::default(), std::collections::BTreeSet::new());
        for (start, gpu, [a, b, c, d]) in calls {
            script.construct(0, Phase::Target, gpu, start..start + a + b + c + d);
            script.data(DataOperation::ToDevice, 0, 64, start..start + a, Some(start + a / 2..start + a + b));
            script.kernel(start + a, start + a + b..start + a + b + c);
            covered.extend(start..start + a + b + c + d);
        }
        let steps = steps(script);
        let launching = steps.iter().filter_map(|step| if let Step::Kernel(kernel) = step { kernel.overhead } else { None });
        let total: u64 = data_costs(&steps).iter().map(|cost| cost.0).chain(launching.map(|(_, cost)| cost.ns)).sum();
        // Each reading is rounded.
        prop_assert!(total <= (covered.len() + 2 * steps.len()) as u64);
    }
}

#[test]
fn another_gpus_work_explains_a_gap_only_on_the_same_thread() {
    let host = |thread: u32| {
        let mut script = Script::default();
        for (gpu, start) in [(0, 0), (1, 1_000_000), (0, 2_000_000)] {
            script.construct(0, Phase::Update, gpu, start..start + 900_000);
        }
        script.events[1].thread = thread;
        steps(script).into_iter().find_map(|step| {
            if let Step::Idle(idle) = step {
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
