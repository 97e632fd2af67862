//! The bits of the map type that LLVM's compilers give each item of a construct. The names are libomptarget's.

pub const TO: u64 = 0x1;
pub const FROM: u64 = 0x2;
pub const ALWAYS: u64 = 0x4;
pub const DELETE: u64 = 0x8;
/// The item is what a pointer points to, and its base is the pointer's address. The runtime attaches the pointer.
pub const PTR_AND_OBJ: u64 = 0x10;
/// The item is an argument of the kernel.
pub const TARGET_PARAM: u64 = 0x20;
/// The program is given the item's device address.
pub const RETURN_PARAM: u64 = 0x40;
pub const PRIVATE: u64 = 0x80;
/// A scalar that is passed by value, in place of an address.
pub const LITERAL: u64 = 0x100;
pub const IMPLICIT: u64 = 0x200;
pub const CLOSE: u64 = 0x400;
pub const PRESENT: u64 = 0x1000;
pub const OMPX_HOLD: u64 = 0x2000;
/// From LLVM 22. The item maps nothing: the pointer at its base, of its size, is to be attached to its address.
pub const ATTACH: u64 = 0x4000;
pub const FB_NULLIFY: u64 = 0x8000;
/// The item's address and size describe a strided section's dimensions.
pub const NON_CONTIG: u64 = 1 << 44;
/// The position of the item that this one is a member of, or zero.
pub const MEMBER_OF: u64 = 0xffff << 48;

pub const KNOWN: u64 = TO
    | FROM
    | ALWAYS
    | DELETE
    | PTR_AND_OBJ
    | TARGET_PARAM
    | RETURN_PARAM
    | PRIVATE
    | LITERAL
    | IMPLICIT
    | CLOSE
    | PRESENT
    | OMPX_HOLD
    | ATTACH
    | FB_NULLIFY
    | NON_CONTIG
    | MEMBER_OF;
