//! Reads a journal on a second thread, a few batches ahead of its sink.

use crate::model::{Catalogue, Event, Kernel, MemoryMode, Sink};
use anyhow::{Result, anyhow};
use std::{sync::mpsc, thread};

const BATCHES_AHEAD: usize = 2;

/// A batch, with all that reading it has changed in the catalogue and that a sink may look at before the end.
#[derive(Default)]
pub struct Delivery {
    pub events: Vec<Event>,
    pub new_kernels: Vec<Kernel>,
    pub memory_mode: Option<MemoryMode>,
    pub progress: f64,
}

/// Takes a delivery of events, and leaves a spent delivery in its place for reuse.
pub type Deliver<'a> = &'a mut dyn FnMut(&mut Delivery) -> Result<()>;

/// A process lasts at least as long as its events.
pub fn extend_process(catalogue: &mut Catalogue, events: &[Event]) {
    let ends = events.iter().map(Event::end);
    catalogue.process.end = ends.fold(catalogue.process.end, u64::max);
}

/// Runs `read` on a thread of its own, ahead of the sink. `read` starts from `catalogue`, and returns the finished one.
pub fn run(
    mut catalogue: Catalogue,
    read: impl Fn(Deliver) -> Result<Catalogue> + Sync,
    sink: &mut dyn Sink,
) -> Result<Catalogue> {
    let mut receive = |delivery: &mut Delivery| {
        catalogue.kernels.append(&mut delivery.new_kernels);
        catalogue.process.setup.memory_mode = delivery.memory_mode;
        extend_process(&mut catalogue, &delivery.events);
        sink.events(&catalogue, &delivery.events)?;
        sink.progress(delivery.progress);
        Ok(())
    };
    let mut finished = thread::scope(|scope| {
        let (send, full) = mpsc::sync_channel(BATCHES_AHEAD);
        let (give_back, empty) = mpsc::channel();
        let read = &read;
        let reader = thread::Builder::new().spawn_scoped(scope, move || {
            read(&mut |delivery| {
                let next = empty.try_recv().unwrap_or_default();
                send.send(std::mem::replace(delivery, next))
                    .map_err(|_| anyhow!("the sink has failed"))
            })
        });
        // A node may be at its limit of threads.
        let Ok(reader) = reader else {
            return read(&mut receive);
        };
        let fed = full.into_iter().try_for_each(|mut delivery| {
            receive(&mut delivery).map(|()| _ = give_back.send(delivery))
        });
        fed.and(
            reader
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    })?;
    finished.process.end = catalogue.process.end;
    Ok(finished)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Detail, InstantKind, Label, Origin};

    /// Keeps the symbol of each event's kernel, and fails once it has so many.
    struct Symbols(Vec<String>, usize);

    impl Sink for Symbols {
        fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
            anyhow::ensure!(self.0.len() < self.1, "the disk is full");
            self.0
                .push(catalogue.kernels[event.id as usize].symbol.clone());
            Ok(())
        }

        fn end(&mut self, _: &Catalogue) -> Result<()> {
            Ok(())
        }
    }

    fn read(deliver: Deliver) -> Result<Catalogue> {
        let mut delivery = Delivery::default();
        for id in 0..50 {
            let detail = Detail::Instant(InstantKind::Labelled(Label::default()));
            delivery.events = vec![Event {
                time: id,
                thread: 1,
                id,
                parent: None,
                origin: Origin::Outside,
                detail,
            }];
            delivery.new_kernels = vec![Kernel {
                symbol: id.to_string(),
                ..Kernel::default()
            }];
            deliver(&mut delivery)?;
        }
        Ok(Catalogue::default())
    }

    #[test]
    fn a_sink_gets_each_kernel_with_its_first_event_and_its_error_stops_the_reader() {
        let mut sink = Symbols(Vec::new(), 50);
        assert_eq!(
            run(Catalogue::default(), read, &mut sink)
                .unwrap()
                .process
                .end,
            49
        );
        assert!(sink.0.into_iter().eq((0..50).map(|id| id.to_string())));
        let failed = run(Catalogue::default(), read, &mut Symbols(Vec::new(), 3));
        assert_eq!(failed.unwrap_err().to_string(), "the disk is full");
    }
}
