//! Keeps the place in a stream of packets that arrives in arbitrary slices.
//!
//! Every protocol synchronises on a fixed string of bytes. Arm's is a run of zeros that ends in 0x80, the A-sync, and
//! Intel's is the PSB. This module finds those, carries incomplete packets over and recovers from damage, so that a
//! parser sees only slices that start at a packet.

use memchr::memmem;

use super::cursor::Stop;

const SYNC_END: u8 = 0x80;

/// More than the longest packet of any protocol.
const CARRY_LIMIT: usize = 64;

/// The bytes of a sync point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SyncPattern(&'static [u8]);

impl SyncPattern {
    /// ETMv3 and PTM.
    pub const SHORT: Self = Self(&[0, 0, 0, 0, 0, SYNC_END]);
    /// ETMv4 and ETE.
    pub const LONG: Self = Self(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, SYNC_END]);
    /// Intel PT.
    pub const PSB: Self = Self(&crate::base::PSB);

    pub fn find(self, bytes: &[u8]) -> Option<usize> {
        memmem::find(bytes, self.0)
    }

    /// All its bytes but the last. In an A-sync, those are the zeros.
    fn lead(self) -> &'static [u8] {
        &self.0[..self.0.len() - 1]
    }

    /// Zeros fill up buffers, and so does the Ignore packet of ETE. What may start a sync point does not count either.
    fn is_padding(self, byte: u8) -> bool {
        byte == 0 || byte == 0x70 || self.lead().contains(&byte)
    }
}

/// How far a [`PacketReader`] got in a slice.
#[derive(Clone, Copy, Debug)]
pub struct ReadOutcome {
    /// The bytes after the last whole packet.
    pub unused: usize,
    /// The bytes after the one at which it stopped.
    pub unread: usize,
    pub stop: Stop,
}

/// Takes the packets of a [`PacketStream`]. An offset counts bytes from the start of the stream.
pub trait PacketReader {
    /// Reads packets for as long as it can.
    fn packets(&mut self, bytes: &[u8], offset: u64) -> ReadOutcome;
    /// The first byte that is neither padding nor after an A-sync is here.
    fn unsynced(&mut self, _offset: u64) {}
    fn sync(&mut self, _offset: u64) {}
    /// Bytes make no sense from here on. The next call is to `sync`.
    fn damage(&mut self, offset: u64);
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum SyncState {
    /// Looking for the first A-sync.
    Starting,
    /// Looking for an A-sync after damage.
    Recovering,
    /// Within a run of zeros where a packet should start. The count stops at an A-sync's.
    Zeros(usize),
    Packets,
}

/// One source's position in its trace: whether it is synchronised, and the start of any incomplete packet.
#[derive(Clone, Debug)]
pub struct PacketStream {
    pattern: SyncPattern,
    phase: SyncState,
    /// The start of an incomplete packet.
    carry: Vec<u8>,
    /// How many bytes of the pattern's lead the earlier slices end with.
    matched: usize,
    offset: u64,
    unsynced_bytes: u64,
}

/// Streams are equal if they will treat further bytes alike, wherever they started.
impl PartialEq for PacketStream {
    fn eq(&self, other: &Self) -> bool {
        (self.pattern, &self.phase, &self.carry, self.matched)
            == (other.pattern, &other.phase, &other.carry, other.matched)
    }
}

impl PacketStream {
    pub fn new(pattern: SyncPattern) -> Self {
        Self { pattern, phase: SyncState::Starting, carry: Vec::new(), matched: 0, offset: 0, unsynced_bytes: 0 }
    }

    pub fn has_synced(&self) -> bool {
        self.phase != SyncState::Starting
    }

    pub fn unsynced_bytes(&self) -> u64 {
        self.unsynced_bytes
    }

    pub fn feed(&mut self, bytes: &[u8], reader: &mut impl PacketReader) {
        let mut at = 0;
        while at < bytes.len() {
            at = match self.phase {
                SyncState::Starting | SyncState::Recovering => self.search(bytes, at, reader),
                SyncState::Zeros(count) => self.pass_zeros(bytes, at, count, reader),
                SyncState::Packets => self.read(bytes, at, reader),
            };
        }
        self.matched = self.matched_before(bytes, bytes.len());
        self.offset += bytes.len() as u64;
    }

    /// Drops an incomplete packet, and waits for an A-sync again.
    pub fn restart(&mut self) {
        *self = Self { unsynced_bytes: self.unsynced_bytes, ..Self::new(self.pattern) };
    }

    /// How many bytes of the pattern's lead come straight before `bytes[end]`.
    fn matched_before(&self, bytes: &[u8], end: usize) -> usize {
        let lead = self.pattern.lead();
        let ends_with = |&len: &usize| {
            let (earlier, here) = lead[..len].split_at(len.saturating_sub(end));
            bytes[..end].iter().rev().zip(here.iter().rev()).all(|(byte, wanted)| byte == wanted)
                && lead[..self.matched].ends_with(earlier)
        };
        (1..=lead.len()).rev().find(ends_with).unwrap_or(0)
    }

    /// Passes the first sync point that ends at `from` or later. It may have begun earlier, since a
    /// packet that was cut short swallows some of its bytes.
    fn search(&mut self, bytes: &[u8], from: usize, reader: &mut impl PacketReader) -> usize {
        let (pattern, lead) = (self.pattern, self.pattern.lead().len());
        let last = (from..bytes.len().min(from + lead))
            .find(|&at| bytes[at] == pattern.0[lead] && self.matched_before(bytes, at) == lead)
            .or_else(|| Some(from + pattern.find(&bytes[from..])? + lead));
        if self.phase == SyncState::Starting {
            let skipped = &bytes[from..last.unwrap_or(bytes.len())];
            if let (0, Some(first)) = (self.unsynced_bytes, skipped.iter().position(|&byte| !pattern.is_padding(byte)))
            {
                reader.unsynced(self.offset + (from + first) as u64);
            }
            self.unsynced_bytes += skipped.iter().filter(|&&byte| !pattern.is_padding(byte)).count() as u64;
        }
        last.map_or(bytes.len(), |last| self.synchronise(last, reader))
    }

    fn pass_zeros(&mut self, bytes: &[u8], from: usize, earlier: usize, reader: &mut impl PacketReader) -> usize {
        let end = from + bytes[from..].iter().take_while(|&&byte| byte == 0).count();
        let count = (earlier + end - from).min(self.pattern.lead().len());
        match bytes.get(end) {
            None => self.phase = SyncState::Zeros(count),
            Some(&SYNC_END) if count == self.pattern.lead().len() => return self.synchronise(end, reader),
            Some(_) => {
                self.phase = SyncState::Recovering;
                reader.damage(self.offset + end as u64 - count as u64);
            }
        }
        end
    }

    fn synchronise(&mut self, last: usize, reader: &mut impl PacketReader) -> usize {
        self.phase = SyncState::Packets;
        reader.sync(self.offset + last as u64 - self.pattern.lead().len() as u64);
        last + 1
    }

    fn read(&mut self, bytes: &[u8], from: usize, reader: &mut impl PacketReader) -> usize {
        let carried = self.carry.len();
        let end = if carried == 0 { bytes.len() } else { bytes.len().min(from + CARRY_LIMIT) };
        let packets = if carried == 0 {
            &bytes[from..]
        } else {
            self.carry.extend_from_slice(&bytes[from..end]);
            &self.carry
        };
        let ReadOutcome { unused, unread, stop } = reader.packets(packets, self.offset + from as u64 - carried as u64);
        if stop == Stop::Incomplete && unused > end - from {
            // Even with all of this slice, the packet that was carried over is not whole.
            return end;
        }
        self.carry.clear();
        match stop {
            Stop::Incomplete if end < bytes.len() => end - unused,
            Stop::Incomplete => {
                self.carry.extend_from_slice(&bytes[end - unused..]);
                end
            }
            Stop::Zeros => {
                self.phase = SyncState::Zeros(unused - unread);
                end - unread
            }
            Stop::Malformed => {
                self.phase = SyncState::Recovering;
                reader.damage(self.offset + end as u64 - unused as u64);
                // The byte that made no sense may be the last of an A-sync.
                end - unread - 1
            }
        }
    }
}
