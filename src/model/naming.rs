//! What events and agents are called in files, under rocprofv3's naming options.

use super::{Agent, Catalogue, Detail, Event, InstantKind, KernelId, Launch, Named, named_enum};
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

    /// An event is called after its kernel, its marker's message, its function or its operation.
    pub fn event<'a>(&'a mut self, catalogue: &'a Catalogue, event: &'a Event) -> &'a str {
        match &event.detail {
            Detail::Launch(Launch {
                region: Some(region),
                ..
            }) => region,
            Detail::Launch(launch) => self.kernel(catalogue, launch.kernel),
            Detail::Transfer(transfer) => transfer.direction(catalogue).name(),
            Detail::Memory(memory) => memory.operation_name(),
            Detail::Instant(InstantKind::Sample(sample)) => event
                .site(catalogue)
                .and_then(|site| site.function.as_deref())
                .unwrap_or(sample.state.name()),
            _ => event
                .label()
                .and_then(|label| label.message.as_deref())
                .unwrap_or(event.category_and_name().1),
        }
    }
}
