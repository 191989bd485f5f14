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

impl CallIndent {
    pub fn write(&mut self, out: &mut OutBuf, sample: &BranchSample<'_>, open_calls: usize) {
        let start = out.len();
        if let Some(site) = named(sample) {
            out.fill(b' ', 4 * depth(sample, open_calls).min(DEEPEST));
            self.names.write(out, &site, |text| match site.view.loaded_image.symbol(site.address()) {
                Some(symbol) => text.push(symbol.name),
                None => text.push_hex_column(site.address().0),
            });
        }
        let len = out.len() - start;
        if len > self.width || (len > 0 && len + 52 < self.width) {
            self.width = (len + 4).next_multiple_of(32);
        }
        out.fill(b' ', self.width - len);
    }
}
