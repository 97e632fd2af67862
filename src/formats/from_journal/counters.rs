//! Works out the counters that the user named from a launch's raw values, and the size of its construct's arrays.

use crate::{
    journal::record::{Closer, CountedItem, CounterValue},
    model::{Agent, Blocks, Catalogue, Counted, Counter, CounterId, DataOp, DataOperation, Role},
    sys::counting::{
        Counting, Formula, HardwareCounter, NamedCounter, Operator, Reduction, Selection, WAVES,
    },
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The plan of a process that counted.
#[derive(Clone, Default)]
pub struct CountingPlan {
    /// By architecture: what was counted, and the catalogue's id for each of its outputs.
    selections: BTreeMap<String, (Selection, Vec<CounterId>)>,
}

fn describe(output: &NamedCounter) -> Counter {
    let block = match (&output.formula, &output.expression) {
        (Formula::Counter(counter, _), None) => Some(counter.block.clone()),
        _ => None,
    };
    Counter {
        name: output.name.clone(),
        description: Some(output.description.clone()),
        block,
        expression: output.expression.clone(),
    }
}

/// The values of one set, for one launch.
struct RawValues<'a> {
    set: &'a [HardwareCounter],
    values: Vec<&'a CounterValue>,
    gpu: &'a Agent,
}

impl RawValues<'_> {
    fn of(&self, is_wanted: impl Fn(&HardwareCounter) -> bool) -> Option<&CounterValue> {
        let index = self.set.iter().position(is_wanted)?;
        self.values
            .iter()
            .copied()
            .find(|value| value.counter as usize == index && value.units > 0)
    }

    /// `None` if the set lacks a counter of the formula, or it divides by zero.
    fn evaluate(&self, formula: &Formula) -> Option<f64> {
        let number = match formula {
            Formula::Number(number) => *number,
            Formula::Property(name) => *self.gpu.properties.get(name)? as f64,
            Formula::Counter(counter, reduction) => {
                let value = self.of(|other| other == counter)?;
                match reduction {
                    Reduction::Sum => value.sum as f64,
                    Reduction::Least => value.least as f64,
                    Reduction::Greatest => value.greatest as f64,
                    Reduction::Mean => value.sum as f64 / f64::from(value.units),
                }
            }
            Formula::Operation(operator, operands) => {
                let left = self.evaluate(&operands[0])?;
                let right = self.evaluate(&operands[1])?;
                match operator {
                    Operator::Add => left + right,
                    Operator::Subtract => left - right,
                    Operator::Multiply => left * right,
                    Operator::Divide => left / right,
                }
            }
        };
        number.is_finite().then_some(number)
    }
}

impl CountingPlan {
    /// Adds the plan's counters to the catalogue.
    pub fn define(counting: Counting, catalogue: &mut Catalogue) -> Self {
        catalogue.process.setup.counts_in_turns = counting.takes_turns;
        catalogue.process.setup.counting_pass = counting.pass;
        let mut selections = BTreeMap::new();
        for (arch, selection) in counting.selections {
            let ids = selection
                .outputs
                .iter()
                .map(|output| catalogue.counter_like(describe(output)))
                .collect();
            selections.insert(arch, (selection, ids));
        }
        Self { selections }
    }

    /// `None` unless the records have the end of the launch's counters.
    fn values(&self, gpu: &Agent, records: &[Closer]) -> Option<Counted> {
        let (selection, ids) = self.selections.get(&gpu.name)?;
        let mut values = Vec::new();
        let mut set = None;
        for record in records {
            match record {
                Closer::CounterValue(value) => values.push(value),
                Closer::CountersEnd(ending) => set = selection.sets.get(ending.set as usize),
                _ => {}
            }
        }
        let raw = RawValues {
            set: set.filter(|_| !values.is_empty())?,
            values,
            gpu,
        };
        let outputs = ids.iter().zip(&selection.outputs);
        Some(Counted {
            values: outputs
                .filter_map(|(id, output)| Some((*id, raw.evaluate(&output.formula)?)))
                .collect(),
            waves: raw
                .of(|counter| counter.name == WAVES)
                .map(|waves| waves.sum),
            array_bytes: None,
        })
    }
}

/// The host memory that OpenMP has mapped to each device.
#[derive(Default)]
pub struct MappedArrays {
    /// By device and host address: where the array starts, and its size.
    arrays: FxHashMap<u32, Blocks<(u64, u64)>>,
    /// By device address: each buffer's host address, which is zero for one of `omp_target_alloc`, and its size.
    buffers: FxHashMap<(u32, u64), (u64, u64)>,
    /// The size of the buffers that have no host address. A kernel gets those as plain values.
    unmapped_bytes: u64,
    /// Whether a mapped structure points to other buffers, which a kernel can then reach without naming them.
    has_attachments: bool,
}

impl MappedArrays {
    pub fn follow(&mut self, operation: &DataOp, end: u64) {
        let device = operation.device();
        self.has_attachments |= operation.purpose.role == Some(Role::Attachment);
        match operation.operation {
            DataOperation::Alloc => {
                let host_array = (operation.source, operation.bytes);
                self.buffers
                    .insert((device, operation.destination), host_array);
                if operation.source == 0 {
                    self.unmapped_bytes = self.unmapped_bytes.saturating_add(operation.bytes);
                } else {
                    self.arrays.entry(device).or_default().add(
                        operation.source,
                        operation.bytes,
                        end,
                        host_array,
                    );
                }
            }
            DataOperation::Delete => {
                let mut addresses = operation.addresses().into_iter();
                match addresses.find_map(|address| self.buffers.remove(&(device, address))) {
                    Some((0, bytes)) => {
                        self.unmapped_bytes = self.unmapped_bytes.saturating_sub(bytes)
                    }
                    Some((host_address, _)) => {
                        _ = self
                            .arrays
                            .entry(device)
                            .or_default()
                            .free(&[host_address], u64::MAX)
                    }
                    None => {}
                }
            }
            _ => {}
        }
    }

    /// The most that a construct's items can hold. `None` if one of them leads to memory whose size is not known.
    fn bytes_of(&self, device: u32, items: &[&CountedItem], is_fortran: bool) -> Option<u64> {
        // Fortran's arrays all have a pointer in their descriptor, and are items themselves.
        if items.is_empty() || (self.has_attachments && !is_fortran) {
            return None;
        }
        let mut sizes = BTreeMap::<u64, u64>::new();
        for item in items.iter().filter(|item| item.address != 0) {
            let mapped = self
                .arrays
                .get(&device)
                .and_then(|arrays| arrays.holder(item.address))
                .copied();
            let (start, bytes) =
                mapped.or((item.bytes > 0).then_some((item.address, item.bytes)))?;
            let size = sizes.entry(start).or_default();
            *size = bytes.max(*size);
        }
        Some(
            sizes
                .into_values()
                .fold(self.unmapped_bytes, u64::saturating_add),
        )
    }
}

/// What the records that close a counted launch say of it.
pub fn counted(
    plan: &CountingPlan,
    arrays: &MappedArrays,
    gpu: &Agent,
    is_fortran: bool,
    records: &[Closer],
) -> Counted {
    let mut items = Vec::new();
    for record in records {
        if let Closer::CountedItem(item) = record {
            items.push(item);
        }
    }
    Counted {
        array_bytes: arrays.bytes_of(gpu.gpu_number(), &items, is_fortran),
        ..plan.values(gpu, records).unwrap_or_default()
    }
}
