//! The short form of a record that is like an earlier one in its chunk, its original. A loop's records differ only in
//! their first words, so a launch takes seven words in all.
//!
//! | Bits of a repeat's first word | What |
//! | --- | --- |
//! | 0 to 28 | how much later its time is than the original's |
//! | 29 to 41 | how much greater its id is |
//! | 42 to 48 | by how much its parent's id is less than its own, or zero for the original's parent |
//! | 49 to 61 | the original's place in the chunk, in words |
//! | 62 | whether a word of stamps follows: how much later its start is than the original's, and above that its duration |
//! | 63 | one, which no whole record has there |
//!
//! An original is a whole record with [`ORIGINAL`] in its kind. So a chunk can be read without any other.

use super::layout::WORD;
use crate::sys::hashing;

pub(super) const ORIGINAL: u32 = 1 << 31;

const TIME_BITS: u32 = 29;
const ID_BITS: u32 = 13;
const PARENT_BITS: u32 = 7;
const PLACE_BITS: u32 = 13;
const ID_SHIFT: u32 = TIME_BITS;
const PARENT_SHIFT: u32 = ID_SHIFT + ID_BITS;
const PLACE_SHIFT: u32 = PARENT_SHIFT + PARENT_BITS;
const HAS_STAMPS: u64 = 1 << 62;
const IS_REPEAT: u64 = 1 << 63;

/// Which of a record's first words may differ from its original's.
#[derive(Clone, Copy, PartialEq)]
pub enum Varying {
    /// The time and the id.
    Id,
    /// The time, the id and the parent.
    Parent,
    /// The time, the id, a start and an end.
    Stamps,
}

impl Varying {
    pub(super) const fn word_count(self) -> usize {
        match self {
            Self::Id => 2,
            Self::Parent => 3,
            Self::Stamps => 4,
        }
    }
}

/// The first word is zero for a whole record.
#[derive(Clone, Copy, Default)]
pub(super) struct Repeat {
    pub first_word: u64,
    pub stamps: u64,
}

/// How many bytes of its chunk the record with this first word takes.
#[inline]
pub(super) fn stored_length(first_word: u64) -> usize {
    if !is_repeat(first_word) {
        (first_word >> 32) as usize
    } else if first_word & HAS_STAMPS == 0 {
        WORD
    } else {
        2 * WORD
    }
}

#[inline]
pub(super) fn is_repeat(first_word: u64) -> bool {
    first_word & IS_REPEAT != 0
}

impl Repeat {
    /// `None` if the record's first words are too far from the original's, which is `place` words into the chunk.
    #[inline(always)]
    pub fn of(varying: Varying, record: [u64; 4], original: [u64; 4], place: u16) -> Option<Self> {
        let fits = |number: u64, bits: u32| (number < 1 << bits).then_some(());
        let time_step = record[0].wrapping_sub(original[0]);
        let id_step = record[1].wrapping_sub(original[1]);
        fits(time_step, TIME_BITS)?;
        fits(id_step, ID_BITS)?;
        let mut repeat = Self {
            first_word: IS_REPEAT
                | u64::from(place) << PLACE_SHIFT
                | id_step << ID_SHIFT
                | time_step,
            stamps: 0,
        };
        if varying == Varying::Parent && record[2] != original[2] {
            let distance = record[1].wrapping_sub(record[2]);
            (1..1 << PARENT_BITS).contains(&distance).then_some(())?;
            repeat.first_word |= distance << PARENT_SHIFT;
        } else if varying == Varying::Stamps {
            let start_step = record[2].wrapping_sub(original[2]);
            let duration = record[3].wrapping_sub(record[2]);
            fits(start_step | duration, 32)?;
            repeat.first_word |= HAS_STAMPS;
            repeat.stamps = duration << 32 | start_step;
        }
        Some(repeat)
    }

    #[inline]
    fn field(self, shift: u32, bits: u32) -> u64 {
        self.first_word >> shift & ((1 << bits) - 1)
    }

    /// The original's position in the chunk.
    #[inline]
    pub fn original_position(self) -> usize {
        self.field(PLACE_SHIFT, PLACE_BITS) as usize * WORD
    }

    #[inline]
    pub fn time_step(self) -> u64 {
        self.field(0, TIME_BITS)
    }

    /// Makes the original's first words this record's.
    #[inline(always)]
    pub fn apply(self, varying: Varying, words: &mut [u64]) {
        words[0] = words[0].wrapping_add(self.time_step());
        words[1] = words[1].wrapping_add(self.field(ID_SHIFT, ID_BITS));
        let distance = self.field(PARENT_SHIFT, PARENT_BITS);
        if varying == Varying::Parent && distance != 0 {
            words[2] = words[1].wrapping_sub(distance);
        } else if varying == Varying::Stamps {
            words[2] = words[2].wrapping_add(self.stamps & u64::from(u32::MAX));
            words[3] = words[2].wrapping_add(self.stamps >> 32);
        }
    }
}

const ORIGINALS_BITS: u32 = 10;

/// The places of a chunk's latest originals, in words, by a hash of what their repeats share. Zero is the chunk's header.
pub(super) struct Originals(Box<[u16; 1 << ORIGINALS_BITS]>);

impl Originals {
    pub fn new() -> Self {
        Self(Box::new([0; _]))
    }

    pub fn clear(&mut self) {
        self.0.fill(0);
    }

    #[inline(always)]
    pub fn place_for(&mut self, kind: u32, shared_words: &[u64]) -> &mut u16 {
        // The rotation tells a copy from the one that goes the other way.
        let folded = shared_words
            .iter()
            .fold(u64::from(kind), |hash, word| hash.rotate_left(11) ^ word);
        &mut self.0[hashing::place_of(folded, ORIGINALS_BITS)]
    }
}
