//! Takes the CoreSight formatter's 16-byte frames apart into a stream for each trace ID.
//!
//! A frame's odd bytes are data. An even byte with bit 0 set names a new ID; otherwise it is data
//! whose bit 0 is kept in the frame's last byte. For an ID, that bit tells whether the next byte
//! still belongs to the old one.
//!
//! The format is the trace formatter's, in Arm IHI 0029, the CoreSight architecture specification.

pub use crate::base::FRAME_LEN;
use crate::base::TraceId;

/// Bit 0 of each even byte.
const ID_BITS: u128 = 0x0001_0001_0001_0001_0001_0001_0001_0001;

/// Four sync words, which a driver writes where trace was lost.
pub(super) const BARRIER: u128 = 0x7fff_ffff_7fff_ffff_7fff_ffff_7fff_ffff;

/// A frame and the bytes after it, so that 16 bytes can be read from any place in the frame.
type Padded = [u8; 2 * FRAME_LEN];

/// For each last byte of a frame, its bits moved to bit 0 of the even bytes.
static SPREAD: [Padded; 256] = {
    let mut table = [[0; 2 * FRAME_LEN]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        let (byte, bit) = (index / 8, index % 8);
        table[byte][2 * bit] = (byte >> bit & 1) as u8;
        index += 1;
    }
    table
};

/// Stands for the ID of bytes that come before any ID is named.
pub const UNNAMED: TraceId = TraceId(128);

pub fn starts_with_barrier(frames: &[u8]) -> bool {
    frames.starts_with(&BARRIER.to_le_bytes())
}

/// The ID in force after `frames`, if they name any.
pub fn last_id(frames: &[u8]) -> Option<TraceId> {
    frames.as_chunks::<FRAME_LEN>().0.iter().rev().find_map(|frame| match u128::from_le_bytes(*frame) {
        BARRIER => Some(UNNAMED),
        whole => (whole & ID_BITS).checked_ilog2().map(|bit| TraceId(frame[bit as usize / 8] >> 1)),
    })
}

/// Splits frames into the bytes of each trace ID. It keeps its buffers from one call to the next.
pub struct Deformatter {
    by_id: Box<[IdBuffer; UNNAMED.0 as usize + 1]>,
}

/// The bytes of one trace ID. `room` is kept longer than `len`, so that a whole frame can be written even where only
/// part of it is wanted.
#[derive(Clone, Default)]
struct IdBuffer {
    room: Vec<u8>,
    len: usize,
}

impl IdBuffer {
    /// Writes a frame's data from byte `from` on after the stream, and lends it. It leaves `len` alone.
    #[inline(always)]
    fn spill(&mut self, frame: &Padded, from: usize) -> &mut [u8; FRAME_LEN] {
        if self.room.get(self.len..).is_none_or(|room| room.len() < FRAME_LEN) {
            self.grow();
        }
        let (from, spread) = (from % FRAME_LEN, &SPREAD[usize::from(frame[15])]);
        let word = |bytes: &Padded| bytes[from..].first_chunk().map_or(0, |&word| u128::from_le_bytes(word));
        let room = self.room[self.len..].first_chunk_mut().expect("there is room for a frame");
        *room = (word(frame) | word(spread)).to_le_bytes();
        room
    }

    #[cold]
    fn grow(&mut self) {
        self.room.resize(2 * self.len + 4096, 0);
    }
}

/// A bit for each even byte that names an ID.
#[inline(always)]
fn id_changes(frame: u128) -> u32 {
    let gather = |half: u64| ((half & ID_BITS as u64).wrapping_mul(0x0001_0002_0004_0008) >> 48) as u32;
    gather(frame as u64) | gather((frame >> 64) as u64) << 4
}

impl Default for Deformatter {
    fn default() -> Self {
        Self { by_id: crate::base::boxed_array(IdBuffer::default()) }
    }
}

impl Deformatter {
    /// Replaces the streams with those in `frames`, which start under `id`. If there is a
    /// barrier, it stops there and returns the frames after it.
    pub fn split<'a>(&mut self, frames: &'a [u8], id: TraceId) -> Option<&'a [u8]> {
        self.by_id.iter_mut().for_each(|stream| stream.len = 0);
        let mut stream = &mut self.by_id[usize::from(id.0)];
        let (mut rest, mut last) = (frames, [0; 2 * FRAME_LEN]);
        while let Some((own, later)) = rest.split_first_chunk::<FRAME_LEN>() {
            let frame = rest.first_chunk().unwrap_or_else(|| {
                last[..FRAME_LEN].copy_from_slice(own);
                &last
            });
            let (whole, mut from) = (u128::from_le_bytes(*own), 0);
            if whole & ID_BITS != 0 {
                if whole == BARRIER {
                    return Some(later);
                }
                let mut changes = id_changes(whole);
                while changes != 0 {
                    let pair = changes.trailing_zeros() as usize % 8;
                    // The last even byte has no data byte after it.
                    let (at, is_delayed) = (2 * pair, usize::from((frame[15] & 0x7f) >> pair & 1));
                    stream.spill(frame, from)[(at - from) % FRAME_LEN] = frame[at + 1];
                    stream.len += at - from + is_delayed;
                    stream = &mut self.by_id[usize::from(frame[at] >> 1)];
                    (from, changes) = (at + 1 + is_delayed, changes & (changes - 1));
                }
            }
            stream.spill(frame, from);
            stream.len += 15 - from;
            rest = later;
        }
        None
    }

    pub fn of(&self, id: TraceId) -> &[u8] {
        let stream = &self.by_id[usize::from(id.0)];
        &stream.room[..stream.len]
    }

    /// The streams that have bytes, in the order of their IDs.
    pub fn iter(&self) -> impl Iterator<Item = (TraceId, &[u8])> {
        (0..=UNNAMED.0).map(|id| (TraceId(id), self.of(TraceId(id)))).filter(|(_, bytes)| !bytes.is_empty())
    }
}
