//! The `srccode` field: a line of source, whenever a thread moves to another.

use rustc_hash::FxHashMap;

use super::Sources;
use super::columns::{self};
use super::memo::{Remember, SiteMemo, TextMemo};
use crate::base::Tid;
use crate::code::InstructionRef;
use crate::code::Location;
use crate::image::SourceLine;
use crate::output::OutBuf;

#[derive(Clone, Copy, PartialEq, Eq)]
struct LineId(usize);

#[derive(Default)]
pub struct Listing {
    /// A number for each line that has been met and can be read.
    ids: FxHashMap<SourceLine, LineId>,
    lines: SiteMemo<Option<LineId>>,
    texts: TextMemo<usize>,
    last_shown: FxHashMap<Tid, LineId>,
}

impl Listing {
    pub fn write(&mut self, out: &mut OutBuf, sources: &Sources, tid: Tid, site: &InstructionRef<'_>) {
        let location = Location::from(*site);
        let identify = || {
            let (line, next) =
                (location.source_line().filter(|line| sources.text(line).is_some())?, LineId(self.ids.len()));
            Some(*self.ids.entry(line).or_insert(next))
        };
        let Some(id) = self.lines.get(site, identify) else { return };
        if self.last_shown.insert(tid, id) != Some(id) {
            self.texts.write(out, id.0, |text| {
                if let Some(line) = location.source_line() {
                    columns::source_code(text, &line, &sources.text(&line).unwrap_or_default());
                }
            });
        }
    }
}
