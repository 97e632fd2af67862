//! Tells which item of a construct a copy is of, where OMPT cannot. libomptarget copies through buffers of its own, so
//! a copy shows only its device address and its size.

use super::thread::Thread;

/// An item that the construct may copy.
pub struct ExpectedCopy {
    /// The item's place in the construct's list, from 1.
    pub position: u32,
    pub bytes: u64,
    /// `None` for an item that is not mapped yet.
    pub device_address: Option<u64>,
    pub may_go_to_device: bool,
    pub may_go_to_host: bool,
}

/// The items of the construct that a thread is in, in their order.
#[derive(Default)]
pub struct ExpectedCopies(pub Vec<ExpectedCopy>);

/// The position of the item that a copy is of, or zero. The runtime sends new items in their order, and fetches them in
/// the opposite one.
pub fn claim(thread: &mut Thread, is_to_device: bool, device_address: u64, bytes: u64) -> u32 {
    let ExpectedCopies(items) = thread.states.get();
    let fits = |item: &ExpectedCopy, address: Option<u64>| {
        let may_go = if is_to_device {
            item.may_go_to_device
        } else {
            item.may_go_to_host
        };
        may_go && item.bytes == bytes && item.device_address == address
    };
    let mapped = items
        .iter()
        .position(|item| fits(item, Some(device_address)));
    let index = mapped.or_else(|| {
        if is_to_device {
            items.iter().position(|item| fits(item, None))
        } else {
            items.iter().rposition(|item| fits(item, None))
        }
    });
    let Some(item) = index.map(|index| &mut items[index]) else {
        return 0;
    };
    item.device_address = Some(device_address);
    if is_to_device {
        item.may_go_to_device = false;
    } else {
        item.may_go_to_host = false;
    }
    item.position
}
