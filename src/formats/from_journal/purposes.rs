//! Decides which variable each data operation, copy and allocation serves, and in which role.

use super::{
    buffers::Buffers,
    lookups::{ItemKey, Lookups},
    map_items::{self, MapItem, MapList, Oddity},
};
use crate::{
    journal::{
        map_type::RETURN_PARAM,
        record::{self, TextId, role},
    },
    model::{Catalogue, Clause, DataOperation, Origin, Purpose, Role, VariableId, without_origin},
};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// The items that a thread has journalled for a site.
#[derive(Default)]
struct SiteList {
    interpreted: MapList,
    /// The items that came after `interpreted` was made.
    new_items: Vec<MapItem>,
}

impl SiteList {
    fn get(&mut self, is_fortran: bool) -> &MapList {
        if !self.new_items.is_empty() {
            let mut items = std::mem::take(&mut self.interpreted.items);
            items.append(&mut self.new_items);
            self.interpreted = MapList::interpret(items, is_fortran);
        }
        &self.interpreted
    }
}

#[derive(Clone, Copy)]
struct LatestOperation {
    id: u64,
    purpose: Purpose,
    /// For an allocation, the host memory that it is for.
    allocated_for: Option<u64>,
}

/// Why a data operation was made.
#[derive(Clone, Copy, Default)]
pub struct Cause {
    pub purpose: Purpose,
    pub clause: Option<Clause>,
}

/// Where in the trace an operation is.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub catalogue: &'a Catalogue,
    pub lookups: &'a Lookups,
    pub thread: u32,
    pub origin: Origin,
}

#[derive(Default)]
pub struct Purposes {
    pub buffers: Buffers,
    pub oddities: BTreeSet<Oddity>,
    /// The latest list of items, by thread and site.
    lists: FxHashMap<(u32, u32), SiteList>,
    /// Each thread's latest data operation. The copies and allocations inside an operation have its purpose.
    latest: FxHashMap<u32, LatestOperation>,
}

/// The role that the agent has journalled, unless it left that to the reader.
fn journalled_role(number: u32) -> Option<Role> {
    match number {
        role::VARIABLE => Some(Role::Variable),
        role::ATTACHMENT => Some(Role::Attachment),
        role::DESCRIPTOR => Some(Role::Descriptor),
        role::RUNTIME => Some(Role::Runtime),
        role::UNRECOGNIZED => Some(Role::Unrecognized),
        _ => None,
    }
}

impl Purposes {
    pub fn begin_list(&mut self, thread: u32, site: u32) {
        self.lists.insert((thread, site), SiteList::default());
    }

    pub fn add_item(&mut self, thread: u32, item: &record::MapItem) {
        if let Some(list) = self.lists.get_mut(&(thread, item.site)) {
            list.new_items.push(item.into());
        }
    }

    pub fn of_operation(
        &mut self,
        setting: Setting,
        record: &record::DataOp,
        operation: DataOperation,
    ) -> Cause {
        let own = if record.role == role::BY_ITEMS {
            self.by_items(setting, record, operation)
        } else {
            let purpose = Purpose {
                role: journalled_role(record.role),
                variable: setting.lookups.variable(record.site, 0, record.variable),
            };
            Cause {
                purpose,
                clause: None,
            }
        };
        let purpose = self.complete(
            setting,
            record.site,
            own.purpose,
            [record.source, record.destination],
        );
        let allocated_for = (operation == DataOperation::Alloc).then_some(record.source);
        self.latest.insert(
            setting.thread,
            LatestOperation {
                id: record.id,
                purpose,
                allocated_for,
            },
        );
        Cause { purpose, ..own }
    }

    /// The purpose of a copy that has no data operation, and that the agent has matched with an item of its construct.
    fn of_item(&mut self, setting: Setting, transfer: &record::Transfer) -> Option<Purpose> {
        let list = self.lists.get_mut(&(setting.thread, transfer.site))?;
        let items = &list
            .get(setting.lookups.fortran_sites.contains(&transfer.site))
            .items;
        let item = items.iter().find(|item| item.position == transfer.item)?;
        let operation = record::DataOp {
            site: transfer.site,
            source: item.address,
            bytes: transfer.bytes,
            ..record::DataOp::default()
        };
        Some(
            self.by_items(setting, &operation, DataOperation::Other)
                .purpose,
        )
    }

    pub fn of_transfer(&mut self, setting: Setting, transfer: &record::Transfer) -> Purpose {
        if transfer.item != 0
            && let Some(purpose) = self.of_item(setting, transfer)
        {
            return purpose;
        }
        if let Some(purpose) = self
            .of_parent(setting.thread, transfer.parent)
            .filter(|_| transfer.role == role::BY_ITEMS)
        {
            return purpose;
        }
        let variable = setting
            .lookups
            .variable(transfer.site, 0, transfer.variable);
        let own = Purpose {
            role: journalled_role(transfer.role),
            variable,
        };
        self.complete(
            setting,
            transfer.site,
            own,
            [transfer.source, transfer.destination],
        )
    }

    pub fn variable_of_block(
        &self,
        setting: Setting,
        block: &record::Memory,
    ) -> Option<VariableId> {
        let journalled = setting.lookups.variable(block.site, 0, block.variable);
        let is_allocation = self
            .latest
            .get(&setting.thread)
            .is_some_and(|latest| latest.allocated_for.is_some());
        journalled.or_else(|| {
            self.of_parent(setting.thread, block.parent)
                .filter(|_| is_allocation)?
                .variable
        })
    }

    /// Whether the item is a part of a variable whose device address the program was given.
    pub fn is_taken(
        &mut self,
        lookups: &Lookups,
        thread: u32,
        taken: &record::AddressTaken,
    ) -> bool {
        let Some(list) = self
            .lists
            .get_mut(&(thread, taken.site))
            .filter(|_| taken.position != 0)
        else {
            return true;
        };
        let list = list.get(lookups.fortran_sites.contains(&taken.site));
        let Some(index) = list
            .items
            .iter()
            .position(|item| item.position == taken.position)
        else {
            return true;
        };
        let item = &list.items[index];
        let is_returned_with_it = |(other, meaning): (&MapItem, &map_items::Meaning)| {
            let is_namesake = other.name == item.name && item.name != TextId(0);
            let is_same_variable = meaning.variable == list.meanings[index].variable;
            other.has(RETURN_PARAM)
                && (is_same_variable || is_namesake || other.address == item.address)
        };
        list.oddity.is_some()
            || list
                .items
                .iter()
                .zip(&list.meanings)
                .any(is_returned_with_it)
    }

    fn of_parent(&self, thread: u32, parent: u64) -> Option<Purpose> {
        self.latest
            .get(&thread)
            .filter(|latest| latest.id == parent)
            .map(|latest| latest.purpose)
    }

    fn by_items(
        &mut self,
        setting: Setting,
        record: &record::DataOp,
        operation: DataOperation,
    ) -> Cause {
        // A journal that is damaged may lack the list.
        let Some(list) = self.lists.get_mut(&(setting.thread, record.site)) else {
            return Cause::default();
        };
        let is_fortran = setting.lookups.fortran_sites.contains(&record.site);
        let list = list.get(is_fortran);
        let host_address = if operation == DataOperation::FromDevice {
            record.destination
        } else {
            record.source
        };
        let served = list.serving(host_address, record.bytes);
        // The runtime sends a pointer from a buffer of its own. It does the same with the `firstprivate` variables that
        // it has packed, but allocates for those first.
        let is_packed = self
            .latest
            .get(&setting.thread)
            .is_some_and(|latest| latest.allocated_for == Some(host_address));
        let is_attachment = served.is_none()
            && operation == DataOperation::ToDevice
            && map_items::is_pointer_size(record.bytes, is_fortran)
            && !is_packed
            && list.strided().next().is_none();
        let role = if list.oddity.is_some() {
            Role::Unrecognized
        } else if is_attachment {
            Role::Attachment
        } else if served.is_some_and(|index| list.meanings[index].is_descriptor) {
            Role::Descriptor
        } else {
            Role::Variable
        };
        self.oddities.extend(list.oddity);
        let lookups = setting.lookups;
        let key = served.map(|index| {
            let first = &list.items[list.meanings[index].variable];
            lookups.item_key(record.site, first.position, first.name)
        });
        let purpose = Purpose {
            role: Some(role),
            variable: key.and_then(|key| lookups.variables.get(&key).copied()),
        };
        let clause = served
            .zip(key)
            .filter(|_| !list.is_tangled)
            .and_then(|(index, key)| {
                Some(Clause {
                    item: *lookups.item_indices.get(&key)?,
                    map_type: list.items[index].map_type as u16,
                })
            });
        Cause { purpose, clause }
    }

    /// An operation with no name of its own, or only a wrapper's, takes that of the buffer that holds one of its
    /// addresses.
    fn complete(&self, setting: Setting, site: u32, own: Purpose, addresses: [u64; 2]) -> Purpose {
        let Setting {
            catalogue,
            lookups,
            origin,
            ..
        } = setting;
        let is_runtimes = origin == Origin::Startup || lookups.runtime_sites.contains(&site);
        if is_runtimes || own.role == Some(Role::Runtime) {
            return Purpose {
                role: Some(Role::Runtime),
                variable: None,
            };
        }
        let of_buffer = || {
            addresses
                .iter()
                .find_map(|&address| self.buffers.variable_at(address))
        };
        let is_passed = |variable: &VariableId| lookups.passed_through.contains(variable);
        let variable = match own.variable {
            Some(own) if lookups.passed_through.is_empty() => Some(own),
            Some(own) if !is_passed(&own) => {
                let is_namesake = |other: &VariableId| {
                    is_passed(other) && without_origin(&catalogue[*other]) == catalogue[own]
                };
                of_buffer().filter(is_namesake).or(Some(own))
            }
            own => of_buffer().or(own),
        };
        Purpose {
            role: own.role,
            variable,
        }
    }
}

impl Lookups {
    /// A `position` of zero is not known.
    fn item_key(&self, site: u32, position: u32, name: TextId) -> (u32, ItemKey) {
        if position != 0 && self.fortran_sites.contains(&site) {
            (site, ItemKey::Position(position))
        } else {
            (site, ItemKey::Name(name))
        }
    }

    /// The variable of a site's item.
    pub fn variable(&self, site: u32, position: u32, name: TextId) -> Option<VariableId> {
        self.variables
            .get(&self.item_key(site, position, name))
            .copied()
    }
}
