//! Stands in front of libomptarget's entry points, to which the compiler passes source lines and variable names.

use super::{
    gcc,
    items::{self, Arrays, Item, Items},
    routines, unified,
};
use crate::{
    agent::{
        construct::{self, Description, Seen},
        enter, enter_anew, forward, gate,
        next_library::NextFunction,
        sites::Place,
        thread::{Context, Thread},
    },
    journal::record::{self, construct::*, end, range},
    sys::{control::Plan, os},
};
use std::{
    ffi::{c_char, c_void},
    ptr::NonNull,
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// What a launch returns when the region must run on the host.
const OFFLOAD_FAILED: u64 = u64::MAX;

/// `ident_t`
#[repr(C)]
pub struct Ident {
    _flags: [i32; 4],
    pub location: *const c_char,
}

/// The start of `__tgt_target_kernel`'s argument block.
#[repr(C)]
struct KernelArguments {
    version: u32,
    count: i32,
    arrays: Arrays,
    trip_count: u64,
    /// From version 2 on.
    flags: u64,
}

/// Exports `$name`, which runs `$body` with its call and a way to forward that.
macro_rules! entry_points {
    ($($name:ident => $body:expr;)*) => {$(
        forward::stand_in!(#[unsafe(no_mangle)] $name, |call| {
            static NEXT: NextFunction = NextFunction::new(
                match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                },
            );
            let Some(next) = NEXT.get(call.return_address()) else { return missing(stringify!($name)) };
            // SAFETY: each body is written for the arguments of its entry point.
            unsafe { $body(Entry { call, next: next.as_ptr() as u64 }) }
        });
    )*};
}

entry_points! {
    __tgt_register_lib => Entry::register;
    __tgt_unregister_lib => Entry::unregister;
    __tgt_target_kernel => Entry::kernel::<0>;
    __tgt_target_kernel_nowait => Entry::kernel::<NOWAIT>;
    __tgt_target_nowait_query => Entry::poll;
    __tgt_target_data_begin_mapper => Entry::data::<ENTER_DATA>;
    __tgt_target_data_end_mapper => Entry::data::<EXIT_DATA>;
    __tgt_target_data_update_mapper => Entry::data::<UPDATE>;
    __tgt_target_data_begin_nowait_mapper => Entry::data::<{ ENTER_DATA | NOWAIT }>;
    __tgt_target_data_end_nowait_mapper => Entry::data::<{ EXIT_DATA | NOWAIT }>;
    __tgt_target_data_update_nowait_mapper => Entry::data::<{ UPDATE | NOWAIT }>;
    __tgt_target_mapper => Entry::older_kernel::<TARGET>;
    __tgt_target_nowait_mapper => Entry::older_kernel::<{ TARGET | NOWAIT }>;
    __tgt_target_teams_mapper => Entry::older_kernel::<{ TARGET | TEAMS }>;
    __tgt_target_teams_nowait_mapper => Entry::older_kernel::<{ TARGET | TEAMS | NOWAIT }>;
    __tgt_push_mapper_component => Entry::mapper_part;
    __tgt_register_requires => Entry::require;
    omp_get_mapped_ptr => Entry::mapped_pointer;
    GOMP_target_ext => Entry::gcc::<TARGET>;
    GOMP_target_data_ext => Entry::gcc::<{ gcc::BEGIN_DATA }>;
    GOMP_target_end_data => Entry::gcc::<{ gcc::END_DATA }>;
    GOMP_target_update_ext => Entry::gcc::<UPDATE>;
    GOMP_target_enter_exit_data => Entry::gcc::<ENTER_DATA>;
    omp_target_alloc => Entry::routine::<ALLOC>;
    omp_target_free => Entry::routine::<FREE>;
    omp_target_memcpy => Entry::routine::<MEMCPY>;
    omp_target_memcpy_async => Entry::routine::<MEMCPY_ASYNC>;
    omp_target_memcpy_rect => Entry::routine::<MEMCPY_RECT>;
    omp_target_memcpy_rect_async => Entry::routine::<MEMCPY_RECT_ASYNC>;
    omp_target_memset => Entry::routine::<MEMSET>;
    omp_target_memset_async => Entry::routine::<MEMSET_ASYNC>;
    omp_target_associate_ptr => Entry::routine::<ASSOCIATE>;
    omp_target_disassociate_ptr => Entry::routine::<DISASSOCIATE>;
}

#[cold]
fn missing(name: &str) -> u64 {
    crate::agent::turn_off(format_args!(
        "the program calls {name}, but has no libomptarget that defines it"
    ));
    let gives_pointer = ["_ptr", "_alloc", "_memset", "_memset_async"]
        .iter()
        .any(|end| name.ends_with(end))
        && !name.contains("associate");
    if gives_pointer { 0 } else { OFFLOAD_FAILED }
}

#[cold]
fn note_unknown_block(version: u32) {
    enter(|thread| {
        thread.session.note(&format!(
            "The compiler passes kernel arguments in a block of version {version}, which this hsaprof does not know. \
             So the copies of target regions have no names, and there are no findings about them."
        ));
    });
}

fn journal_address_taken(thread: &mut Thread, address: u64, position: u32) {
    let (
        id,
        Context {
            range: parent,
            site,
            ..
        },
    ) = (thread.id_if_recording(), thread.context);
    thread.write_if(
        id != 0,
        &record::AddressTaken {
            time: os::now(),
            id,
            parent,
            address,
            site,
            position,
        },
    );
}

/// As a construct with `use_device_ptr` or `use_device_addr` begins. The runtime is about to overwrite its bases.
fn journal_items_before_return(thread: &mut Thread) {
    if thread.session.gate.is_open() && !thread.is_muted {
        items::journal_once(thread);
    }
}

/// One call of an entry point. The methods are safe for the entry points that the list above gives them.
struct Entry<'a> {
    call: &'a forward::Call,
    next: u64,
}

impl Entry<'_> {
    #[inline]
    unsafe fn forward(&self) -> u64 {
        // SAFETY: see `Entry`.
        unsafe { self.call.forward(self.next) }
    }

    /// `(description)`
    unsafe fn register(self) -> u64 {
        enter(|thread| {
            crate::agent::settings::define_runtime(thread.session, self.next);
            thread
                .session
                .unwinder
                .libraries_changed(Some(self.call.words[0]));
            // SAFETY: see `Entry`.
            unsafe { thread.session.memory.register(self.call.words[0]) };
        });
        // SAFETY: see `Entry`.
        let result = construct::startup(range::START_RUNTIME, || unsafe { self.forward() });
        enter(|thread| {
            unified::settle(thread.session);
            thread.session.hook_imports();
        });
        result
    }

    /// `(flags)`, from compilers before LLVM 19.
    unsafe fn require(self) -> u64 {
        enter(|thread| {
            thread.session.memory.require(self.call.words[0]);
            unified::settle(thread.session);
        });
        // SAFETY: see `Entry`.
        unsafe { self.forward() }
    }

    unsafe fn unregister(self) -> u64 {
        // SAFETY: see `Entry`.
        let result = unsafe { self.forward() };
        enter(|thread| {
            thread.session.sites.library_unloaded();
            thread.session.unwinder.libraries_changed(None);
            thread.session.flush_if_exiting();
        });
        result
    }

    unsafe fn gcc<const ENTRY: u32>(self) -> u64 {
        let device = if ENTRY == gcc::END_DATA {
            -1
        } else {
            self.device(self.call.words[0] as i32)
        };
        // SAFETY: see `Entry`.
        unsafe { gcc::record(ENTRY, self.call, device, self.next) }
    }

    unsafe fn routine<const ROUTINE: u32>(self) -> u64 {
        // SAFETY: see `Entry`.
        unsafe { routines::record(ROUTINE, self.call, self.next) }
    }

    /// `(host address, device)`
    unsafe fn mapped_pointer(self) -> u64 {
        // SAFETY: see `Entry`.
        let mapped = unsafe { self.forward() };
        if ![0, self.call.words[0]].contains(&mapped) {
            enter(|thread| journal_address_taken(thread, self.call.words[0], 0));
        }
        mapped
    }

    /// `(handle, base, address, bytes, map type, name)`, from a `declare mapper` function.
    unsafe fn mapper_part(self) -> u64 {
        if !gate::is_dormant() {
            let [_, base, address, bytes, map_type, ..] = self.call.words;
            let part = Item {
                position: 0,
                base,
                address,
                bytes,
                map_type,
                name: std::ptr::null(),
                has_mapper: false,
            };
            enter(|thread| {
                thread
                    .calls
                    .last_mut()
                    .map(|call| call.mapper_parts.push(part))
            });
        }
        // SAFETY: see `Entry`.
        unsafe { self.forward() }
    }

    /// `(handle)`, which the runtime clears once the construct is over.
    unsafe fn poll(self) -> u64 {
        let handle = self.call.words[0];
        // SAFETY: the handle is a word of the running task.
        construct::charge_poll(handle, || unsafe {
            self.forward();
            *(handle as *const u64) == 0
        });
        0
    }

    /// `(ident, device, teams, threads, region, arguments, ...)`
    unsafe fn kernel<const FLAGS: u32>(self) -> u64 {
        if gate::is_dormant() {
            // SAFETY: see `Entry`.
            return unsafe { self.forward() };
        }
        // A region without `teams` asks for -1, and `target parallel` for 1.
        let teams = if matches!(self.call.words[2] as i32, -1 | 1) {
            0
        } else {
            TEAMS
        };
        let mut description = Description {
            construct: TARGET | FLAGS | teams,
            region: self.call.words[4],
            ..Description::default()
        };
        let arguments = self.call.words[5] as *const KernelArguments;
        // SAFETY: versions 1 to 5 of the block start alike. It is read now, since the runtime rewrites the count.
        unsafe {
            if !arguments.is_null() && matches!((*arguments).version, 1..=5) {
                description.items = Items::new((*arguments).arrays, (*arguments).count);
                description.trip_count = (*arguments).trip_count;
                if (*arguments).version > 1 && (*arguments).flags & 1 != 0 {
                    description.construct |= NOWAIT;
                }
            } else if let Some(arguments) = arguments.as_ref() {
                description.items = Items::Unreadable;
                note_unknown_block(arguments.version);
            }
            self.record(description)
        }
    }

    /// `(ident, device, region, count, arrays...)`
    unsafe fn older_kernel<const CONSTRUCT: u32>(self) -> u64 {
        // SAFETY: see `Entry`.
        unsafe {
            self.record(Description {
                construct: CONSTRUCT,
                region: self.call.words[2],
                items: self.items_at(3),
                trip_count: 0,
            })
        }
    }

    /// `(ident, device, count, arrays...)`
    unsafe fn data<const CONSTRUCT: u32>(self) -> u64 {
        // SAFETY: see `Entry`.
        unsafe {
            self.record(Description {
                construct: CONSTRUCT,
                region: 0,
                items: self.items_at(2),
                trip_count: 0,
            })
        }
    }

    unsafe fn items_at(&self, count: usize) -> Items {
        // SAFETY: the six arrays follow their count.
        unsafe {
            Items::new(
                self.call.words[count + 1..]
                    .as_ptr()
                    .cast::<Arrays>()
                    .read(),
                self.call.words[count] as i32,
            )
        }
    }

    #[inline]
    unsafe fn record(&self, description: Description) -> u64 {
        // SAFETY: the first argument is null or an `ident_t`.
        let location = unsafe { (self.call.words[0] as *const Ident).as_ref() }
            .map_or(std::ptr::null(), |id| id.location);
        let device = self.device(self.call.words[1] as i32);
        let began = enter_anew(|thread| self.begin(thread, &description, location, device));
        // SAFETY: see `Entry`.
        let result = unsafe { self.forward() };
        if began == Some(true) {
            let on_host = description.construct & KIND_MASK == TARGET && result as i32 != 0;
            let devices = if on_host { self.device_count() } else { None };
            let handle = if description.construct & NOWAIT != 0 {
                self.pending_handle()
            } else {
                None
            };
            enter(|thread| {
                let was_launched = description.construct & KIND_MASK == TARGET && !on_host;
                if was_launched
                    && !gate::is_dormant()
                    && thread.calls.last().is_some_and(|call| !call.announced)
                {
                    super::tool::explain_silence(thread.session);
                }
                if let Some(count) = devices {
                    thread
                        .session
                        .define_once(&record::OpenMpDevices { count, unused: 0 });
                }
                if description.construct & KIND_MASK == ENTER_DATA
                    && description.items.returns_addresses()
                {
                    for item in description.items.in_memory() {
                        journal_address_taken(thread, item.address, item.position);
                    }
                }
                construct::end(thread, if on_host { end::ON_HOST } else { 0 }, handle);
            });
        }
        result
    }

    /// Returns false for an older entry point's own call of a newer one.
    #[inline]
    fn begin(
        &self,
        thread: &mut Thread,
        description: &Description,
        location: *const c_char,
        device: i32,
    ) -> bool {
        let Description {
            construct,
            region,
            items,
            ..
        } = *description;
        let seen = Seen::AtEntry(if region != 0 {
            region
        } else {
            self.call.words[3]
        });
        if thread.calls.last().is_some_and(|call| call.seen == seen) {
            return false;
        }
        let (sites, journal) = (&thread.session.sites, &thread.session.journal);
        let place = Place {
            location,
            region,
            name: thread.kernel_name(),
            callers: thread.callers(self.call.from),
            ..Place::bare(self.call.return_address(), construct)
        };
        let site = sites.id(thread.session, &place, |site| {
            for Item {
                position,
                base,
                address,
                bytes,
                map_type,
                name,
                ..
            } in items.all()
            {
                let name = sites.name(journal, name);
                let (module, bias) = sites.locate(journal, base);
                journal.define(&record::SiteItem {
                    site,
                    name,
                    address,
                    bytes,
                    base,
                    map_type,
                    position,
                    module,
                    bias,
                });
            }
        });
        match construct {
            ENTER_DATA => sites.entered_data(items.identity(location), site),
            EXIT_DATA => sites.exited_data(journal, items.identity(location), site),
            _ => {}
        }
        construct::begin(thread, seen, site, device, description);
        if construct & KIND_MASK == ENTER_DATA && items.returns_addresses() {
            journal_items_before_return(thread);
        }
        unified::look_at(thread, &items, construct & KIND_MASK == TARGET);
        true
    }

    /// The default device comes as -1. Only `--devices` must know which that is before the runtime tells.
    #[inline]
    fn device(&self, given: i32) -> i32 {
        static DEFAULT: NextFunction = NextFunction::new(c"omp_get_default_device");
        static IS_NEEDED: LazyLock<bool> =
            LazyLock::new(|| Plan::from_environment().is_some_and(|plan| !plan.devices.is_empty()));

        let ask = (given == -1 && *IS_NEEDED)
            .then(|| DEFAULT.get(self.call.return_address()))
            .flatten();
        // SAFETY: this is its signature.
        ask.map_or(given, |ask| unsafe {
            std::mem::transmute::<NonNull<c_void>, unsafe extern "C" fn() -> i32>(ask)()
        })
    }

    /// A runtime that has devices and may use them hands a region back only if the program asked for the host.
    #[cold]
    fn device_count(&self) -> Option<u32> {
        static COUNT: NextFunction = NextFunction::new(c"omp_get_num_devices");
        // SAFETY: this is its signature.
        unsafe {
            std::mem::transmute::<NonNull<c_void>, unsafe extern "C" fn() -> i32>(
                COUNT.get(self.call.return_address())?,
            )()
        }
        .try_into()
        .ok()
    }

    /// The address of the running task's handle, if the runtime has left work behind it for later polls.
    fn pending_handle(&self) -> Option<u64> {
        static THREAD_NUMBER: NextFunction = NextFunction::new(c"__kmpc_global_thread_num");
        static HANDLE: NextFunction = NextFunction::new(c"__kmpc_omp_get_target_async_handle_ptr");
        static RUNTIME_HAS_NONE: AtomicBool = AtomicBool::new(false);
        if RUNTIME_HAS_NONE.load(Relaxed) {
            return None;
        }
        let Some((thread_number, handle)) = THREAD_NUMBER
            .get(self.call.return_address())
            .zip(HANDLE.get(self.call.return_address()))
        else {
            RUNTIME_HAS_NONE.store(true, Relaxed);
            return None;
        };
        // SAFETY: these are libomp's signatures, and the handle is null or a word of the running task.
        unsafe {
            let thread_number: unsafe extern "C" fn(*const Ident) -> i32 =
                std::mem::transmute(thread_number);
            let handle: unsafe extern "C" fn(i32) -> *const u64 = std::mem::transmute(handle);
            let handle = handle(thread_number(std::ptr::null()));
            (!handle.is_null() && *handle != 0).then_some(handle as u64)
        }
    }
}
