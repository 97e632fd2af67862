//! A record as it lies in a chunk, and the macros that declare records.

use super::{
    layout::WORD,
    repeats::{self, ORIGINAL, Repeat, Varying},
};
use bytemuck::Pod;

pub trait Record: Pod {
    const KIND: u32;
    /// `None` for a record that is always stored whole.
    const VARYING: Option<Varying>;
}

#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    pub kind: u32,
    /// What follows the word with the kind and the length. For a repeat, this is its original's.
    body: &'a [u8],
    repeat: Repeat,
}

#[inline(always)]
fn word_at(chunk: &[u8], position: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*chunk.get(position..)?.first_chunk()?))
}

impl<'a> RawRecord<'a> {
    /// The record at a position in a chunk. `None` at the end of the chunk's records, or if the record is impossible.
    #[inline(always)]
    pub(super) fn at(chunk: &'a [u8], position: usize) -> Option<Self> {
        let mut first_word = word_at(chunk, position)?;
        let mut repeat = Repeat::default();
        let mut body_start = position + WORD;
        if repeats::is_repeat(first_word) {
            repeat.first_word = first_word;
            if repeats::stored_length(first_word) > WORD {
                repeat.stamps = word_at(chunk, position + WORD)?;
            }
            first_word = word_at(&chunk[..position], repeat.original_position())?;
            body_start = repeat.original_position() + WORD;
            if first_word as u32 & ORIGINAL == 0 {
                return None;
            }
        }
        let length = (first_word >> 32) as usize;
        if !length.is_multiple_of(WORD) {
            return None;
        }
        Some(Self {
            kind: first_word as u32 & !ORIGINAL,
            body: chunk.get(body_start..body_start - WORD + length)?,
            repeat,
        })
    }

    /// How many bytes of its chunk the record takes.
    #[inline]
    pub(super) fn length(&self) -> usize {
        match self.repeat.first_word {
            0 => WORD + self.body.len(),
            first_word => repeats::stored_length(first_word),
        }
    }

    #[inline(always)]
    pub fn read<R: Record>(&self) -> R {
        let mut record = self.read_body();
        if let Some(varying) = R::VARYING.filter(|_| self.repeat.first_word != 0) {
            self.repeat.apply(
                varying,
                bytemuck::cast_slice_mut(std::slice::from_mut(&mut record)),
            );
        }
        record
    }

    /// Fields that are missing read as zero: the writer's version did not have them yet, or it left zeros off.
    #[inline]
    fn read_body<R: Record>(&self) -> R {
        if let Some(whole) = self.body.get(..size_of::<R>()) {
            return bytemuck::pod_read_unaligned(whole);
        }
        let mut record = R::zeroed();
        let (stored_words, _) = self.body.as_chunks::<WORD>();
        let (words, _) = bytemuck::bytes_of_mut(&mut record).as_chunks_mut::<WORD>();
        for (index, word) in words.iter_mut().enumerate() {
            *word = stored_words.get(index).copied().unwrap_or_default();
        }
        record
    }

    /// The text that follows the structure `R`, up to `length` bytes.
    pub fn tail<R: Record>(&self, length: u32) -> &'a [u8] {
        let tail = self.body.get(size_of::<R>()..).unwrap_or_default();
        &tail[..tail.len().min(length as usize)]
    }

    /// The first word of the body, which for an event is its time.
    #[inline]
    pub fn time(&self) -> u64 {
        word_at(self.body, 0)
            .unwrap_or(0)
            .wrapping_add(self.repeat.time_step())
    }
}

/// The field of `$record` that has the wanted name, or zero if its list of fields has no such name.
macro_rules! field_or_zero {
    (id of $record:ident in id $($rest:ident)*) => { $record.id };
    (parent of $record:ident in parent $($rest:ident)*) => { $record.parent };
    (site of $record:ident in site $($rest:ident)*) => { $record.site };
    (length of $record:ident in length $($rest:ident)*) => { $record.length };
    ($wanted:ident of $record:ident in $other:ident $($rest:ident)*) => {
        field_or_zero!($wanted of $record in $($rest)*)
    };
    ($wanted:ident of $record:ident in) => {{ _ = $record; 0 }};
}

/// Declares a group of records. Each gets a structure, which is also its encoding, and a variant of the group's
/// enumeration, which `decode` makes from a raw record. One with a [`Varying`] in brackets may be stored as a repeat.
macro_rules! records {
    (
        $(#[$group_doc:meta])*
        enum $group:ident;
        $($(#[$doc:meta])* $kind:literal => $name:ident $([$varying:ident])? { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*
    ) => {
        $(
            $(#[$doc])*
            #[repr(C)]
            #[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
            pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

            impl $crate::journal::raw::Record for $name {
                const KIND: u32 = $kind;
                const VARYING: Option<$crate::journal::repeats::Varying> =
                    [$(Some($crate::journal::repeats::Varying::$varying),)? None][0];
            }
        )*

        $(#[$group_doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum $group { $($name($name),)* }

        impl $group {
            /// `None` for a record of another group, or of a newer hsaprof.
            #[inline(always)]
            pub fn decode(raw: $crate::journal::raw::RawRecord) -> Option<Self> {
                match raw.kind {
                    $($kind => Some(Self::$name(raw.read())),)*
                    _ => None,
                }
            }
        }
    };
}

/// What the reader needs of every record that opens an event. A field that the record lacks is zero.
#[derive(Clone, Copy)]
pub struct EventHeader {
    pub time: u64,
    pub id: u64,
    pub parent: u64,
    pub site: u32,
}

/// [`records`] for those that open an event. `awaits closer if` tells which of them a later record ends. A field
/// named `length` is that of a text after the record.
macro_rules! opening_records {
    (
        $(#[$group_doc:meta])*
        enum $group:ident;
        $(
            $(#[$doc:meta])* $kind:literal => $name:ident $([$varying:ident])? { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }
            $(awaits closer if $awaits:expr;)?
        )*
    ) => {
        records! {
            $(#[$group_doc])*
            enum $group;
            $($(#[$doc])* $kind => $name $([$varying])? { $($(#[$field_doc])* $field: $type,)* })*
        }

        impl $group {
            #[inline(always)]
            pub fn header(&self) -> $crate::journal::raw::EventHeader {
                match self {
                    $(Self::$name(record) => $crate::journal::raw::EventHeader {
                        time: record.time,
                        id: field_or_zero!(id of record in $($field)*),
                        parent: field_or_zero!(parent of record in $($field)*),
                        site: field_or_zero!(site of record in $($field)*),
                    },)*
                }
            }

            #[inline(always)]
            pub fn awaits_closer(&self) -> bool {
                match self {
                    $(Self::$name(_record) => false $(|| ($awaits as fn(&$name) -> bool)(_record))?,)*
                }
            }

            /// The text that follows this record in `raw`, from which it was decoded.
            #[inline(always)]
            pub fn text<'a>(&self, raw: $crate::journal::raw::RawRecord<'a>) -> &'a [u8] {
                match self {
                    $(Self::$name(record) => match field_or_zero!(length of record in $($field)*) {
                        0 => &[],
                        length => raw.tail::<$name>(length),
                    },)*
                }
            }
        }
    };
}

pub(super) use field_or_zero;
pub(super) use opening_records;
pub(super) use records;
