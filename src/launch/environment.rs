//! The variables that bring the agent into a command. The user's own values are kept.

use super::{agent_file, nodes::Outpost};
use crate::sys::control::{self, Plan, Switches};
use anyhow::{Result, ensure};
use std::{
    env,
    ffi::{OsStr, OsString},
    path::Path,
    process::Command,
};

pub struct AgentSetup<'a> {
    /// The absolute path of the folder for journals.
    pub journals: &'a Path,
    pub plan: &'a Plan,
    /// The user's, which go before the agent.
    pub preloads: &'a [OsString],
    /// Further variables that name the agent.
    pub tool_variables: &'a [&'a str],
    /// Where other nodes find the agent, for a command that may start processes there.
    pub outpost: Option<&'a Outpost>,
}

enum Put {
    First,
    Last,
}

/// The value that a command would get for a variable. `None` if that is empty.
fn list_of(command: &Command, name: &str) -> Option<OsString> {
    let set = command.get_envs().find(|(set, _)| *set == name);
    let own = set.and_then(|(_, list)| list.map(OsStr::to_owned));
    own.or(env::var_os(name)).filter(|list| !list.is_empty())
}

fn add_to_list(command: &mut Command, name: &str, separator: &str, put: Put, entry: &OsStr) {
    let list = match (list_of(command, name), put) {
        // One hsaprof may run another, and the agent must be loaded once.
        (Some(list), _) if list.to_string_lossy().contains(&*entry.to_string_lossy()) => list,
        (Some(list), Put::First) => [entry, &list].join(OsStr::new(separator)),
        (Some(list), Put::Last) => [&list, entry].join(OsStr::new(separator)),
        (None, _) => entry.into(),
    };
    command.env(name, list);
}

fn check_choice(name: &str, choices: &[&str]) -> Result<()> {
    let Some(value) = env::var_os(name) else {
        return Ok(());
    };
    ensure!(
        choices.iter().any(|choice| value == *choice),
        "{name} is {value:?}, but must be {}",
        choices.join(" or ")
    );
    Ok(())
}

pub fn prepare(command: &mut Command, settings: &AgentSetup) -> Result<()> {
    check_choice(control::JOURNAL_MODE, &["mapped", "buffered"])?;
    check_choice(control::COPY_TIMES, &["signal", "runtime"])?;
    let agent = settings
        .outpost
        .map_or_else(agent_file::unpack, |outpost| Ok(outpost.agent.clone()))?
        .into_os_string();
    let has_listed_ompt_tools = list_of(command, "OMP_TOOL_LIBRARIES").is_some();
    let plan = Plan {
        is_last_ompt_tool: has_listed_ompt_tools && settings.plan.has(Switches::PRELOADED),
        ..settings.plan.clone()
    };
    command.env(control::JOURNAL_FOLDER, settings.journals);
    command.env(control::PLAN, plan.encode());
    add_to_list(command, "HSA_TOOLS_LIB", " ", Put::Last, &agent);
    // Without this variable, ROCr skips its tools when anything in the process uses rocprofiler-sdk.
    command.env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
    add_to_list(command, "OMP_TOOL_LIBRARIES", ":", Put::Last, &agent);
    add_to_list(command, "ACC_PROFLIB", ";", Put::Last, &agent);
    command.envs(settings.tool_variables.iter().map(|name| (name, &agent)));
    if settings.plan.switches.contains(Switches::PRELOADED) {
        add_to_list(command, "LD_PRELOAD", ":", Put::First, &agent);
        // GCC's AddressSanitizer exits under any preload unless it is told this.
        add_to_list(
            command,
            "ASAN_OPTIONS",
            ":",
            Put::First,
            "verify_asan_link_order=0".as_ref(),
        );
    }
    // The agent's thread would make ThreadSanitizer end a child that forks and then starts a thread.
    add_to_list(
        command,
        "TSAN_OPTIONS",
        ":",
        Put::First,
        "die_after_fork=0".as_ref(),
    );
    for library in settings
        .preloads
        .iter()
        .rev()
        .filter(|library| !library.is_empty())
    {
        add_to_list(command, "LD_PRELOAD", ":", Put::First, library);
    }
    let Some(outpost) = settings.outpost else {
        return Ok(());
    };
    command.envs(
        [control::JOURNAL_MODE, control::COPY_TIMES]
            .iter()
            .filter_map(|name| Some((name, env::var_os(name)?))),
    );
    outpost.forward_variables(command)
}
