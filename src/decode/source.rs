//! One trace source's way from bytes to queue packets.

use super::follow::{Follower, FollowerConfig, Output, PathCache};
use super::protocol::ElementDecoder;
use crate::queue::LossCause;

/// Drivers ask for a sync point every 4 KiB, so a fragment may start with about that much that
/// cannot be read. Any more is a loss.
const USUAL_UNSYNCED_BYTES: u64 = 4096 + 256;

#[derive(Clone)]
pub struct SourceDecoder<'p> {
    decoder: ElementDecoder,
    follower: Follower<'p>,
    /// The bytes before the first sync point, until one is found.
    unsynced: Option<u64>,
}

/// Equal decoders make the same packets of whatever follows.
impl PartialEq for SourceDecoder<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.decoder == other.decoder && self.follower == other.follower
    }
}

impl<'p> SourceDecoder<'p> {
    pub fn new(setting: FollowerConfig<'p>) -> Self {
        Self { decoder: ElementDecoder::new(setting.protocol), follower: Follower::new(setting), unsynced: Some(0) }
    }

    /// Starts a fragment, or what follows a barrier.
    pub fn start(setting: FollowerConfig<'p>, follows_gap: bool, paths: &mut PathCache, output: &mut Output) -> Self {
        let mut source = Self::new(setting);
        source.follower.follow(paths, output, |walker| {
            if follows_gap { walker.report(LossCause::Truncated) } else { walker.pause() }
        });
        source
    }

    pub fn feed(&mut self, bytes: &[u8], paths: &mut PathCache, output: &mut Output) {
        let mut rest = bytes;
        // Taken in small steps, so that the loss is reported before what follows it.
        while let Some(before) = self.unsynced.filter(|_| !rest.is_empty()) {
            let (step, later) = rest.split_at(rest.len().min(64));
            self.follower.follow(paths, output, |walker| self.decoder.feed(step, walker));
            let now = self.decoder.unsynced_bytes();
            output.totals.unsynced_bytes += now.saturating_sub(before);
            if before <= USUAL_UNSYNCED_BYTES && now > USUAL_UNSYNCED_BYTES {
                self.follower.follow(paths, output, |walker| walker.report(LossCause::NoSync));
            }
            self.unsynced = (!self.decoder.has_synced()).then_some(now);
            output.totals.synced_sources += u64::from(self.unsynced.is_none());
            rest = later;
        }
        self.follower.follow(paths, output, |walker| self.decoder.feed(rest, walker));
    }

    pub fn finish(mut self, precedes_gap: bool, paths: &mut PathCache, output: &mut Output) {
        self.follower.follow(paths, output, |walker| {
            self.decoder.finish(walker);
            walker.finish();
            if precedes_gap {
                walker.report(LossCause::Truncated);
            }
        });
    }
}
