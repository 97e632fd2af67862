//! A process's place in a parallel job, from what its launcher put in the environment.

use std::env;

/// The variables for rank and size. MPI launchers come first, since `mpirun` in a Slurm job passes on the Slurm
/// variables of its daemon.
const LAUNCHERS: [(&str, &str); 6] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PALS_RANKID", "PALS_WORLD_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rank {
    pub index: u32,
    pub size: Option<u32>,
}

pub fn rank() -> Option<Rank> {
    rank_from(|name| env::var(name).ok()?.parse().ok())
}

/// `number` gives the value of a variable.
pub fn rank_from(number: impl Fn(&str) -> Option<u32>) -> Option<Rank> {
    let mut launchers = LAUNCHERS.into_iter();
    let (rank_variable, size_variable) = launchers.find(|(name, _)| number(name).is_some())?;
    let rank = Rank {
        index: number(rank_variable)?,
        size: number(size_variable),
    };
    // A batch script has SLURM_PROCID too, but belongs to no step.
    (rank_variable != "SLURM_PROCID" || rank.size.is_some()).then_some(rank)
}

#[cfg(test)]
mod tests {
    use super::{Rank, rank_from};

    fn rank_in(variables: &[(&str, u32)]) -> Option<Rank> {
        rank_from(|name| {
            variables
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| *value)
        })
    }

    #[test]
    fn mpi_outranks_the_slurm_step_that_started_its_daemon() {
        let slurm = [("SLURM_PROCID", 1), ("SLURM_STEP_NUM_TASKS", 2)];
        assert_eq!(
            rank_in(&slurm),
            Some(Rank {
                index: 1,
                size: Some(2)
            })
        );
        let both = [
            slurm[0],
            slurm[1],
            ("OMPI_COMM_WORLD_RANK", 5),
            ("OMPI_COMM_WORLD_SIZE", 8),
        ];
        assert_eq!(
            rank_in(&both),
            Some(Rank {
                index: 5,
                size: Some(8)
            })
        );
    }

    #[test]
    fn a_batch_script_is_no_rank() {
        assert_eq!(rank_in(&[("SLURM_PROCID", 0), ("SLURM_NTASKS", 8)]), None);
    }
}
