//! Marks and ranges that the program names itself, through ROCTx or Kokkos.

use super::{range_filter, thread::Thread};
use crate::{
    journal::record::{self, End},
    sys::{control::Layers, os},
};
use std::ffi::{CStr, c_char};

/// # Safety
/// `message` is null, or a C string that lasts as long as the result.
pub unsafe fn message_bytes<'a>(message: *const c_char) -> &'a [u8] {
    if message.is_null() {
        return b"";
    }
    // SAFETY: the caller promises a C string.
    unsafe { CStr::from_ptr(message) }.to_bytes()
}

/// `kind` is one of [`record::marker`]. Returns the marker's id, which is zero if it is not recorded.
pub fn write(thread: &mut Thread, kind: u32, message: &[u8]) -> u64 {
    if !thread.session.is_recording(Layers::MARKERS) {
        return 0;
    }
    let id = thread.new_id();
    let parent = thread.attribution.range;
    thread.write_with_text(message, |length| record::Marker {
        time: os::now(),
        id,
        parent,
        kind,
        length,
    });
    id
}

pub fn begin_range(thread: &mut Thread, kind: u32, message: &[u8]) {
    range_filter::enter_nested(thread, message);
    let id = write(thread, kind, message);
    thread.push_marker(id);
}

pub fn end_range(thread: &mut Thread) {
    thread.end_marker(End::at(os::now()));
    range_filter::leave_nested(thread);
}
