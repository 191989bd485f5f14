//! Bytes that many owners share without copying.

use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

/// A part of a mapped file or of a buffer, cheap to clone.
#[derive(Clone)]
pub struct SharedBytes {
    whole: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl SharedBytes {
    pub fn new(whole: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let range = 0..whole.as_ref().len();
        Self { whole: Arc::new(whole), range }
    }

    /// The bytes in `range`, or `None` if it reaches past the end.
    pub fn part(&self, range: Range<usize>) -> Option<Self> {
        (range.start <= range.end && range.end <= self.range.len()).then(|| Self {
            whole: Arc::clone(&self.whole),
            range: self.range.start + range.start..self.range.start + range.end,
        })
    }

    /// As much of the `size` bytes at `offset` as there is.
    pub fn at_most(&self, offset: u64, size: u64) -> Option<Self> {
        let end = offset.saturating_add(size).min(self.range.len() as u64);
        self.part(usize::try_from(offset).ok()?..end as usize)
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.whole).as_ref()[self.range.clone()]
    }
}

impl fmt::Debug for SharedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bytes({})", self.range.len())
    }
}

/// The text at the start of `bytes`, as C ends it.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    memchr::memchr(0, bytes).map_or(bytes, |end| &bytes[..end])
}
