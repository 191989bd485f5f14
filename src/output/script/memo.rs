//! Keeps what was worked out about each instruction, in bounded memory.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::base::Address;
use crate::code::Location;
use crate::code::{BlockId, InstructionRef, ViewId};
use crate::output::OutBuf;

// Past any of these, a memo starts afresh.
const MOST_KEYS: usize = 400_000;
const MOST_INSTRUCTIONS: usize = 2 << 20;
const MOST_BYTES: usize = 64 << 20;

pub type LocationKey = (usize, Address);

/// A placement stays where it is for as long as the program does, so its address identifies it.
#[inline]
pub fn location_key(location: Location<'_>) -> LocationKey {
    (location.loaded_image.map_or(0, |loaded_image| std::ptr::from_ref(loaded_image).addr()), location.address)
}

pub trait Remember<K, V>: Default {
    fn get(&mut self, key: K, work_out: impl FnOnce() -> V) -> V;
}

pub struct Memo<K, V>(FxHashMap<K, V>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Eq + Hash, V: Copy> Remember<K, V> for Memo<K, V> {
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

/// A block's instructions lie side by side, so only the first of them costs a search.
#[derive(Default)]
pub struct SiteMemo<V> {
    /// The place in `values` of each block's first instruction.
    blocks: Memo<(ViewId, BlockId), u32>,
    latest: Option<((ViewId, BlockId), u32)>,
    values: Vec<Option<V>>,
}

impl<V: Copy + Default> Remember<&InstructionRef<'_>, V> for SiteMemo<V> {
    #[inline]
    fn get(&mut self, site: &InstructionRef<'_>, work_out: impl FnOnce() -> V) -> V {
        let block = (site.view.id, site.block);
        let first = match self.latest {
            Some((latest, first)) if latest == block => first,
            _ => {
                if self.values.len() > MOST_INSTRUCTIONS {
                    *self = Self::default();
                }
                let first = self.blocks.get(block, || {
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

/// A text's start and length.
type Span = (u32, u32);

#[derive(Default)]
pub struct Texts<M> {
    spans: M,
    texts: OutBuf,
}

pub type TextMemo<K> = Texts<Memo<K, Span>>;
pub type SiteTexts = Texts<SiteMemo<Span>>;

impl<M> Texts<M> {
    /// Appends what `render` appends for this key.
    #[inline]
    pub fn write<K>(&mut self, out: &mut OutBuf, key: K, render: impl FnOnce(&mut OutBuf))
    where
        M: Remember<K, Span>,
    {
        if self.texts.len() > MOST_BYTES {
            self.spans = M::default();
            self.texts.clear();
        }
        let (start, len) = self.spans.get(key, || {
            let start = self.texts.len();
            render(&mut self.texts);
            (start as u32, (self.texts.len() - start) as u32)
        });
        out.push_from::<128>(&self.texts, start as usize, len as usize);
    }
}
