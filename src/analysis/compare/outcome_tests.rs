//! What a comparison shows and concludes, beside its verdicts on single times.

use super::{
    Change, Comparison, Design, Look, Outcome, Settings, compare,
    moves::Work,
    tests::{SETTINGS, launches, measurement, row, simulate, steady},
    trend::{Shift, trends},
};
use crate::{
    analysis::measurement::{Clock, Count, Figures, GpuState, Measurement, median},
    model::Place,
};
use proptest::{collection::vec, prelude::*, sample::select};
use rand::{SeedableRng, rngs::SmallRng};

/// Runs of two constructs, with short and long calls in any numbers.
fn any_side() -> impl Strategy<Value = Measurement> {
    let run = (1..2000u64, 1..200u64, 1..1_000_000u64, 0..30u64);
    let figures = |(short_ns, short_calls, long_ns, long_calls)| {
        launches(vec![(short_ns, short_calls), (long_ns, long_calls)])
    };
    vec([run.clone(), run], 1..12).prop_map(move |runs| {
        let row_of = |line: usize| row(line, runs.iter().map(|run| figures(run[line])).collect());
        measurement(vec![row_of(0), row_of(1)])
    })
}

fn kernel_ns(side: &Measurement, is_meant: impl Fn(&Place) -> bool) -> Vec<f64> {
    let rows = || side.rows.iter().filter(|row| is_meant(&row.place));
    (0..side.runs())
        .map(|run| {
            rows()
                .map(|row| row.runs[run][Clock::Kernel].ns as f64)
                .sum()
        })
        .collect()
}

fn is_within(value: f64, runs: &[f64]) -> bool {
    runs.iter().any(|run| *run <= value) && runs.iter().any(|run| *run >= value)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_shown_time_is_a_median_of_its_side_and_an_interval_is_its_ratios_or_labelled(
        base in any_side(),
        new in any_side(),
        design in select(&[Design::Independent, Design::Interleaved, Design::History]),
    ) {
        let new = if design == Design::History { new.into_median() } else { new };
        let found = compare(&base, &new, Settings { design, ..SETTINGS });
        let check = |change: &Change, runs: [Vec<f64>; 2]| {
            for (shown, runs) in change.medians.into_iter().zip(runs) {
                assert!(is_within(shown, &runs) && (design == Design::History || shown == median(&runs)));
            }
            let has_ratio = |(low, high)| (low / 1.002..high * 1.002).contains(&change.ratio());
            assert!(change.interval.is_none_or(has_ratio) || change.adjustment.is_some());
            assert!(!change.is_regression() || change.ratio() > 1.0);
        };
        let sides = [&base, &new];
        check(found.gpu.as_ref().unwrap(), sides.map(|side| kernel_ns(side, |_| true)));
        check(found.wall.as_ref().unwrap(), sides.map(|side| side.wall_ns.iter().map(|ns| *ns as f64).collect()));
        for entry in &found.entries {
            let runs = sides.map(|side| kernel_ns(side, |place| *place == entry.place));
            prop_assert!(is_within(entry.cost_ns[0], &runs[0]) && is_within(entry.cost_ns[1], &runs[1]));
            check(&entry.times[0].change, runs);
        }
    }
}

#[test]
fn a_history_shows_the_times_that_its_results_had() {
    let factor = |construct, night| {
        if construct == 2 && night >= 12 {
            1.5
        } else {
            1.0
        }
    };
    let history = simulate(&mut SmallRng::seed_from_u64(5), 20, factor);
    let trends = trends(&history, 0.02);
    let shifted = trends
        .iter()
        .find(|trend| trend.place.as_ref() == Some(&history.rows[2].place))
        .unwrap();
    let measured = kernel_ns(&history, |place| *place == history.rows[2].place);
    assert_eq!(shifted.ns, measured);
    assert_eq!(
        shifted.shifts,
        [(
            12,
            Shift::Time([median(&measured[..12]), median(&measured[12..])])
        )]
    );
}

/// Five runs of constructs that each make so many copies of so many bytes. A byte takes a nanosecond.
fn copying(constructs: &[(u64, u64)]) -> Measurement {
    let figures = |(copies, bytes): (u64, u64), run: u64| {
        let mut figures = Figures::default();
        let time =
            launches(vec![(bytes + bytes * (run % 3) / 1000, copies)])[Clock::Kernel].clone();
        figures[Clock::Host] = time.clone();
        figures[Clock::Copy] = time;
        figures[Count::CopiesIn] = copies;
        figures[Count::BytesIn] = copies * bytes;
        figures
    };
    let row_of = |(line, construct): (usize, &(u64, u64))| {
        row(line, (0..5).map(|run| figures(*construct, run)).collect())
    };
    measurement(constructs.iter().enumerate().map(row_of).collect())
}

fn moves(found: &Comparison) -> Vec<(Work, String, String)> {
    let entries = found.entries.iter();
    let all = entries.flat_map(|entry| entry.moves.iter().map(move |moved| (moved, entry)));
    all.map(|(moved, entry)| (moved.work, moved.from[0].name(), entry.place.name()))
        .collect()
}

#[test]
fn a_hoisted_copy_has_moved_and_one_that_goes_into_a_loop_fails() {
    const MIB: u64 = 1 << 20;
    let [in_loop, hoisted] =
        [[(1, MIB), (101, MIB)], [(2, MIB), (1, MIB)]].map(|side| copying(&side));
    let found = compare(&in_loop, &hoisted, SETTINGS);
    assert_eq!(
        moves(&found),
        [(Work::Copies, "f1:1".into(), "f0:0".into())]
    );
    assert!(!found.is_regression());

    let sliced = copying(&[(1, MIB), (128, MIB / 64)]);
    for new in [&in_loop, &sliced] {
        let found = compare(&hoisted, new, SETTINGS);
        assert!(found.is_regression() && moves(&found).is_empty());
    }

    let mut costlier = copying(&[(2, MIB), (2, MIB)]);
    for run in &mut costlier.rows[0].runs {
        run[Clock::Copy].ns *= 3;
    }
    let found = compare(&copying(&[(1, MIB), (3, MIB)]), &costlier, SETTINGS);
    assert!(found.is_regression() && moves(&found).is_empty());
}

#[test]
fn the_outcome_follows_the_totals_and_noise_is_no_pass() {
    let outcome = |ns: u64, spread: u64| {
        let side = |ns: u64| {
            measurement(vec![row(
                0,
                (0..6)
                    .map(|run| launches(vec![(ns + run * spread, 100)]))
                    .collect(),
            )])
        };
        compare(&side(100_000), &side(ns), SETTINGS).outcome()
    };
    assert_eq!(
        [
            outcome(120_000, 10),
            outcome(80_000, 10),
            outcome(100_000, 10),
            outcome(100_000, 30_000)
        ],
        [
            Outcome::Slower,
            Outcome::Faster,
            Outcome::Same,
            Outcome::Unjudged
        ]
    );
}

#[test]
fn a_change_below_the_least_fails_nothing() {
    let fails = |least_change_ns| {
        let settings = Settings {
            least_change_ns,
            ..SETTINGS
        };
        let found = compare(&steady(5, &[100_000]), &steady(5, &[150_000]), settings);
        assert_eq!(found.entries[0].is_small_slowdown(), !found.is_regression());
        found.is_regression()
    };
    assert_eq!([fails(4_000_000), fails(6_000_000)], [true, false]);
}

#[test]
fn energy_fails_only_if_asked_and_a_side_without_it_is_not_zero() {
    let using = |joules: Option<f64>| {
        let state = |run| GpuState {
            energy_joules: joules.map(|joules| joules + f64::from(run)),
            ..GpuState::default()
        };
        Measurement {
            gpu_states: (0..5).map(state).collect(),
            ..steady(5, &[100_000])
        }
    };
    let judged = |base, gates_energy| {
        let found = compare(
            &using(base),
            &using(Some(1200.0)),
            Settings {
                gates_energy,
                ..SETTINGS
            },
        );
        (
            found.is_regression(),
            found.energy.map(|change| change.medians),
        )
    };
    assert_eq!(judged(Some(1000.0), false), (false, Some([1002.0, 1202.0])));
    assert_eq!(judged(Some(1000.0), true), (true, Some([1002.0, 1202.0])));
    assert_eq!(judged(None, true), (false, None));
}

/// Adds runs to both sides as `bench --budget` does, up to 40. Returns the first comparison, as it is without a budget,
/// and the last.
fn with_added_runs(random: &mut SmallRng, factor: impl Fn(usize) -> f64) -> [Comparison; 2] {
    let mut base = Measurement::default();
    let mut new = Measurement::default();
    let mut look = Look::first(5);
    let mut first = None;
    loop {
        let added = look.runs - new.runs();
        base.append(simulate(random, added, |_, _| 1.0));
        new.append(simulate(random, added, |construct, _| factor(construct)));
        let fixed = first
            .take()
            .unwrap_or_else(|| compare(&base, &new, SETTINGS));
        let found = compare(&base, &new, look.applied_to(SETTINGS));
        match look
            .next()
            .filter(|next| next.runs <= 40 && found.open_changes().next().is_some())
        {
            Some(next) => look = next,
            None => return [fixed, found],
        }
        first = Some(fixed);
    }
}

/// `SEED` chooses other runs than those that the method was written with.
#[test]
fn added_runs_catch_more_and_cry_wolf_no_more_often() {
    let number =
        |name, usual| std::env::var(name).map_or(usual, |text: String| text.parse().unwrap());
    let trials = number("TRIALS", 30);
    let mut random = SmallRng::seed_from_u64(number("SEED", 6));
    let mut alarms = [0; 2];
    let mut caught = [0; 2];
    for trial in 0..trials {
        let victim = trial as usize % 16;
        let unchanged = with_added_runs(&mut random, |_| 1.0);
        let slower = with_added_runs(
            &mut random,
            |construct| if construct == victim { 1.035 } else { 1.0 },
        );
        for method in 0..2 {
            alarms[method] += u64::from(unchanged[method].is_regression());
            caught[method] += u64::from(slower[method].is_regression());
        }
    }
    println!(
        "Of {trials} trials, with 5 runs and with added ones: false alarms {alarms:?}, catches {caught:?}"
    );
    assert!(alarms[1] <= trials / 200 && caught[1] >= trials * 9 / 10 && caught[1] > caught[0]);
}
