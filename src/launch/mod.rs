//! Starts a command with the agent in it, or brings the agent to a running one, and names the files of its results.

pub mod agent_file;
pub mod attach;
pub mod child;
pub mod descendants;
pub mod environment;
mod inherited;
pub mod journals;
pub mod kokkos;
pub mod late;
pub mod nodes;
pub mod output_name;
pub mod probe;
mod relay;
pub mod slurm_step;
pub mod witness;
