//! Has a running process load a library, through one of its threads that holds no lock.

pub use super::stub::Errand;
use super::{
    files::AddressSpace,
    process::{PAGE_BYTES, START_PAUSED, Target},
    safe_point::{self, LIBC, LOADER},
    stop::{self, StoppedThread},
    stub::{self, LibcFunctions, StackImage},
    unwind::{Frame, StackCopy},
};
use anyhow::{Context, Result, bail, ensure};
use procfs::process::Stat;
use std::{
    fs, io,
    time::{Duration, Instant},
};

/// How long a safe moment is looked for. docs/attaching.md states the time.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_PERIOD: Duration = Duration::from_millis(10);
/// Their runtimes must know of every thread from its start.
const SANITIZERS: [&str; 3] = ["__asan_init", "__tsan_init", "__msan_init"];

/// A process that nothing is known to keep from loading a library. It has not been touched yet.
pub struct Loader {
    functions: LibcFunctions,
    stub_address: u64,
}

fn find_libc(space: &AddressSpace) -> Result<LibcFunctions> {
    let files = space.code.iter().filter(|code| code.is_named(LIBC));
    let images: Vec<_> = files.map(|code| code.image()).collect::<Option<_>>().with_context(|| {
        format!("its C library has been replaced on the disk since it started. Next time, {START_PAUSED}")
    })?;
    let mut first_copies = images
        .iter()
        .filter(|image| image.exported("gnu_get_libc_version").is_some());
    let bias = first_copies.next().map(|image| image.bias);
    ensure!(
        bias.is_some() && first_copies.all(|image| Some(image.bias) == bias),
        "it does not have exactly one copy of glibc. Instead, {START_PAUSED}"
    );
    let find = |name: &str| {
        let address = images.iter().find_map(|image| image.exported(name));
        address.with_context(|| format!("its C library has no {name}. Instead, {START_PAUSED}"))
    };
    Ok(LibcFunctions {
        errno_location: find("__errno_location")?,
        pthread_create: find("pthread_create")?,
        pthread_self: find("pthread_self")?,
        pthread_detach: find("pthread_detach")?,
        dlopen: find("dlopen")?,
        dlsym: find("dlsym")?,
        dlerror: find("dlerror")?,
    })
}

/// The stub goes behind the code of a file that is never unloaded, into the rest of that code's last page.
fn find_room_for_stub(space: &AddressSpace) -> Option<u64> {
    let executable = space.target.process.exe().ok();
    let lasting = space.code.iter().filter(|code| {
        code.is_named(LIBC) || code.is_named(LOADER) || Some(&code.path) == executable.as_ref()
    });
    lasting.into_iter().find_map(|code| {
        let address = code.addresses.end - size_of_val(stub::code()) as u64;
        let code_end = code.image()?.code_end;
        (code_end <= address && code.addresses.end - code_end < PAGE_BYTES).then_some(address)
    })
}

fn check_state(space: &AddressSpace) -> Result<()> {
    let target = space.target;
    if let Some(debugger) = target.debugger() {
        bail!("{debugger} is tracing it. Detach that first");
    }
    ensure!(
        target.process.stat()?.state != 'T',
        "it is stopped. Continue it with `kill -CONT {}`, or look at it with --stacks",
        target.pid()
    );
    let status = fs::read_to_string(target.entry("status"))?;
    let features = status
        .lines()
        .find_map(|line| line.strip_prefix("x86_Thread_features:"));
    ensure!(
        !features.is_some_and(|features| features.contains("shstk")),
        "it has shadow stacks, with which no thread can be borrowed. Instead, {START_PAUSED}"
    );
    let executable = target.process.exe().ok();
    let has_sanitizer = space
        .code
        .iter()
        .filter(|code| code.name().contains("san") || Some(&code.path) == executable.as_ref())
        .filter_map(|code| code.image())
        .any(|image| SANITIZERS.iter().any(|name| image.exported(name).is_some()));
    ensure!(
        !has_sanitizer,
        "it runs under a sanitizer. Instead, {START_PAUSED}"
    );
    Ok(())
}

fn copy_stack(space: &AddressSpace, thread: &StoppedThread) -> StackCopy {
    StackCopy::take(space, Frame::of_registers(&thread.registers))
}

impl Loader {
    pub fn prepare(target: &Target) -> Result<Self> {
        let space = AddressSpace::of(target)?;
        check_state(&space)?;
        Ok(Self {
            functions: find_libc(&space)?,
            stub_address: find_room_for_stub(&space).with_context(|| {
                format!("neither it nor its C library has unused room behind its code. Instead, {START_PAUSED}")
            })?,
        })
    }

    /// Returns whether the thread was at a safe point, and has been sent on the errand.
    fn try_thread(&self, space: &AddressSpace, tid: i32, errand: &Errand) -> io::Result<bool> {
        // The first look reads the files' tables while the thread runs on, since they may be on a slow disk.
        let stack = stop::while_stopped(tid, |thread| copy_stack(space, thread))?;
        if !safe_point::is_safe(space, &stack.walk(space)) {
            return Ok(false);
        }
        stop::while_stopped(tid, |thread| {
            if !(thread.is_undisturbed
                && safe_point::is_safe(space, &copy_stack(space, thread).walk(space)))
            {
                return Ok(false);
            }
            // Until the last of these steps, only memory that the process does not use has changed.
            let image = StackImage::new(&thread.resumption(), self.functions, errand);
            thread.write(self.stub_address, stub::code())?;
            thread.write(image.start, &image.words)?;
            thread.divert(self.stub_address, image.start)?;
            Ok(true)
        })?
    }

    /// Returns once a thread is on its way. The errand itself tells how it went.
    pub fn send(&self, target: &Target, errand: &Errand) -> Result<()> {
        let start = Instant::now();
        let mut denial = None;
        while start.elapsed() < PATIENCE {
            ensure!(target.is_running(), "it has ended");
            let space = AddressSpace::of(target)?;
            let mut threads = target.threads();
            threads.retain(|thread| "SR".contains(thread.state) && thread.comm != "hsaprof");
            // A sleeping thread loses no time, and the main thread is the one that takes signals.
            threads.sort_by_key(|thread: &Stat| {
                (thread.state != 'S', thread.pid == target.process.pid)
            });
            for thread in threads.iter().take_while(|_| start.elapsed() < PATIENCE) {
                match self.try_thread(&space, thread.pid, errand) {
                    Ok(true) => return Ok(()),
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                        denial = Some(error)
                    }
                    _ => denial = None,
                }
            }
            std::thread::sleep(RETRY_PERIOD);
        }
        if let Some(error) = denial {
            bail!(
                "ptrace is refused here, as a container's filter may do: {error}. Instead, {START_PAUSED}"
            );
        }
        bail!(
            "for {} s none of its threads was seen outside the loader and the C library's locks, so it was left as \
             it is. Try again, or see where they are with --stacks",
            PATIENCE.as_secs()
        )
    }
}
