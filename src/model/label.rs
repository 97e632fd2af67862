//! Host events that hsaprof shows but does not look into, and the domains into which rocprofv3 sorts all events.

use super::{Named, named_enum};
use std::{borrow::Cow, fmt};

pub type Text = Cow<'static, str>;

/// An API call, a marker or an OMPT callback, in rocprofv3's words.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Label {
    pub category: Text,
    pub name: Text,
    /// A marker's text.
    pub message: Option<String>,
    pub arguments: Vec<(Text, Argument)>,
}

impl Label {
    pub fn new(category: impl Into<Text>, name: impl Into<Text>) -> Self {
        Self {
            category: category.into(),
            name: name.into(),
            ..Self::default()
        }
    }

    fn argument(&self, name: &str) -> Option<&Argument> {
        self.arguments
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        if let Argument::Number(number) = self.argument(name)? {
            Some(*number as u64)
        } else {
            None
        }
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.argument(name).map(Argument::to_string)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Number(i64),
    Text(Text),
}

impl Argument {
    /// A text that is exactly a number's becomes that number.
    pub fn parse(text: &str) -> Self {
        text.parse()
            .ok()
            .filter(|number: &i64| number.to_string() == text)
            .map_or_else(|| Self::Text(text.to_owned().into()), Self::Number)
    }

    pub fn from_json(value: &serde_json::Value) -> Self {
        value
            .as_str()
            .map_or_else(|| Self::parse(&value.to_string()), Self::parse)
    }

    /// The name of the argument's type in C, as rocprofv3's files have it.
    pub fn type_name(&self) -> &'static str {
        if matches!(self, Self::Number(_)) {
            "int64_t"
        } else {
            "const char*"
        }
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(out),
            Self::Text(text) => text.fmt(out),
        }
    }
}

named_enum! {
    Domain {
        HsaApi = "HSA_API",
        HipApi = "HIP_API",
        Marker = "MARKER_API",
        Kernel = "KERNEL_DISPATCH",
        Copy = "MEMORY_COPY",
        Scratch = "SCRATCH_MEMORY",
        Rccl = "RCCL_API",
        Allocation = "MEMORY_ALLOCATION",
        Ompt = "OMPT",
        OtherApi = "OTHER_API",
        Mpi = "MPI_API",
        Paging = "PAGE_MIGRATION",
        Sample = "CPU_SAMPLE",
        Sensor = "GPU_SENSOR",
        /// Start-up, and constructs that OMPT did not announce. rocprofv3 has neither.
        Offload = "OFFLOAD",
    }
}

pub const MARK_CATEGORY: &str = "MARKER_CORE_API";
pub const MARKER_RANGE_CATEGORY: &str = "MARKER_CORE_RANGE_API";
pub const MARK: &str = "roctxMarkA";
pub const THREAD_RANGE: &str = "roctxThreadRangeA";
pub const PROCESS_RANGE: &str = "roctxProcessRangeA";

/// The category of what hsaprof alone records about constructs.
pub const CONSTRUCT_CATEGORY: &str = "CONSTRUCT";

impl Domain {
    pub fn of_category(category: &str) -> Self {
        let first_word_end = category.bytes().position(|byte| byte == b'_');
        match &category[..first_word_end.unwrap_or(category.len())] {
            "HSA" => Self::HsaApi,
            "HIP" => Self::HipApi,
            "MARKER" => Self::Marker,
            "RCCL" => Self::Rccl,
            "OMPT" => Self::Ompt,
            "MPI" => Self::Mpi,
            "PAGE" => Self::Paging,
            "CPU" => Self::Sample,
            "STARTUP" | CONSTRUCT_CATEGORY => Self::Offload,
            _ => Self::OtherApi,
        }
    }

    /// The domain's name in the names of CSV files.
    pub fn file_stem(self) -> String {
        if self == Self::Kernel {
            "kernel".into()
        } else {
            self.name().to_lowercase()
        }
    }
}
