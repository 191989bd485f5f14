//! Decodes a whole trace into a sink that follows calls.

use std::io;
use std::num::NonZeroUsize;

use super::progress::Progress;
use crate::analysis::call_tree::{CallSink, Replay};
use crate::decode::DecodeInput;
use crate::queue::DecodeTotals;
use crate::workers::Workers;

/// Calls `between` after each turn of the drain, and stops at its first error.
pub fn replay<'p, Sink: CallSink<'p>>(
    trace: &'p DecodeInput,
    jobs: NonZeroUsize,
    sink: &mut Sink,
    mut between: impl FnMut(&mut Sink) -> io::Result<()>,
) -> io::Result<DecodeTotals> {
    Workers::scoped(jobs, |workers| {
        let (mut drain, mut replay) = (trace.drain(workers, trace.natural_order()), Replay::new(&trace.program));
        let mut progress = Progress::new(&trace.recording);
        while drain.turn(|turn| replay.play(turn, sink)).is_some() {
            progress.update(drain.supply().bytes_done());
            between(sink)?;
        }
        Ok(drain.supply().totals().clone())
    })
}
