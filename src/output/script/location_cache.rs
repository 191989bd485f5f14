//! Each instruction's `sym+off (dso)`, rendered once and kept with its block.

use super::{Fields, columns};
use crate::code::Site;
use crate::output::Text;

/// Past this many bytes the cache starts afresh.
const MOST_BYTES: usize = 24 << 20;

#[derive(Default)]
pub struct LocationCache {
    /// By family of views and by block, the place in `spans` of the block's first instruction, or 0.
    blocks: Vec<Vec<u32>>,
    spans: Vec<Span>,
    text: Text,
}

/// A place in the text. Nothing is rendered at 0.
#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    len: u32,
}

impl LocationCache {
    /// Appends the address and its description. `fields` must be the same in every call.
    #[inline(always)]
    pub fn write(&mut self, out: &mut Text, fields: Fields, site: &Site<'_>) {
        out.push_hex_column(site.address().0);
        let first = self.blocks.get(site.view.family).and_then(|blocks| blocks.get(site.block.index()));
        let span = match first.filter(|&&first| first != 0).map(|&first| self.spans[(first + site.index) as usize]) {
            Some(span) if span.start != 0 => span,
            _ => self.render(fields, *site),
        };
        out.push_from::<80>(&self.text, span.start as usize, span.len as usize);
    }

    #[cold]
    fn render(&mut self, fields: Fields, site: Site<'_>) -> Span {
        if self.spans.is_empty() || self.text.len() + size_of_val(&self.spans[..]) > MOST_BYTES {
            self.blocks.clear();
            self.spans = vec![Span::default()];
            self.text.clear();
            self.text.push(" ");
        }
        let (family, block) = (site.view.family, site.block.index());
        self.blocks.resize(self.blocks.len().max(family + 1), Vec::new());
        let blocks = &mut self.blocks[family];
        blocks.resize(blocks.len().max(block + 1), 0);
        if blocks[block] == 0 {
            blocks[block] = self.spans.len() as u32;
            let instructions = site.view.table.block(site.block).instructions();
            self.spans.resize(self.spans.len() + instructions as usize, Span::default());
        }
        let start = self.text.len();
        columns::description(&mut self.text, fields, site.into());
        let span = Span { start: start as u32, len: (self.text.len() - start) as u32 };
        self.spans[(blocks[block] + site.index) as usize] = span;
        span
    }
}
