//! What events and agents are called in files, under rocprofv3's naming options.

use super::*;
use crate::symbols::kernel_name;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum KernelStyle {
    #[default]
    Demangled,
    Mangled,
    Truncated,
}

named_enum! {
    AgentIndex {
        Absolute = "absolute",
        Relative = "relative",
        TypeRelative = "type-relative",
    }
}

/// Holds names for one trace. Call [`Naming::reset`] at its end.
#[derive(Clone)]
pub struct Naming {
    kernel_style: KernelStyle,
    agent_index: AgentIndex,
    kernels: FxHashMap<KernelId, String>,
}

impl Default for Naming {
    fn default() -> Self {
        Self::new(KernelStyle::default(), AgentIndex::Relative)
    }
}

impl Naming {
    pub fn new(kernel_style: KernelStyle, agent_index: AgentIndex) -> Self {
        Self {
            kernel_style,
            agent_index,
            kernels: FxHashMap::default(),
        }
    }

    pub fn reset(&mut self) {
        self.kernels.clear();
    }

    pub fn kernel(&mut self, catalogue: &Catalogue, id: KernelId) -> &str {
        let symbol = &catalogue[id].symbol;
        self.kernels
            .entry(id)
            .or_insert_with(|| match self.kernel_style {
                KernelStyle::Demangled => kernel_name::display_name(symbol),
                KernelStyle::Mangled => symbol.clone(),
                KernelStyle::Truncated => kernel_name::truncated(symbol),
            })
    }

    pub fn agent(&self, agent: &Agent) -> String {
        match (self.agent_index, agent.type_index) {
            (AgentIndex::Absolute, _) => format!("Agent {}", agent.node),
            (AgentIndex::TypeRelative, Some(index)) => format!("{} {index}", agent.kind()),
            _ => format!("Agent {}", agent.logical_index),
        }
    }

    /// A kernel's name, a marker's message, a function, or the operation.
    pub fn event<'a>(&'a mut self, catalogue: &'a Catalogue, event: &'a Event) -> &'a str {
        match &event.detail {
            Detail::Launch(Launch {
                region: Some(region),
                ..
            }) => region,
            Detail::Launch(launch) => self.kernel(catalogue, launch.kernel),
            Detail::Transfer(transfer) => transfer.direction(catalogue).name(),
            Detail::Memory(memory) => memory.operation_name(),
            Detail::Instant(label) if label.category == SAMPLE_CATEGORY => event
                .site(catalogue)
                .and_then(|site| site.function.as_deref())
                .unwrap_or(&label.name),
            _ => event
                .label()
                .and_then(|label| label.message.as_deref())
                .unwrap_or(event.category_and_name().1),
        }
    }
}

/// Passes a trace on, with each kernel named after the innermost marker range that its thread was in.
pub struct Renamer<'a> {
    sink: &'a mut dyn Sink,
    ranges: &'a mut OpenRanges,
}

/// By thread, the end and the message of each range that may still be open.
pub type OpenRanges = FxHashMap<u32, Vec<(u64, String)>>;

impl<'a> Renamer<'a> {
    pub fn new(sink: &'a mut dyn Sink, ranges: &'a mut OpenRanges) -> Self {
        Self { sink, ranges }
    }

    fn open_ranges(&mut self, event: &Event) -> &mut Vec<(u64, String)> {
        let ranges = self.ranges.entry(event.thread).or_default();
        while ranges.pop_if(|(end, _)| *end < event.time).is_some() {}
        ranges
    }
}

impl Sink for Renamer<'_> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        match &event.detail {
            Detail::Range(Range {
                end,
                kind:
                    RangeKind::Labelled(Label {
                        name,
                        message: Some(message),
                        ..
                    }),
                ..
            }) if name != PROCESS_RANGE => {
                self.open_ranges(event).push((*end, message.clone()));
            }
            Detail::Launch(launch) => {
                if let Some((_, message)) = self.open_ranges(event).last() {
                    let detail = Detail::Launch(Launch {
                        region: Some(message.clone()),
                        ..launch.clone()
                    });
                    return self.sink.event(catalogue, &Event { detail, ..*event });
                }
            }
            _ => {}
        }
        self.sink.event(catalogue, event)
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.ranges.clear();
        self.sink.end(catalogue)
    }

    fn progress(&mut self, share: f64) {
        self.sink.progress(share);
    }
}
