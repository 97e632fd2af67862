//! Finds the part of the inputs that the user chose.

use super::{
    inputs::Input,
    replay::{Cuts, View},
};
use crate::{
    analysis::survey::{PartChoice, Start, Survey},
    model::{Cutter, Process},
};
use anyhow::{Result, bail};
use std::sync::Arc;

/// Narrows a view down to a part. This reads every event, unless the whole run is wanted.
pub fn choose(view: &mut View, inputs: &[Input], choice: &PartChoice, start: Start) -> Result<()> {
    let description = choice.description();
    if description.is_none() && choice.step_range.is_none() {
        return Ok(());
    }
    let is_wanted = |process: &Process| view.excerpt.has(process);
    let mut survey = Survey::new(choice, &is_wanted);
    let mut trace_counts = Vec::new();
    for input in inputs {
        let before = survey.trace_count();
        if input.lacks_events() {
            refuse_unless_left_out(input, view)?;
        } else {
            let step_range = choice.step_range.as_deref();
            input
                .open()?
                .replay(&mut Cutter::new(&mut survey, None, step_range))?;
        }
        trace_counts.push(survey.trace_count() - before);
    }
    let mut windows = survey.windows(start)?.into_iter();
    let of_input = |(input, count): (&Input, usize)| {
        (input.0[0].clone(), windows.by_ref().take(count).collect())
    };
    let windows = inputs.iter().zip(trace_counts).map(of_input).collect();
    view.cuts = description.map(|description| {
        Arc::new(Cuts {
            description,
            windows,
        })
    });
    view.step_range.clone_from(&choice.step_range);
    Ok(())
}

fn refuse_unless_left_out(input: &Input, view: &View) -> Result<()> {
    let path = input.0[0].display();
    if !input.is_summary() {
        bail!("{path} has PC samples, which have no parts. Leave it out");
    }
    let processes = input.stored_summary()?.unwrap_or_default().processes;
    if processes.iter().any(|process| view.excerpt.has(process)) {
        bail!(
            "{path} is a stored summary, which has no parts, since it has no events. Record without --summary-only, or choose the ranks that kept their events with --ranks"
        );
    }
    Ok(())
}
