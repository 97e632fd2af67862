//! Brings two measurements to the same level of detail.

use crate::{
    analysis::measurement::{Clock, Count, Figures, Measurement, Row},
    model::Place,
};
use std::collections::BTreeSet;

fn is_routine(row: &Row) -> bool {
    row.place
        .site()
        .is_some_and(|site| site.construct.is_routine())
}

/// Where the other side has no routines, as in a result of an older release, their copies count as outside any construct.
pub fn without_routines(side: &Measurement, other: &Measurement) -> Option<Measurement> {
    if !side.rows.iter().any(is_routine) || other.rows.iter().any(is_routine) {
        return None;
    }
    let (folded, mut rows): (Vec<_>, Vec<_>) = side
        .rows
        .iter()
        .cloned()
        .partition(|row| is_routine(row) || row.place == Place::Outside);
    let mut runs = vec![Figures::default(); side.runs()];
    for (sum, mut run) in folded
        .into_iter()
        .flat_map(|row| row.runs.into_iter().enumerate())
    {
        run[Count::Calls] = 0;
        run[Clock::Host] = Default::default();
        runs[sum].add(&run);
    }
    rows.push(Row {
        place: Place::Outside,
        resources: Default::default(),
        metrics: Default::default(),
        runs,
    });
    Some(Measurement {
        rows,
        ..side.clone()
    })
}

/// The measurement with a row for each caller, in place of each line that serves several. `None` if no line does.
pub fn by_caller(side: &Measurement) -> Option<Measurement> {
    let shared: BTreeSet<_> = side
        .caller_rows
        .iter()
        .filter_map(|row| row.place.site()?.through.as_ref())
        .collect();
    let others = side
        .rows
        .iter()
        .filter(|row| !shared.contains(&row.place.name()));
    (!shared.is_empty()).then(|| Measurement {
        rows: others.chain(&side.caller_rows).cloned().collect(),
        ..side.clone()
    })
}
