//! One trace source's way from bytes to queue packets.

use super::follow::{Follower, FollowerConfig, FollowerOutput, PathCache, SuspendedFollower, Workspace};
use super::protocol::ElementDecoder;
use crate::code::ViewId;
use crate::queue::LossCause;

/// A fragment may start with as many bytes that cannot be read as lie between two sync points, and this many more.
/// Any more is a loss.
const SYNC_SLACK: u64 = 256;

/// The protocol decoder and the follower of one trace source, joined.
#[derive(Clone)]
pub struct SourceDecoder<'p> {
    decoder: ElementDecoder,
    follower: Follower<'p>,
    /// The bytes before the first sync point, until one is found.
    unsynced: Option<u64>,
    usual_unsynced: u64,
}

/// Equal decoders make the same packets of whatever follows.
impl PartialEq for SourceDecoder<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.decoder == other.decoder && self.follower == other.follower
    }
}

impl<'p> SourceDecoder<'p> {
    pub fn new(config: FollowerConfig<'p>) -> Self {
        Self {
            decoder: ElementDecoder::new(config.protocol),
            follower: Follower::new(config),
            unsynced: Some(0),
            usual_unsynced: config.protocol.sync_distance() + SYNC_SLACK,
        }
    }

    /// Starts a fragment, or what follows a barrier.
    pub fn start(
        config: FollowerConfig<'p>,
        follows_gap: bool,
        paths: &mut PathCache,
        output: &mut FollowerOutput,
    ) -> Self {
        let mut source = Self::new(config);
        let mut workspace = Workspace { paths, output, reader: None };
        let mut walker = source.follower.walker(&mut workspace);
        if follows_gap {
            walker.report(LossCause::Truncated);
        } else {
            walker.pause();
            walker.start_of_fragment();
        }
        source
    }

    /// Decodes the next bytes, with the code that the program has.
    pub fn feed(&mut self, bytes: &[u8], paths: &mut PathCache, output: &mut FollowerOutput) {
        self.feed_in(bytes, &mut Workspace { paths, output, reader: None });
    }

    /// Decodes the next bytes.
    pub fn feed_in(&mut self, bytes: &[u8], workspace: &mut Workspace<'_>) {
        self.follower.walker(workspace).resume_stretch();
        let mut rest = bytes;
        // Taken in small steps, so that the loss is reported before what follows it.
        while let Some(before) = self.unsynced.filter(|_| !rest.is_empty()) {
            let (step, later) = rest.split_at(rest.len().min(64));
            self.decoder.feed(step, &mut self.follower.walker(workspace));
            let now = self.decoder.unsynced_bytes();
            workspace.output.totals.unsynced_bytes += now.saturating_sub(before);
            if before <= self.usual_unsynced && now > self.usual_unsynced {
                self.follower.walker(workspace).report(LossCause::NoSync);
            }
            self.unsynced = (!self.decoder.has_synced()).then_some(now);
            workspace.output.totals.synced_sources += u64::from(self.unsynced.is_none());
            rest = later;
        }
        let mut walker = self.follower.walker(workspace);
        self.decoder.feed(rest, &mut walker);
        walker.hold_stretch();
    }

    /// Follows the atoms that the protocol decoder was only gathering for speed.
    pub fn flush(&mut self, workspace: &mut Workspace<'_>) {
        self.decoder.flush(&mut self.follower.walker(workspace));
    }

    /// Makes the follower look up the code of the next instruction afresh.
    pub fn leave_block(&mut self, workspace: &mut Workspace<'_>) {
        self.follower.walker(workspace).step_out_of_block();
    }

    /// Ends the fragment, with the code that the program has.
    pub fn finish(self, precedes_gap: bool, paths: &mut PathCache, output: &mut FollowerOutput) {
        self.finish_in(precedes_gap, &mut Workspace { paths, output, reader: None });
    }

    /// Ends the fragment.
    pub fn finish_in(mut self, precedes_gap: bool, workspace: &mut Workspace<'_>) {
        let mut walker = self.follower.walker(workspace);
        walker.resume_stretch();
        self.decoder.finish(&mut walker);
        walker.finish();
        if precedes_gap {
            walker.report(LossCause::Truncated);
        }
    }

    pub fn suspend(self) -> SuspendedSource {
        SuspendedSource { decoder: self.decoder, follower: self.follower.suspend(), unsynced: self.unsynced }
    }
}

/// A [`SourceDecoder`] that borrows nothing, so that it can be kept beside its program.
pub struct SuspendedSource {
    decoder: ElementDecoder,
    follower: SuspendedFollower,
    unsynced: Option<u64>,
}

impl SuspendedSource {
    /// Goes on, under the configuration that it had.
    pub fn resume(self, config: FollowerConfig<'_>) -> SourceDecoder<'_> {
        SourceDecoder {
            decoder: self.decoder,
            follower: self.follower.resume(config),
            unsynced: self.unsynced,
            usual_unsynced: config.protocol.sync_distance() + SYNC_SLACK,
        }
    }

    /// The only view that it still refers to after [`SourceDecoder::leave_block`].
    pub fn view_in_use(&mut self) -> Option<&mut ViewId> {
        self.follower.view_in_use()
    }
}
