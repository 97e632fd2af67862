//! Comparisons of simulated runs. The seeded ones print their rates with `--nocapture`, and take a number of `TRIALS`.

use super::{
    trend::{Trend, trends},
    *,
};
use crate::{
    analysis::measurement::{About, Time},
    model::{Place, Site},
};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use rand_distr::{Distribution, Normal, Pareto, StudentT};

const CONSTRUCTS: usize = 200;
const LAUNCHES: u64 = 100;
pub(super) const SETTINGS: Settings = Settings {
    threshold: 0.02,
    design: Design::Independent,
    judges_single_runs: false,
    least_change_ns: 0,
    gates_energy: false,
    alarm_share: 1.0,
};

pub(super) fn row(line: usize, runs: Vec<Figures>) -> Row {
    let site = Site::of_kernel(&format!("__omp_offloading_1_2_f{line}_l{line}")).unwrap();
    Row {
        metrics: Default::default(),
        place: Place::at(site),
        resources: Default::default(),
        runs,
    }
}

pub(super) fn launches(mut histogram: Vec<(u64, u64)>) -> Figures {
    histogram.sort();
    let mut figures = Figures::default();
    figures[Count::Launches] = histogram.iter().map(|(_, count)| count).sum();
    figures[Clock::Kernel] = Time {
        ns: histogram.iter().map(|(ns, count)| ns * count).sum(),
        untimed: 0,
        histogram,
    };
    figures
}

pub(super) fn measurement(rows: Vec<Row>) -> Measurement {
    let wall = |run: usize| {
        1_000_000
            + rows
                .iter()
                .map(|row| row.runs[run][Clock::Kernel].ns)
                .sum::<u64>()
    };
    Measurement {
        about: About::default(),
        wall_ns: (0..rows[0].runs.len()).map(wall).collect(),
        gpu_states: vec![Default::default(); rows[0].runs.len()],
        rows,
        caller_rows: Vec::new(),
    }
}

/// The nth construct costs 1/n of the first. Each run drifts as a whole by 2%, and each construct in it by 1% more, as a
/// t with 5 degrees of freedom. One launch in 50 is longer by a Pareto tail that has no variance.
pub(super) fn simulate(
    random: &mut SmallRng,
    runs: usize,
    factor: impl Fn(usize, usize) -> f64,
) -> Measurement {
    let noise = StudentT::new(5.0).unwrap();
    let tail = Pareto::new(1.5, 1.5).unwrap();
    let drifts: Vec<f64> = Normal::new(0.0, 0.02)
        .unwrap()
        .sample_iter(&mut *random)
        .take(runs)
        .collect();
    let mut figures = |construct: usize, run: usize| {
        let ns = 1e7 / (construct + 1) as f64
            * factor(construct, run)
            * (drifts[run] + 0.01 * 0.6f64.sqrt() * noise.sample(random)).exp();
        let long = (0..LAUNCHES / 5)
            .filter(|_| random.random_bool(0.1))
            .count();
        let mut histogram: Vec<_> = (0..long)
            .map(|_| ((ns * tail.sample(random)) as u64, 1))
            .collect();
        histogram.push((ns as u64, LAUNCHES - long as u64));
        launches(histogram)
    };
    measurement(
        (0..CONSTRUCTS)
            .map(|construct| {
                row(
                    construct,
                    (0..runs).map(|run| figures(construct, run)).collect(),
                )
            })
            .collect(),
    )
}

/// How often unchanged runs fail, and how often a slowdown of a construct with 1% of the time or more is named.
fn rates(runs: [usize; 2], design: Design, slowdown: f64) -> (f64, f64) {
    let trials = std::env::var("TRIALS").map_or(300, |trials| trials.parse().unwrap());
    let mut random = SmallRng::seed_from_u64(1);
    let settings = Settings { design, ..SETTINGS };
    let mut alarms = 0;
    let mut caught = 0;
    for trial in 0..trials {
        let base = simulate(&mut random, runs[0], |_, _| 1.0);
        let victim = trial % 16;
        alarms += usize::from(
            compare(&base, &simulate(&mut random, runs[1], |_, _| 1.0), settings).is_regression(),
        );
        let slower = simulate(&mut random, runs[1], |construct, _| {
            if construct == victim { slowdown } else { 1.0 }
        });
        let found = compare(&base, &slower, settings);
        caught += usize::from(
            found
                .entries
                .iter()
                .any(|entry| entry.is_regression() && entry.place == base.rows[victim].place),
        );
    }
    let rates = (alarms as f64 / trials as f64, caught as f64 / trials as f64);
    println!("{runs:?} runs: false alarms and catches {rates:?}");
    rates
}

#[test]
fn ten_runs_a_side_catch_five_percent_and_seldom_cry_wolf() {
    let (alarms, caught) = rates([10, 10], Design::Independent, 1.05);
    assert!(alarms <= 0.01 && caught >= 0.95, "{alarms} {caught}");
}

#[test]
fn one_run_against_twenty_catches_ten_percent_and_seldom_cries_wolf() {
    let (alarms, caught) = rates([20, 1], Design::History, 1.10);
    assert!(alarms <= 0.01 && caught >= 0.95, "{alarms} {caught}");
}

#[test]
fn a_slowdown_of_everything_is_not_taken_for_drift() {
    let mut random = SmallRng::seed_from_u64(2);
    let found = compare(
        &simulate(&mut random, 10, |_, _| 1.0),
        &simulate(&mut random, 10, |_, _| 1.1),
        SETTINGS,
    );
    assert_eq!(found.gpu.unwrap().verdict, Verdict::Slower);
    assert!(found.entries[0].is_regression());
}

#[test]
fn a_construct_is_not_slower_because_the_others_are_faster() {
    let mut random = SmallRng::seed_from_u64(3);
    let mut fails = |factor: f64| {
        let base = simulate(&mut random, 10, |_, _| 1.0);
        let new = simulate(
            &mut random,
            10,
            |construct, _| if construct == 3 { 1.0 } else { factor },
        );
        compare(&base, &new, SETTINGS).is_regression()
    };
    let failures = [0.98, 0.96, 0.9]
        .repeat(30)
        .into_iter()
        .filter(|factor| fails(*factor))
        .count();
    assert!(failures <= 1, "{failures}");
}

#[test]
fn a_history_shows_the_first_result_of_each_shift_and_no_other() {
    let factor = |construct, night| match (construct, night) {
        (2, 12..22) | (5, 27..) => 1.2,
        (7, 15) => 2.0,
        _ => 1.0,
    };
    let history = simulate(&mut SmallRng::seed_from_u64(4), 30, factor);
    let shifts = |trend: &Trend| {
        trend
            .shifts
            .iter()
            .map(|(night, _)| (trend.place.as_ref().map(Place::name), *night))
            .collect::<Vec<_>>()
    };
    let found: Vec<_> = trends(&history, 0.02).iter().flat_map(shifts).collect();
    assert_eq!(
        found,
        [("f2:2", 12), ("f2:2", 22), ("f5:5", 27)].map(|(name, night)| (Some(name.into()), night))
    );
}

/// Each construct has 100 launches of the given length, which vary by a thousandth from run to run.
pub(super) fn steady(runs: u64, lengths: &[u64]) -> Measurement {
    let of_length = |(line, ns): (usize, &u64)| {
        row(
            line,
            (0..runs)
                .map(|run| launches(vec![(ns + ns * (run % 3) / 1000, 100)]))
                .collect(),
        )
    };
    measurement(lengths.iter().enumerate().map(of_length).collect())
}

fn with(
    mut measurement: Measurement,
    row: usize,
    count: Count,
    value: impl Fn(u64) -> u64,
) -> Measurement {
    for (run, figures) in (0..).zip(&mut measurement.rows[row].runs) {
        figures[count] = value(run);
    }
    measurement
}

#[test]
fn a_small_row_is_shown_and_does_not_fail() {
    let found = compare(
        &steady(5, &[1_000_000, 1000]),
        &steady(5, &[1_000_000, 2000]),
        SETTINGS,
    );
    let verdicts: Vec<_> = found
        .entries
        .iter()
        .map(|entry| entry.headline().unwrap().change.verdict)
        .collect();
    assert_eq!(
        (verdicts, found.is_regression()),
        (vec![Verdict::Slower, Verdict::Same], false)
    );
}

#[test]
fn new_work_counts_against_the_total_and_a_split_kernel_does_not() {
    let fails = |lengths: &[u64]| {
        compare(&steady(5, &[100_000]), &steady(5, lengths), SETTINGS).is_regression()
    };
    assert_eq!(
        [fails(&[100_000, 10_000]), fails(&[50_000, 50_000])],
        [true, false]
    );
}

#[test]
fn steady_counts_are_exact_even_with_one_run() {
    let plain = |runs| steady(runs, &[1_000_000, 1000]);
    let fails = |base, new| compare(&base, &new, SETTINGS).is_regression();
    assert!(fails(plain(1), with(plain(1), 1, Count::CopiesIn, |_| 100)));
    assert!(fails(plain(1), with(plain(1), 1, Count::HostCalls, |_| 1)));
    // Once in a small row, moved to another row, and different in each run.
    assert!(!fails(plain(1), with(plain(1), 1, Count::CopiesIn, |_| 1)));
    assert!(!fails(
        with(plain(1), 1, Count::CopiesIn, |_| 100),
        with(plain(1), 0, Count::CopiesIn, |_| 100)
    ));
    assert!(!fails(
        with(plain(3), 0, Count::CopiesIn, |run| 50 + run),
        with(plain(3), 0, Count::CopiesIn, |run| 54 + run)
    ));
}

#[test]
fn one_run_a_side_gets_a_verdict_only_if_asked() {
    let verdict = |judges_single_runs| {
        compare(
            &steady(1, &[1000]),
            &steady(1, &[2000]),
            Settings {
                judges_single_runs,
                ..SETTINGS
            },
        )
        .gpu
        .unwrap()
        .verdict
    };
    assert_eq!(
        [verdict(false), verdict(true)],
        [Verdict::None, Verdict::Slower]
    );
}

#[test]
fn only_the_longest_launches_may_be_slower() {
    let side = |long: u64| {
        measurement(vec![
            row(
                0,
                (0..10)
                    .map(|run| launches(vec![(1000, 99), (long + run * long / 50, 1)]))
                    .collect(),
            ),
            row(1, vec![launches(vec![(100_000, 100)]); 10]),
        ])
    };
    assert!(compare(&side(100_000), &side(200_000), SETTINGS).entries[0].is_regression());
}

#[test]
fn pairs_cancel_a_drift_and_the_runs_needed_do_settle_it() {
    let side = |runs: u64, ns: u64| {
        measurement(vec![row(
            0,
            (0..runs)
                .map(|run| launches(vec![(ns + ns * (run % 10) / 25, 100)]))
                .collect(),
        )])
    };
    let gpu = |runs, design| {
        compare(
            &side(runs, 100_000),
            &side(runs, 110_000),
            Settings { design, ..SETTINGS },
        )
        .gpu
        .unwrap()
    };
    let unsettled = gpu(10, Design::Independent);
    assert_eq!(
        (unsettled.verdict, gpu(10, Design::Interleaved).verdict),
        (Verdict::TooNoisy, Verdict::Slower)
    );
    let needed = unsettled.runs_needed.unwrap() as u64;
    assert_eq!(
        [needed / 2, needed].map(|runs| gpu(runs, Design::Independent).verdict),
        [Verdict::TooNoisy, Verdict::Slower]
    );
}

#[test]
fn a_few_calls_that_are_long_in_every_run_are_no_tail() {
    let side = |runs: u64, fine: u64| {
        measurement(vec![row(
            0,
            (0..runs)
                .map(|run| launches(vec![(1000, 90), (fine + run % 3 * 500, 10)]))
                .collect(),
        )])
    };
    let found = compare(
        &side(20, 100_000),
        &side(1, 120_000),
        Settings {
            design: Design::History,
            ..SETTINGS
        },
    );
    assert!(found.entries[0].is_regression());
}

#[test]
fn an_earlier_shift_in_a_history_does_not_hide_the_next() {
    let mut history = steady(10, &[100_000]);
    history.append(steady(6, &[200_000]));
    let fails = |ns| {
        compare(
            &history,
            &steady(1, &[ns]),
            Settings {
                design: Design::History,
                ..SETTINGS
            },
        )
        .is_regression()
    };
    assert_eq!([fails(200_000), fails(220_000)], [false, true]);
}
