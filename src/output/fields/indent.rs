//! The `callindent` field: the function that a branch enters or leaves, indented by its depth.

use super::text_cache::InstructionTexts;
use crate::code::InstructionRef;
use crate::frontend::{BranchFilter, BranchFlags, BranchSample, TraceEdge};
use crate::output::OutBuf;

/// Deeper calls are indented no further, so that runaway recursion does not square the output.
const DEEPEST: usize = 1024;

/// Writes the text of `callindent`.
#[derive(Default)]
pub struct CallIndent {
    names: InstructionTexts,
    /// The column's width. It follows the text in big steps, so that what comes after mostly lines up.
    width: usize,
}

/// Whether a filter takes the branch for its kind alone.
fn is_among(filter: BranchFilter, flags: BranchFlags) -> bool {
    filter.passes(BranchFlags { edge: TraceEdge::None, ..flags })
}

/// The depth of the function that a branch names. `open_calls` are those left after the branch.
pub fn depth(sample: &BranchSample<'_>, open_calls: usize) -> usize {
    open_calls + usize::from(is_among(BranchFilter::Returns, sample.flags))
}

/// The end of a branch that lies in the function that it enters or leaves.
pub fn named<'p>(&BranchSample { from, to, flags, .. }: &BranchSample<'p>) -> Option<InstructionRef<'p>> {
    if flags.edge == TraceEdge::Start || is_among(BranchFilter::Calls, flags) {
        to
    } else {
        from.filter(|_| flags.edge == TraceEdge::End || is_among(BranchFilter::Returns, flags))
    }
}

/// What opens the text of a start or an end of trace, and where that is. A start at a function's entry is a call.
fn edge_within_function<'p>(sample: &BranchSample<'p>) -> Option<(&'static str, InstructionRef<'p>)> {
    let is_entry = |site: &InstructionRef<'_>| {
        site.view.loaded_image.symbol(site.address()).is_some_and(|symbol| symbol.start == site.address())
    };
    match sample.flags.edge {
        TraceEdge::Start => Some(("[trace starts in ", sample.to.filter(|site| !is_entry(site))?)),
        TraceEdge::End => Some(("[trace stops in ", sample.from?)),
        TraceEdge::None => None,
    }
}

impl CallIndent {
    /// Unless the line `has_flags`, which say so, the start and the end of trace are marked as not being calls.
    pub fn write(&mut self, out: &mut OutBuf, sample: &BranchSample<'_>, open_calls: usize, has_flags: bool) {
        let start = out.len();
        let edge = edge_within_function(sample).filter(|_| !has_flags);
        if let Some(site) = edge.map(|(_, site)| site).or(named(sample)) {
            let depth = if edge.is_some() { open_calls + 1 } else { depth(sample, open_calls) };
            out.fill(b' ', 4 * depth.min(DEEPEST));
            out.push(edge.map_or("", |(opening, _)| opening));
            self.names.write(out, &site, |text| match site.view.loaded_image.symbol(site.address()) {
                Some(symbol) => text.push(symbol.name),
                None => text.push_hex_column(site.address().0),
            });
            out.push(edge.map_or("", |_| "]"));
        }
        let len = out.len() - start;
        if len > self.width || (len > 0 && len + 52 < self.width) {
            self.width = (len + 4).next_multiple_of(32);
        }
        out.fill(b' ', self.width - len);
    }
}
