//! How many calls each function had, and how long they took.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::distribution::Distribution;
use super::{Call, CallEnd, CallSink, of_track};
use crate::analysis::call_tree::PlaceId;
use crate::analysis::timeline::{Reading, TimeAxis};

/// The calls of one function. The lengths are on the summary's axis, and of whole calls only.
pub struct FunctionSummary {
    pub function: PlaceId,
    /// The calls whose start and end are both in the trace, and the others.
    pub whole_calls: u64,
    pub partial_calls: u64,
    /// Of all calls. Recursion counts once.
    pub total: Reading,
    pub median: Option<u64>,
    pub percentile_99: Option<u64>,
    pub longest: Option<u64>,
}

struct FunctionCalls {
    summary: FunctionSummary,
    lengths: Distribution,
}

/// Sums up calls by their function.
pub struct CallSummary {
    axis: TimeAxis,
    /// By [`PlaceId::index`].
    functions: Vec<Option<FunctionCalls>>,
    /// For each track, how many calls of each function are open.
    open: Vec<FxHashMap<PlaceId, u32>>,
}

impl CallSummary {
    pub fn new(axis: TimeAxis) -> Self {
        Self { axis, functions: Vec::new(), open: Vec::new() }
    }

    /// The largest total comes first.
    pub fn into_rows(self) -> Vec<FunctionSummary> {
        let finish = |FunctionCalls { summary, lengths }| FunctionSummary {
            median: lengths.percentile(50),
            percentile_99: lengths.percentile(99),
            ..summary
        };
        let mut rows: Vec<_> = self.functions.into_iter().flatten().map(finish).collect();
        rows.sort_by_key(|row| Reverse(row.total.on(self.axis)));
        rows
    }
}

impl FunctionCalls {
    fn new(function: PlaceId) -> Self {
        let summary = FunctionSummary {
            function,
            whole_calls: 0,
            partial_calls: 0,
            total: Reading::default(),
            median: None,
            percentile_99: None,
            longest: None,
        };
        Self { summary, lengths: Distribution::default() }
    }
}

impl<'p, Names> CallSink<'p, Names> for CallSummary {
    #[inline]
    fn begin(&mut self, call: &Call<'p>, _: &Names) {
        *of_track(&mut self.open, call.track).entry(call.start.function).or_default() += 1;
    }

    #[inline]
    fn end(&mut self, call: &Call<'p>, end: CallEnd) {
        let function = call.start.function;
        self.functions.resize_with(self.functions.len().max(function.index() + 1), || None);
        let FunctionCalls { summary, lengths } =
            self.functions[function.index()].get_or_insert_with(|| FunctionCalls::new(function));
        let open = of_track(&mut self.open, call.track).entry(function).or_default();
        *open -= 1;
        if *open == 0 {
            summary.total += end.cost;
        }
        if call.start.is_seen && end.is_seen {
            let length = end.cost.on(self.axis);
            summary.whole_calls += 1;
            summary.longest = summary.longest.max(Some(length));
            lengths.add(length);
        } else {
            summary.partial_calls += 1;
        }
    }
}
