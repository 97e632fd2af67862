//! All that a session is started from.

use crate::{
    journal::writer::StorageMode,
    sys::control::{self, Plan},
};
use std::{env, path::PathBuf};

#[derive(Clone, Default)]
pub struct Config {
    pub journal_folder: PathBuf,
    /// Without one, the file system decides.
    pub journal_mode: Option<StorageMode>,
    /// Whether ROCr is asked for each copy's times, which are otherwise read off its signal.
    pub asks_for_copy_times: bool,
    pub plan: Plan,
}

impl Config {
    /// `None` in a process that hsaprof does not profile.
    pub fn from_environment() -> Option<Self> {
        let journal_mode = match env::var(control::JOURNAL_MODE).as_deref() {
            Ok("mapped") => Some(StorageMode::Mapped),
            Ok("buffered") => Some(StorageMode::Buffered),
            _ => None,
        };
        Some(Self {
            journal_folder: env::var_os(control::JOURNAL_FOLDER)?.into(),
            journal_mode,
            asks_for_copy_times: env::var_os(control::COPY_TIMES)
                .is_some_and(|source| source == "runtime"),
            plan: plan_from_environment()?,
        })
    }
}

/// For what must be decided without starting a session.
pub fn plan_from_environment() -> Option<Plan> {
    Plan::decode(&env::var(control::PLAN).ok()?)
}
