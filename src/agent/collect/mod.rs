//! One collector for each thing that the agent watches. Each exports its own entry points or adds itself to
//! `COLLECTORS`, so nothing imports these modules.

mod hip;
mod hsa;
mod kokkos;
mod mpi;
mod openacc;
mod openmp;
mod roctx;
mod sampler;
