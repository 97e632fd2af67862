//! The code that a stopped thread is sent to, and the data that it finds on its stack.
//!
//! The thread starts another, which loads the agent, and then goes on as it was. Nothing in that needs hsaprof.
//!
//!     lower addresses   Detour: vector registers, signal masks, general registers
//!                       Errand: libc's functions, and then its texts
//!                       the address at which the thread goes on
//!                       the thread's red zone
//!     higher addresses  the thread's own stack pointer

use super::{stop::Registers, unwind::RED_ZONE_BYTES};
use bytemuck::{Pod, Zeroable};
use std::mem::offset_of;

/// The state that `xsave` keeps: x87, SSE, AVX and AVX-512. libc uses no other.
const VECTOR_COMPONENTS: u32 = 0xe7;
const VECTOR_STATE_BYTES: usize = 2752;
const VECTOR_STATE_ALIGNMENT: u64 = 64;
/// With this signal glibc changes the ids of all threads, while it holds a lock that `pthread_create` needs.
const SIGSETXID: u32 = 33;
const NO_THREAD: &[u8] = b"it cannot start a thread. Check its limits on memory and on processes";

/// The addresses of libc's functions in the process.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LibcFunctions {
    pub errno_location: u64,
    pub pthread_create: u64,
    pub pthread_self: u64,
    pub pthread_detach: u64,
    pub dlopen: u64,
    pub dlsym: u64,
    pub dlerror: u64,
}

/// What the new thread is given a copy of. Each text is named by its offset from the errand's start.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ErrandHead {
    functions: LibcFunctions,
    bytes: u64,
    library: u64,
    entry_point: u64,
    argument: u64,
    message_link: u64,
    no_thread: u64,
}

/// To load a library, and to call one of its functions with a text.
pub struct Errand<'a> {
    pub library: &'a [u8],
    pub entry_point: &'a [u8],
    pub argument: &'a [u8],
    /// Where a failure is told of, as the text of a symbolic link.
    pub message_link: &'a [u8],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Detour {
    vector_state: [u8; VECTOR_STATE_BYTES],
    blocked_signals: u64,
    own_signals: u64,
    new_thread: u64,
    /// In the order in which the code pops them, with the flags last.
    registers: [u64; 16],
    /// Where the address is at which the thread goes on.
    return_slot: u64,
}

std::arch::global_asm!(
    ".pushsection .rodata.hsaprof_stub, \"a\"",
    ".balign 8",
    ".globl hsaprof_stub_start, hsaprof_stub_end",
    ".hidden hsaprof_stub_start, hsaprof_stub_end",
    "hsaprof_stub_start:",
    // rbx is the detour, and r15 the errand.
    "mov rbx, rsp",
    "lea r15, [rbx + {errand}]",
    "cld",
    "mov eax, {vector_components}",
    "xor edx, edx",
    "xsave64 [rbx]",
    // The new thread inherits the mask, so it takes none of the program's signals.
    "lea rsi, [rbx + {blocked_signals}]",
    "lea rdx, [rbx + {own_signals}]",
    "call 7f",
    "call [r15 + {errno_location}]",
    "mov r12, rax",
    "mov r13d, [rax]",
    // r14 becomes the errand's copy.
    "mov eax, {mmap}",
    "xor edi, edi",
    "mov rsi, [r15 + {bytes}]",
    "mov edx, {read_write}",
    "mov r10d, {anonymous}",
    "or r8, -1",
    "xor r9d, r9d",
    "syscall",
    "test rax, rax",
    "js 2f",
    "mov r14, rax",
    "mov rdi, rax",
    "mov rcx, rsi",
    "mov rsi, r15",
    "rep movsb",
    "lea rdi, [rbx + {new_thread}]",
    "xor esi, esi",
    "lea rdx, [rip + 4f]",
    "mov rcx, r14",
    "call [r15 + {pthread_create}]",
    "test eax, eax",
    "jz 3f",
    "mov rdi, r14",
    "call 9f",
    "2:",
    "mov rdi, [r15 + {no_thread}]",
    "add rdi, r15",
    "call 8f",
    // The way back.
    "3:",
    "mov [r12], r13d",
    "lea rsi, [rbx + {own_signals}]",
    "xor edx, edx",
    "call 7f",
    "mov eax, {vector_components}",
    "xor edx, edx",
    "xrstor64 [rbx]",
    "lea rsp, [rbx + {registers}]",
    "pop rax; pop rbx; pop rcx; pop rdx; pop rsi; pop rdi; pop rbp",
    "pop r8; pop r9; pop r10; pop r11; pop r12; pop r13; pop r14; pop r15",
    "popfq",
    "mov rsp, [rsp]",
    "ret {red_zone}",
    // The new thread's function.
    "4:",
    "push r15",
    "mov r15, rdi",
    "call [r15 + {pthread_self}]",
    "mov rdi, rax",
    "call [r15 + {pthread_detach}]",
    "mov rdi, [r15 + {library}]",
    "add rdi, r15",
    "mov esi, {load_for_good}",
    "call [r15 + {dlopen}]",
    "test rax, rax",
    "jz 5f",
    "mov rdi, rax",
    "mov rsi, [r15 + {entry_point}]",
    "add rsi, r15",
    "call [r15 + {dlsym}]",
    "test rax, rax",
    "jz 5f",
    "mov rdi, [r15 + {argument}]",
    "add rdi, r15",
    "call rax",
    "jmp 6f",
    "5:",
    "call [r15 + {dlerror}]",
    "mov rdi, rax",
    "call 8f",
    "6:",
    "mov rdi, r15",
    "pop r15",
    "jmp 9f",
    // Sets the signal mask at rsi, and keeps the former one at rdx.
    "7:",
    "mov eax, {sigprocmask}",
    "mov edi, {set_mask}",
    "mov r10d, 8",
    "syscall",
    "ret",
    // Leaves the text at rdi as the message.
    "8:",
    "mov rsi, [r15 + {message_link}]",
    "add rsi, r15",
    "mov eax, {symlink}",
    "syscall",
    "ret",
    // Frees the errand's copy at rdi.
    "9:",
    "mov rsi, [rdi + {bytes}]",
    "mov eax, {munmap}",
    "syscall",
    "ret",
    ".balign 8",
    "hsaprof_stub_end:",
    ".popsection",
    vector_components = const VECTOR_COMPONENTS,
    red_zone = const RED_ZONE_BYTES,
    blocked_signals = const offset_of!(Detour, blocked_signals),
    own_signals = const offset_of!(Detour, own_signals),
    new_thread = const offset_of!(Detour, new_thread),
    registers = const offset_of!(Detour, registers),
    errand = const size_of::<Detour>(),
    errno_location = const offset_of!(ErrandHead, functions.errno_location),
    pthread_create = const offset_of!(ErrandHead, functions.pthread_create),
    pthread_self = const offset_of!(ErrandHead, functions.pthread_self),
    pthread_detach = const offset_of!(ErrandHead, functions.pthread_detach),
    dlopen = const offset_of!(ErrandHead, functions.dlopen),
    dlsym = const offset_of!(ErrandHead, functions.dlsym),
    dlerror = const offset_of!(ErrandHead, functions.dlerror),
    bytes = const offset_of!(ErrandHead, bytes),
    library = const offset_of!(ErrandHead, library),
    entry_point = const offset_of!(ErrandHead, entry_point),
    argument = const offset_of!(ErrandHead, argument),
    message_link = const offset_of!(ErrandHead, message_link),
    no_thread = const offset_of!(ErrandHead, no_thread),
    mmap = const libc::SYS_mmap,
    munmap = const libc::SYS_munmap,
    symlink = const libc::SYS_symlink,
    sigprocmask = const libc::SYS_rt_sigprocmask,
    set_mask = const libc::SIG_SETMASK,
    read_write = const libc::PROT_READ | libc::PROT_WRITE,
    anonymous = const libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    load_for_good = const libc::RTLD_NOW | libc::RTLD_NODELETE,
);

pub fn code() -> &'static [u64] {
    unsafe extern "C" {
        static hsaprof_stub_start: u64;
        static hsaprof_stub_end: u64;
    }
    let start = &raw const hsaprof_stub_start;
    let bytes = (&raw const hsaprof_stub_end).addr() - start.addr();
    // SAFETY: the two labels are aligned, and enclose constant data.
    unsafe { std::slice::from_raw_parts(start, bytes / size_of::<u64>()) }
}

impl Errand<'_> {
    fn encode(&self, functions: LibcFunctions) -> Vec<u8> {
        let mut texts = Vec::new();
        let mut add = |text: &[u8]| {
            let offset = size_of::<ErrandHead>() + texts.len();
            texts.extend(text.iter().chain(&[0]));
            offset as u64
        };
        let head = ErrandHead {
            functions,
            library: add(self.library),
            entry_point: add(self.entry_point),
            argument: add(self.argument),
            message_link: add(self.message_link),
            no_thread: add(NO_THREAD),
            bytes: (size_of::<ErrandHead>() + texts.len()) as u64,
        };
        [bytemuck::bytes_of(&head), &texts].concat()
    }
}

/// What goes onto a thread's stack, below its red zone.
pub struct StackImage {
    /// The lowest address, which is the stack pointer with which the code starts.
    pub start: u64,
    pub words: Vec<u64>,
}

impl StackImage {
    /// `own` are the registers with which the thread is to go on afterwards.
    pub fn new(own: &Registers, functions: LibcFunctions, errand: &Errand) -> Self {
        const WORD: u64 = size_of::<u64>() as u64;

        let errand = errand.encode(functions);
        let return_slot = own.rsp - RED_ZONE_BYTES - WORD;
        let detour = Detour {
            blocked_signals: !(1 << (SIGSETXID - 1)),
            registers: [
                own.rax, own.rbx, own.rcx, own.rdx, own.rsi, own.rdi, own.rbp, own.r8, own.r9,
                own.r10, own.r11, own.r12, own.r13, own.r14, own.r15, own.eflags,
            ],
            return_slot,
            ..Detour::zeroed()
        };
        let mut bytes = [bytemuck::bytes_of(&detour), &errand].concat();
        let start =
            (return_slot - bytes.len() as u64) / VECTOR_STATE_ALIGNMENT * VECTOR_STATE_ALIGNMENT;
        bytes.resize((return_slot - start) as usize, 0);
        bytes.extend(own.rip.to_ne_bytes());
        Self {
            start,
            words: bytemuck::pod_collect_to_vec(&bytes),
        }
    }
}
