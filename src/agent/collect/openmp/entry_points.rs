//! Stands in front of the entry points of libomptarget and libgomp. To those of libomptarget, the compiler passes
//! source lines and variable names.

use super::{
    abi::{self, KernelArguments},
    gcc::{self, GompEntryPoint},
    item_lists, memory_mode, offload_call, routines,
};
use crate::{
    agent::{
        core::{
            collector,
            constructs::{self, ConstructCall, Poll},
            gate,
            map_items::{ItemArrays, PassedItem, PassedItems},
            process::{enter, enter_even_if_forked},
            startup,
            thread::Thread,
        },
        interpose::{
            forward::{InterceptedCall, stand_in},
            next_library::NextFunction,
        },
        stack::compiler_text::CompilerText,
        status,
    },
    journal::record::{
        construct::{self, ENTER_DATA, EXIT_DATA, NOWAIT, TARGET, TEAMS, UPDATE},
        range,
    },
};
use std::ffi::CStr;

/// What a launch returns when the region must run on the host.
const OFFLOAD_FAILED: u64 = u64::MAX;

/// Records a call, and forwards it to the runtime's function at this address.
pub type Handler = unsafe fn(&InterceptedCall, u64) -> u64;

/// The handler for the calls of an entry point that are redirected, since the agent came too late to stand in front of it.
pub fn handler(name: &[u8]) -> Option<Handler> {
    let mut entry_points = COMPILERS_ENTRY_POINTS.iter().chain(ROUTINES);
    let (name, handler) = entry_points.find(|(known, _)| known.as_bytes() == name)?;
    // What one more library requires does not tell the mode of the whole process.
    (!name.starts_with("__tgt_register")).then_some(*handler)
}

/// Defines each function, which passes its call to a method of [`EntryCall`], with any further arguments. `$list` gets
/// them all.
macro_rules! entry_points {
    ($list:ident: $($(#[$attribute:meta])* $name:ident => $method:ident($($argument:expr),*);)*) => {
        const $list: &[(&str, Handler)] = &[$(
            // SAFETY: each method is written for the arguments of its entry points.
            (stringify!($name), |call, next| unsafe { EntryCall { call, next }.$method($($argument),*) })
        ),*];
        $(
        stand_in!($(#[$attribute])* $name, |call| {
            const NAME: &CStr = match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            };
            static NEXT: NextFunction = NextFunction::new(NAME);
            let Some(next) = NEXT.get(call.return_address()) else {
                return fail_for_missing(stringify!($name));
            };
            let entry = EntryCall { call, next: next.as_ptr() as u64 };
            // SAFETY: each method is written for the arguments of its entry points.
            unsafe { entry.$method($($argument),*) }
        });
    )*};
}

/// Exports what only compilers and runtimes call, by its plain name.
macro_rules! compilers_entry_points {
    ($($name:ident => $method:ident($($argument:expr),*);)*) => {
        entry_points! { COMPILERS_ENTRY_POINTS: $(#[unsafe(no_mangle)] $name => $method($($argument),*);)* }
    };
}

/// Exports each of OpenMP's routines only under the symbol versions of libomptarget and libgomp, which exports.map
/// declares. A program that was linked to either finds the agent's. One that probes for the routine, by a weak reference
/// or with `dlsym`, names no version, and so finds the runtime's or none.
macro_rules! routines {
    ($($name:ident @ $gomp_version:literal => $method:ident($($argument:expr),*);)*) => {
        entry_points! { ROUTINES: $(#[cfg_attr(test, allow(dead_code))] $name => $method($($argument),*);)* }
        $(
            routines!(@export $name, "VERS1.0");
            routines!(@export $name, $gomp_version);
        )*
    };
    (@export $name:ident, $version:literal) => {
        #[cfg(not(test))]
        std::arch::global_asm!(
            concat!(".globl ", stringify!($name), ".", $version),
            concat!(".type ", stringify!($name), ".", $version, ", @function"),
            concat!(stringify!($name), ".", $version, ": jmp {}"),
            concat!(".symver ", stringify!($name), ".", $version, ", ", stringify!($name), "@", $version, ", remove"),
            sym $name,
        );
    };
}

compilers_entry_points! {
    __tgt_register_lib => register_library();
    __tgt_unregister_lib => unregister_library();
    __tgt_register_requires => register_requirements();
    __tgt_target_kernel => kernel(TARGET);
    __tgt_target_kernel_nowait => kernel(TARGET | NOWAIT);
    __tgt_target_nowait_query => poll();
    __tgt_target_data_begin_mapper => data(ENTER_DATA);
    __tgt_target_data_end_mapper => data(EXIT_DATA);
    __tgt_target_data_update_mapper => data(UPDATE);
    __tgt_target_data_begin_nowait_mapper => data(ENTER_DATA | NOWAIT);
    __tgt_target_data_end_nowait_mapper => data(EXIT_DATA | NOWAIT);
    __tgt_target_data_update_nowait_mapper => data(UPDATE | NOWAIT);
    __tgt_target_mapper => older_kernel(TARGET);
    __tgt_target_nowait_mapper => older_kernel(TARGET | NOWAIT);
    __tgt_target_teams_mapper => older_kernel(TARGET | TEAMS);
    __tgt_target_teams_nowait_mapper => older_kernel(TARGET | TEAMS | NOWAIT);
    __tgt_push_mapper_component => mapper_part();
    GOMP_target_ext => gomp(GompEntryPoint::Target);
    GOMP_target_data_ext => gomp(GompEntryPoint::BeginData);
    GOMP_target_end_data => gomp(GompEntryPoint::EndData);
    GOMP_target_update_ext => gomp(GompEntryPoint::Update);
    GOMP_target_enter_exit_data => gomp(GompEntryPoint::EnterOrExitData);
}

routines! {
    omp_get_mapped_ptr @ "OMP_5.1.1" => mapped_pointer();
    omp_target_alloc @ "OMP_4.5" => routine(construct::ALLOC);
    omp_target_free @ "OMP_4.5" => routine(construct::FREE);
    omp_target_memcpy @ "OMP_4.5" => routine(construct::MEMCPY);
    omp_target_memcpy_async @ "OMP_5.1.1" => routine(construct::MEMCPY_ASYNC);
    omp_target_memcpy_rect @ "OMP_4.5" => routine(construct::MEMCPY_RECT);
    omp_target_memcpy_rect_async @ "OMP_5.1.1" => routine(construct::MEMCPY_RECT_ASYNC);
    omp_target_memset @ "GOMP_6.0.1" => routine(construct::MEMSET);
    omp_target_memset_async @ "GOMP_6.0.1" => routine(construct::MEMSET_ASYNC);
    omp_target_associate_ptr @ "OMP_4.5" => routine(construct::ASSOCIATE);
    omp_target_disassociate_ptr @ "OMP_4.5" => routine(construct::DISASSOCIATE);
}

/// Returns what the entry point would, had it failed.
#[cold]
fn fail_for_missing(name: &str) -> u64 {
    const RETURN_POINTERS: [&str; 4] = [
        "omp_get_mapped_ptr",
        "omp_target_alloc",
        "omp_target_memset",
        "omp_target_memset_async",
    ];
    status::turn_off(format_args!(
        "the program calls {name}, but has no libomptarget that defines it"
    ));
    if RETURN_POINTERS.contains(&name) {
        0
    } else {
        OFFLOAD_FAILED
    }
}

#[cold]
fn note_unknown_argument_block(version: u32) {
    enter(|thread| {
        thread.session.note(&format!(
            "The compiler passes kernel arguments in a block of version {version}, which this hsaprof does not know. \
             So the copies of target regions have no names, and there are no findings about them."
        ));
    });
}

/// One call of an entry point, and the address of the runtime's own function.
///
/// Each method lists the arguments that it is written for. It is safe for the entry points that the list above gives
/// it.
struct EntryCall<'a> {
    call: &'a InterceptedCall,
    next: u64,
}

impl EntryCall<'_> {
    #[inline]
    unsafe fn forward(&self) -> u64 {
        // SAFETY: `next` is the runtime's function of the entry point's name.
        unsafe { self.call.forward(self.next) }
    }

    /// `(description of the binary)`
    unsafe fn register_library(self) -> u64 {
        let description = self.call.arguments[0];
        enter(|thread| {
            let session = thread.session;
            session.define_runtime(self.next);
            session.unwinder.add_offloading_library(description);
            memory_mode::add_offload_library(session);
            // SAFETY: the compiler has passed the description.
            memory_mode::require(session, unsafe {
                abi::requirements(description as *const _)
            });
        });
        // SAFETY: this is the program's own call.
        let result = startup::record(range::START_RUNTIME, || unsafe { self.forward() });
        enter(|thread| {
            memory_mode::settle(thread.session);
            collector::hook_new_libraries(thread.session);
        });
        result
    }

    /// `(flags)`, from compilers before LLVM 19.
    unsafe fn register_requirements(self) -> u64 {
        enter(|thread| {
            memory_mode::require(thread.session, self.call.arguments[0]);
            memory_mode::settle(thread.session);
        });
        // SAFETY: this is the program's own call.
        unsafe { self.forward() }
    }

    unsafe fn unregister_library(self) -> u64 {
        // SAFETY: this is the program's own call.
        let result = unsafe { self.forward() };
        enter(|thread| {
            thread.session.sites.forget_addresses();
            thread.session.unwinder.forget_addresses();
            thread.session.flush_if_exiting();
        });
        result
    }

    /// Forwards the call, and ends the construct after it if `begin` has begun one.
    #[inline]
    unsafe fn forward_in_construct(&self, begin: impl FnOnce(&mut Thread) -> bool) -> u64 {
        let has_begun = enter_even_if_forked(begin);
        // SAFETY: this is the program's own call, and the construct ends before that returns to the program.
        unsafe {
            let result = self.forward();
            if has_begun == Some(true) {
                enter(|thread| constructs::end(thread, 0, None));
            }
            result
        }
    }

    unsafe fn gomp(self, entry_point: GompEntryPoint) -> u64 {
        let device = match entry_point {
            GompEntryPoint::EndData => -1,
            _ => offload_call::resolve_device(self.call, self.call.arguments[0] as i32),
        };
        // SAFETY: this is the program's own call.
        unsafe {
            self.forward_in_construct(|thread| gcc::begin(thread, entry_point, self.call, device))
        }
    }

    unsafe fn routine(self, routine: u32) -> u64 {
        // SAFETY: this is the program's own call of the routine.
        unsafe { self.forward_in_construct(|thread| routines::begin(thread, routine, self.call)) }
    }

    /// `(host address, device)`
    unsafe fn mapped_pointer(self) -> u64 {
        let host_address = self.call.arguments[0];
        // SAFETY: this is the program's own call.
        let device_address = unsafe { self.forward() };
        if device_address != 0 && device_address != host_address {
            enter(|thread| item_lists::journal_address_taken(thread, host_address, 0));
        }
        device_address
    }

    /// `(handle, base, address, bytes, map type, name)`, from a `declare mapper` function.
    unsafe fn mapper_part(self) -> u64 {
        if !gate::is_dormant() {
            let [_, base, address, bytes, map_type, ..] = self.call.arguments;
            let part = PassedItem {
                position: 0,
                base,
                address,
                bytes,
                map_type,
                name: CompilerText::NONE,
                has_mapper: false,
            };
            enter(|thread| {
                if let Some(invocation) = thread.invocations.last_mut() {
                    invocation.mapper_parts.push(part);
                }
            });
        }
        // SAFETY: this is the program's own call.
        unsafe { self.forward() }
    }

    /// `(address of the task's handle)`. The runtime clears the handle once the construct is over.
    unsafe fn poll(self) -> u64 {
        let task_handle = self.call.arguments[0];
        let poll = enter(|thread| Poll::begin(thread, task_handle)).flatten();
        // SAFETY: this is the runtime's own call, and the handle is a word of the running task. That task does not
        // complete before the call returns.
        unsafe {
            self.forward();
            if let Some(poll) = poll {
                let is_over = *(task_handle as *const u64) == 0;
                enter(|thread| poll.end(thread, is_over));
            }
        }
        0
    }

    /// `(ident, device, teams, threads, region, argument block, ...)`
    #[inline(always)]
    unsafe fn kernel(self, construct: u32) -> u64 {
        // SAFETY: this is the program's own call.
        unsafe {
            if gate::is_dormant() {
                self.forward()
            } else {
                self.record_kernel(construct)
            }
        }
    }

    /// This is kept out of [`Self::kernel`], so that a paused program does not pay for its stack frame.
    ///
    /// # Safety
    /// The call has the arguments of [`Self::kernel`].
    #[inline(never)]
    unsafe fn record_kernel(self, construct: u32) -> u64 {
        let [_, _, team_count, _, region, block, ..] = self.call.arguments;
        let mut described = ConstructCall {
            region,
            ..ConstructCall::new(construct)
        };
        // A region without `teams` asks for -1, and `target parallel` for 1.
        if !matches!(team_count as i32, -1 | 1) {
            described.construct |= TEAMS;
        }
        let block = block as *const KernelArguments;
        // SAFETY: the block is null or starts with its version, and the rest is read only if that is known. It is read
        // before the call, since the runtime rewrites the count. Its arrays last through the call.
        unsafe {
            if !block.is_null() {
                let version = (*block).version;
                if KernelArguments::KNOWN_VERSIONS.contains(&version) {
                    described.items = PassedItems::new((*block).arrays, (*block).item_count);
                    described.trip_count = (*block).trip_count;
                    if version > 1 && (*block).flags & KernelArguments::NOWAIT_FLAG != 0 {
                        described.construct |= NOWAIT;
                    }
                } else {
                    described.items = PassedItems::UNREADABLE;
                    note_unknown_argument_block(version);
                }
            }
            offload_call::record(self.call, self.next, described)
        }
    }

    /// `(ident, device, region, item count, six arrays, ...)`
    unsafe fn older_kernel(self, construct: u32) -> u64 {
        // SAFETY: the arguments are as listed.
        unsafe {
            let described = ConstructCall {
                region: self.call.arguments[2],
                items: self.items_counted_at(3),
                ..ConstructCall::new(construct)
            };
            offload_call::record(self.call, self.next, described)
        }
    }

    /// `(ident, device, item count, six arrays, ...)`
    unsafe fn data(self, construct: u32) -> u64 {
        // SAFETY: the arguments are as listed.
        unsafe {
            let described = ConstructCall {
                items: self.items_counted_at(2),
                ..ConstructCall::new(construct)
            };
            offload_call::record(self.call, self.next, described)
        }
    }

    /// # Safety
    /// The argument at this position is the count of the items, and their six arrays follow it.
    unsafe fn items_counted_at(&self, position: usize) -> PassedItems {
        let count = self.call.arguments[position] as i32;
        let arrays = self.call.arguments[position + 1..]
            .as_ptr()
            .cast::<ItemArrays>();
        // SAFETY: the caller promises the arrays, which last through the call.
        unsafe { PassedItems::new(arrays.read(), count) }
    }
}
