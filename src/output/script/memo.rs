//! Keeps what was worked out about each instruction, in bounded memory.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::columns::Location;
use crate::base::Address;
use crate::code::{BlockId, Site, ViewId};
use crate::output::Text;

/// With this many entries, or this much text, a memo starts afresh.
const MOST_ENTRIES: usize = 200_000;
const MOST_BYTES: usize = 24 << 20;

pub type SiteKey = (ViewId, BlockId, u32);
pub type LocationKey = (usize, Address);

#[inline]
pub fn site_key(site: &Site<'_>) -> SiteKey {
    (site.view.id, site.block, site.index)
}

/// A placement stays where it is for as long as the program does, so its address identifies it.
#[inline]
pub fn location_key(location: Location<'_>) -> LocationKey {
    (location.placement.map_or(0, |placement| std::ptr::from_ref(placement).addr()), location.address)
}

pub struct Memo<K, V>(FxHashMap<K, V>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Eq + Hash, V: Copy> Memo<K, V> {
    #[inline]
    pub fn get(&mut self, key: K, work_out: impl FnOnce() -> V) -> V {
        if let Some(&value) = self.0.get(&key) {
            return value;
        }
        if self.0.len() >= MOST_ENTRIES {
            self.0.clear();
        }
        *self.0.entry(key).or_insert_with(work_out)
    }
}

pub struct TextMemo<K> {
    /// Each text's start and length.
    spans: Memo<K, (usize, usize)>,
    texts: Text,
}

impl<K> Default for TextMemo<K> {
    fn default() -> Self {
        Self { spans: Memo::default(), texts: Text::default() }
    }
}

impl<K: Eq + Hash> TextMemo<K> {
    /// Appends what `render` appends for this key.
    #[inline]
    pub fn write(&mut self, out: &mut Text, key: K, render: impl FnOnce(&mut Text)) {
        if self.texts.len() > MOST_BYTES {
            self.spans.0.clear();
            self.texts.clear();
        }
        let (start, len) = self.spans.get(key, || {
            let start = self.texts.len();
            render(&mut self.texts);
            (start, self.texts.len() - start)
        });
        out.push_from::<96>(&self.texts, start, len);
    }
}
