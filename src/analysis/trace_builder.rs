//! Writes small traces for the tests of the folds.

use crate::model::*;
use std::ops::Range as Span;

pub struct TraceBuilder {
    pub catalogue: Catalogue,
    pub events: Vec<Event>,
    current: LatestConstruct,
}

#[derive(Clone, Copy)]
struct LatestConstruct {
    id: u64,
    site: SiteId,
    gpu: u32,
}

impl Default for TraceBuilder {
    fn default() -> Self {
        let gpu = |index| Agent {
            is_gpu: true,
            visible_index: Some(index),
            ..Agent::default()
        };
        let site = |line| Site::of_kernel(&format!("__omp_offloading_1_2_f_l{line}")).unwrap();
        let setup = Setup {
            is_preloaded: Some(true),
            ..Setup::default()
        };
        let catalogue = Catalogue {
            process: Process {
                complete: true,
                setup,
                ..Process::default()
            },
            agents: vec![gpu(0), gpu(1), gpu(2), Agent::default()],
            kernels: vec![Kernel::default()],
            sites: (0..100).map(site).collect(),
            variables: (0..10).map(|index| format!("v{index}")).collect(),
            ..Catalogue::default()
        };
        Self {
            catalogue,
            events: Vec::new(),
            current: LatestConstruct {
                id: 0,
                site: SiteId(0),
                gpu: 0,
            },
        }
    }
}

impl TraceBuilder {
    fn add(&mut self, time: u64, parent: Option<u64>, detail: Detail) -> u64 {
        let id = self.events.len() as u64 + 1;
        self.events.push(Event {
            time,
            thread: 1,
            id,
            parent,
            origin: Origin::Site(self.current.site),
            detail,
        });
        id
    }

    /// A site's line is its number.
    pub fn construct(&mut self, site: usize, phase: Phase, gpu: u32, time: Span<u64>) {
        let call = Call {
            phase,
            host_ns: time.end - time.start,
            device: Some(gpu),
            is_announced: true,
            trip_count: None,
        };
        self.current = LatestConstruct {
            id: self.events.len() as u64 + 1,
            site: SiteId(site),
            gpu,
        };
        self.add(
            time.start,
            None,
            Detail::Range(HostRange {
                end: time.end,
                was_ended: true,
                kind: RangeKind::Construct(call),
            }),
        );
    }

    /// A variable is 4 GiB from the next, and 1 GiB further on a GPU than on the host.
    pub fn data(
        &mut self,
        operation: DataOperation,
        variable: usize,
        bytes: u64,
        time: Span<u64>,
        on_gpu: Option<Span<u64>>,
    ) {
        let address = (variable as u64 + 1) << 32;
        let LatestConstruct {
            id: construct, gpu, ..
        } = self.current;
        let purpose = Purpose {
            role: Some(Role::Variable),
            variable: Some(VariableId(variable)),
        };
        let device = gpu as i32;
        let is_from_gpu = matches!(operation, DataOperation::FromDevice | DataOperation::Delete);
        let [source, destination] = if is_from_gpu {
            [address + (1 << 30), address]
        } else {
            [address, address + (1 << 30)]
        };
        let operation = DataOp {
            operation,
            source,
            destination,
            source_device: device,
            destination_device: device,
            bytes,
            purpose,
            clause: None,
            contents: None,
        };
        let id = self.add(
            time.start,
            Some(construct),
            Detail::Range(HostRange {
                end: time.end,
                was_ended: true,
                kind: RangeKind::DataOp(operation),
            }),
        );
        if let Some(Span { start, end }) = on_gpu {
            let agents = if is_from_gpu {
                [gpu as usize, 3]
            } else {
                [3, gpu as usize]
            };
            let [source, destination] = agents.map(|agent| Buffer {
                agent: AgentId(agent),
                address,
            });
            let timing = Timing::Timed {
                start,
                end,
                shift_ns: 0,
            };
            self.add(
                time.start,
                Some(id),
                Detail::Transfer(Transfer {
                    kernel: None,
                    source: Some(source),
                    destination,
                    bytes,
                    stream: 0,
                    purpose,
                    timing,
                }),
            );
        }
    }

    pub fn labelled(&mut self, label: Label, time: Span<u64>) {
        let range = HostRange {
            end: time.end,
            was_ended: true,
            kind: RangeKind::Labelled(label),
        };
        self.add(time.start, None, Detail::Range(range));
    }

    pub fn kernel(&mut self, submitted: u64, Span { start, end }: Span<u64>) {
        let launch = Launch {
            kernel: KernelId(0),
            agent: AgentId(self.current.gpu as usize),
            queue: 0,
            stream: 0,
            dispatch: None,
            region: None,
            grid: [1 << 20, 1, 1],
            workgroup: [256, 1, 1],
            lds_bytes: 0,
            scratch_bytes: 0,
            counted: None,
            timing: Timing::Timed {
                start,
                end,
                shift_ns: 0,
            },
        };
        self.add(submitted, Some(self.current.id), Detail::Launch(launch));
    }

    pub fn finish(mut self) -> (Catalogue, Vec<Event>) {
        self.events.sort_by_key(|event| event.time);
        self.catalogue.process.end = self.events.iter().map(Event::end).max().unwrap_or(0);
        (self.catalogue, self.events)
    }
}

pub fn summarize(catalogue: &Catalogue, events: &[Event]) -> super::Summary {
    let mut summarizer = super::Summarizer::new(Naming::default(), true);
    for event in events.iter() {
        summarizer.event(catalogue, event).unwrap();
    }
    summarizer.end(catalogue).unwrap();
    summarizer.total
}
