//! The library inside the profiled program. It does nothing until an entry point is called, and always forwards.
//!
//! Each layer imports only from those before it. docs/architecture.md maps the threads and the locks.
//!
//! | Layer | Job |
//! | --- | --- |
//! | `address_map`, `loaded`, `status` | A map without locks, the loader's files, and whether the agent is on |
//! | `stack` | Unwinding, call paths, and an id for each site |
//! | `interpose` | The ways in: exported symbols, offset tables, `dlsym` and ROCr's tables |
//! | `core` | The session, each thread's ranges and constructs, and the process's life. It knows no collector. |
//! | `collect` | One collector for each thing that is watched. No collector knows another. |

mod address_map;
mod collect;
mod core;
mod interpose;
mod loaded;
mod stack;
mod status;
