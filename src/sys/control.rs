//! The environment variables through which the executable instructs the agent.

/// The folder for journals. Without it the agent does nothing.
pub const JOURNAL_FOLDER: &str = "HSAPROF_AGENT_JOURNALS";
/// Set when the agent is preloaded and the user named OMPT tools of their own, which must be asked first.
pub const OMPT_LAST: &str = "HSAPROF_AGENT_OMPT_LAST";

/// For users: `mapped` or `buffered`, in place of the choice by file system.
pub const JOURNAL_MODE: &str = "HSAPROF_JOURNAL_MODE";
/// For users: `runtime` asks ROCr for each copy's times, in place of reading them off the signal.
pub const COPY_TIMES: &str = "HSAPROF_COPY_TIMES";
