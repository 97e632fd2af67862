//! A wave that another tool found at an instruction.

/// What a stochastic sample knows beyond its place.
#[derive(Clone, Copy)]
pub enum Progress<'a> {
    Issued,
    /// The wave issued nothing, for this reason.
    Stalled(&'a str),
}

pub struct WaveSample<'a> {
    /// The kernel's symbol or name, where the run's trace tells it.
    pub kernel: Option<&'a str>,
    /// This is empty where the tool could not decode it.
    pub instruction: &'a str,
    /// The file and the line.
    pub source: Option<(&'a str, u32)>,
    pub active_lanes: Option<u32>,
    pub progress: Option<Progress<'a>>,
}
