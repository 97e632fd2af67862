//! A map for what is open at a moment, which is mostly one or two things that soon end.

use rustc_hash::FxBuildHasher;

/// A list while it has few entries, since adding to a hash table and taking from it cost several times as much. It
/// becomes a hash table once it has more.
pub type SmallMap<Key, Value> = halfbrown::SizedHashMap<Key, Value, FxBuildHasher, 16>;
