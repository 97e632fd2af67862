//! A setting of SQLite's that rusqlite does not offer.

/// Keeps SQLite from counting its memory, for which all threads would share one lock.
///
/// Call this before the process has a second thread. Once SQLite is in use it has no effect.
pub fn stop_counting_memory() {
    // SAFETY: this option takes one number. SQLite refuses the call once it has been started.
    unsafe { rusqlite::ffi::sqlite3_config(rusqlite::ffi::SQLITE_CONFIG_MEMSTATUS, 0) };
}
