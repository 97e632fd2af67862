//! The MPI functions that may block. Journals hold their places in this list, which only grows at its end.

const FUNCTIONS: &str = "Init Init_thread Finalize Send Ssend Rsend Bsend Recv Mrecv Sendrecv Sendrecv_replace Probe Mprobe \
    Wait Waitall Waitany Waitsome Barrier Bcast Reduce Allreduce Reduce_scatter Reduce_scatter_block Scan Exscan \
    Gather Gatherv Allgather Allgatherv Scatter Scatterv Alltoall Alltoallv Alltoallw Neighbor_allgather \
    Neighbor_allgatherv Neighbor_alltoall Neighbor_alltoallv Neighbor_alltoallw Win_fence Win_start Win_complete Win_wait \
    Win_lock Win_unlock Win_unlock_all Win_flush Win_flush_all Win_create Win_allocate Win_free Comm_split Comm_split_type \
    Comm_dup Comm_create Cart_create File_open File_close File_sync File_read File_read_all File_read_at File_read_at_all \
    File_write File_write_all File_write_at File_write_at_all";

/// What bindings add to a name: Fortran's compilers, its 2008 interfaces, and C's functions for large counts.
const ENDINGS: [&str; 5] = ["", "_f08", "_f08ts", "_f", "_c"];

/// The number of the function behind a symbol such as `MPI_Wait`, `PMPI_Wait` or `mpi_wait_f08_`.
pub fn function(symbol: &[u8]) -> Option<u32> {
    let without_p = match symbol {
        [b'P' | b'p', rest @ ..] => rest,
        _ => symbol,
    };
    let (prefix, name) = without_p.split_at_checked(4)?;
    if !prefix.eq_ignore_ascii_case(b"mpi_") {
        return None;
    }
    let name = str::from_utf8(name)
        .ok()?
        .trim_end_matches('_')
        .to_lowercase();
    let matches_name = |known: &str| {
        name.strip_prefix(&known.to_lowercase())
            .is_some_and(|ending| ENDINGS.contains(&ending))
    };
    FUNCTIONS
        .split_whitespace()
        .position(matches_name)
        .map(|index| index as u32)
}

pub fn name(function: u32) -> Option<String> {
    FUNCTIONS
        .split_whitespace()
        .nth(function as usize)
        .map(|name| format!("MPI_{name}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_bindings_spelling_is_one_function() {
        let name = |symbol: &str| super::function(symbol.as_bytes()).and_then(super::name);
        for symbol in [
            "MPI_Waitall",
            "PMPI_Waitall",
            "mpi_waitall_",
            "mpi_waitall__",
            "MPI_WAITALL",
            "mpi_waitall_f08_",
        ] {
            assert_eq!(name(symbol).as_deref(), Some("MPI_Waitall"));
        }
        assert_eq!(
            [name("mpi_send_f08ts_"), name("MPI_Send_c")].map(Option::unwrap),
            ["MPI_Send"; 2]
        );
        assert!(
            [
                "MPI_Wtime",
                "MPI_Isend",
                "MPI_Send_init",
                "MPI_Initialized",
                "mpi",
                "p",
                ""
            ]
            .iter()
            .all(|other| name(other).is_none())
        );
    }
}
