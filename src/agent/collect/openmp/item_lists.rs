//! Journals the items of constructs. A construct that moves no data never gets here, and so costs nothing for its items.

use crate::{
    agent::core::{map_items::PassedItem, thread::Thread},
    journal::record,
    sys::os,
};
use rustc_hash::FxHashMap;

/// By site, a hash of the items that the thread has last journalled.
#[derive(Default)]
struct JournalledLists(FxHashMap<u32, u64>);

/// Journals the items of the thread's innermost construct, unless they are those that the thread last wrote for its
/// site.
pub fn journal_once(thread: &mut Thread) {
    let Some(invocation) = thread
        .invocations
        .last_mut()
        .filter(|last| !last.are_items_journalled)
    else {
        return;
    };
    invocation.are_items_journalled = true;
    let items = invocation.items;
    let site = invocation.site;
    let hash = items.hash();
    let JournalledLists(hashes) = thread.states.get();
    if hashes.insert(site, hash) != Some(hash) {
        thread.write(&record::MapList {
            time: os::now(),
            site,
            unused: 0,
        });
        journal_items(thread, site, items.in_memory());
    }
}

/// Journals what mappers have added to the innermost construct, if an operation on this host memory may be for that.
/// An array of structures has many parts, which mostly need no operation.
pub fn journal_mapper_parts(thread: &mut Thread, host_address: u64) {
    let Some(invocation) = thread
        .invocations
        .last_mut()
        .filter(|last| !last.mapper_parts.is_empty())
    else {
        return;
    };
    let mut items = invocation.items.in_memory();
    if items.any(|item| !item.has_mapper && item.holds(host_address)) {
        return;
    }
    let parts = std::mem::take(&mut invocation.mapper_parts);
    let site = invocation.site;
    // The next invocation must begin a list without these parts.
    let JournalledLists(hashes) = thread.states.get();
    hashes.remove(&site);
    journal_items(thread, site, parts.into_iter());
}

fn journal_items(thread: &mut Thread, site: u32, items: impl Iterator<Item = PassedItem>) {
    let session = thread.session;
    let time = os::now();
    for item in items {
        thread.write(&record::MapItem {
            time,
            base: item.base,
            address: item.address,
            bytes: item.bytes,
            map_type: item.map_type,
            site,
            position: item.position,
            name: session.text_id(item.name),
            has_mapper: item.has_mapper.into(),
        });
    }
}

/// Journals that the program was given the device address of what is mapped from `address`. `position` is that of the
/// construct's item, or zero for a routine.
pub fn journal_address_taken(thread: &mut Thread, address: u64, position: u32) {
    if thread.is_recording() {
        let record = record::AddressTaken {
            time: os::now(),
            id: thread.new_id(),
            parent: thread.attribution.range,
            address,
            site: thread.attribution.site,
            position,
        };
        thread.write(&record);
    }
}
