//! Keeps text that has been rendered once, in bounded memory.

use crate::frontend::{InstructionMemo, KeyedMemo, Memo};
use crate::output::OutBuf;

/// Past this many bytes a cache starts afresh.
const MOST_BYTES: usize = 64 << 20;

/// Where a text lies in its cache.
#[derive(Clone, Copy, Default)]
pub struct TextSpan {
    start: u32,
    len: u32,
}

/// Texts that lie side by side in one buffer, and a memo of their places.
#[derive(Default)]
pub struct TextCache<M> {
    spans: M,
    texts: OutBuf,
}

/// A text for each key.
pub type KeyedTexts<K> = TextCache<KeyedMemo<K, TextSpan>>;
/// A text for each instruction.
pub type InstructionTexts = TextCache<InstructionMemo<TextSpan>>;

impl<M> TextCache<M> {
    /// Appends what `render` appends for this key.
    #[inline]
    pub fn write<K>(&mut self, out: &mut OutBuf, key: K, render: impl FnOnce(&mut OutBuf))
    where
        M: Memo<K, TextSpan>,
    {
        if self.texts.len() > MOST_BYTES {
            self.spans = M::default();
            self.texts.clear();
        }
        let span = self.spans.get(key, || {
            let start = self.texts.len();
            render(&mut self.texts);
            TextSpan { start: start as u32, len: (self.texts.len() - start) as u32 }
        });
        out.push_from::<128>(&self.texts, span.start as usize, span.len as usize);
    }
}
