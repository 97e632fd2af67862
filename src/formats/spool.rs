//! Keeps many lists that grow side by side in one temporary file, with little memory for each.

use bytemuck::Pod;
use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::Path,
};

/// How many items of a list go to the file together.
const BLOCK_ITEMS: usize = 128;

struct List<Item> {
    /// The offsets of the list's blocks in the file.
    blocks: Vec<u64>,
    /// The items after those blocks.
    tail: Vec<Item>,
}

pub struct Spool<Item> {
    file: File,
    file_bytes: u64,
    lists: Vec<List<Item>>,
}

impl<Item: Pod> Spool<Item> {
    pub fn new_in(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            file: tempfile::tempfile_in(folder)?,
            file_bytes: 0,
            lists: Vec::new(),
        })
    }

    /// Lists are numbered from zero, in the order in which they are added.
    pub fn add_list(&mut self) {
        self.lists.push(List {
            blocks: Vec::new(),
            tail: Vec::new(),
        });
    }

    pub fn push(&mut self, list: usize, item: Item) -> io::Result<()> {
        let List { blocks, tail } = &mut self.lists[list];
        tail.push(item);
        if tail.len() == BLOCK_ITEMS {
            self.file.write_all(bytemuck::cast_slice(tail))?;
            blocks.push(self.file_bytes);
            self.file_bytes += size_of_val(&tail[..]) as u64;
            tail.clear();
        }
        Ok(())
    }

    /// Passes on a list's items, in order.
    pub fn replay(
        &self,
        list: usize,
        mut visit: impl FnMut(&Item) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut block = [Item::zeroed(); BLOCK_ITEMS];
        for offset in &self.lists[list].blocks {
            self.file
                .read_exact_at(bytemuck::cast_slice_mut(&mut block), *offset)?;
            block.iter().try_for_each(&mut visit)?;
        }
        self.lists[list].tail.iter().try_for_each(visit)
    }
}
