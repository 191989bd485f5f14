//! The text of the `srccode` field: a line of source, whenever a thread moves to another.

use rustc_hash::FxHashMap;

use super::text_cache::KeyedTexts;
use super::view::SampleView;
use crate::code::Location;
use crate::frontend::{InstructionMemo, Memo};
use crate::image::SourceLine;
use crate::output::OutBuf;
use crate::queue::ThreadKey;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LineId(usize);

/// Knows which line of source each thread was last shown on.
#[derive(Default)]
pub struct SourceListing {
    /// A number for each line that has been met and can be read.
    ids: FxHashMap<SourceLine, LineId>,
    lines: InstructionMemo<Option<LineId>>,
    texts: KeyedTexts<LineId>,
    last_shown: FxHashMap<ThreadKey, LineId>,
}

impl SourceListing {
    /// Ends the sample's own line and appends the line of source, if the thread has moved to it.
    pub fn write(&mut self, out: &mut OutBuf, view: &SampleView<'_>) {
        let sources = &view.style.sources;
        let source_line = || view.location().and_then(Location::source_line);
        let mut identify = || {
            let line = source_line().filter(|line| sources.text(line).is_some())?;
            let next = LineId(self.ids.len());
            Some(*self.ids.entry(line).or_insert(next))
        };
        let id = match view.instruction() {
            Some(site) => self.lines.get(site, identify),
            None => identify(),
        };
        let Some(id) = id else { return };
        if self.last_shown.insert(view.context.thread_key(), id) != Some(id) {
            self.texts.write(out, id, |text| {
                if let Some(line) = source_line() {
                    write!(text, "\n|{:<8} {}", line.line, sources.text(&line).unwrap_or_default());
                }
            });
        }
    }
}
