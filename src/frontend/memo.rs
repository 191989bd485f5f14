//! Keeps what was worked out about each thread or instruction, in bounded memory.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::base::Address;
use crate::code::{BlockId, CodeId, InstructionRef, ViewId};

// Past either of these, a memo starts afresh.
const MOST_KEYS: usize = 400_000;
const MOST_INSTRUCTIONS: usize = 2 << 20;

/// Works a value out once for each key, though it may forget.
pub trait Memo<K, V>: Default {
    fn get(&mut self, key: K, work_out: impl FnOnce() -> V) -> V;
}

/// A memo for any key that can be hashed.
pub struct KeyedMemo<K, V>(FxHashMap<K, V>);

impl<K, V> Default for KeyedMemo<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Eq + Hash, V: Copy> Memo<K, V> for KeyedMemo<K, V> {
    #[inline]
    fn get(&mut self, key: K, work_out: impl FnOnce() -> V) -> V {
        if let Some(&value) = self.0.get(&key) {
            return value;
        }
        if self.0.len() >= MOST_KEYS {
            self.0.clear();
        }
        *self.0.entry(key).or_insert_with(work_out)
    }
}

/// A memo for instructions. Those of a block lie side by side, so only the first of them costs a search.
///
/// Processes that have the same code at the same address share its values.
#[derive(Default)]
pub struct InstructionMemo<V> {
    /// The place in `values` of each block's first instruction.
    blocks: KeyedMemo<(CodeId, Address, BlockId), u32>,
    latest: Option<((ViewId, BlockId), u32)>,
    values: Vec<Option<V>>,
}

impl<V: Copy + Default> Memo<&InstructionRef<'_>, V> for InstructionMemo<V> {
    #[inline]
    fn get(&mut self, site: &InstructionRef<'_>, work_out: impl FnOnce() -> V) -> V {
        let block = (site.view.id, site.block);
        let first = match self.latest {
            Some((latest, first)) if latest == block => first,
            _ => {
                if self.values.len() > MOST_INSTRUCTIONS {
                    *self = Self::default();
                }
                let first = self.blocks.get((site.view.code_id, site.view.start, site.block), || {
                    let first = self.values.len();
                    self.values.resize(first + site.view.table.block(site.block).instructions() as usize, None);
                    first as u32
                });
                self.latest.insert((block, first)).1
            }
        };
        *self.values[(first + site.index) as usize].get_or_insert_with(work_out)
    }
}
