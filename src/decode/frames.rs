//! Takes the CoreSight formatter's 16-byte frames apart into a stream for each trace ID.
//!
//! A frame's odd bytes are data. An even byte with bit 0 set names a new ID; otherwise it is data
//! whose bit 0 is kept in the frame's last byte. For an ID, that bit tells whether the next byte
//! still belongs to the old one.

use crate::base::TraceId;

pub const FRAME_LEN: usize = 16;

/// Bit 0 of each even byte.
const ID_BITS: u128 = 0x0001_0001_0001_0001_0001_0001_0001_0001;

/// Four sync words, which a driver writes where trace was lost.
const BARRIER: u128 = 0x7fff_ffff_7fff_ffff_7fff_ffff_7fff_ffff;

/// For each last byte of a frame, its bits moved to bit 0 of the even bytes.
const SPREAD: [u128; 256] = {
    let mut table = [0; 256];
    let mut index = 0;
    while index < 256 * 8 {
        let (byte, bit) = (index / 8, index % 8);
        table[byte] |= ((byte >> bit & 1) as u128) << (16 * bit);
        index += 1;
    }
    table
};

/// Stands for the ID of bytes that come before any ID is named.
pub const UNNAMED: TraceId = TraceId(128);

/// Whether an ID can be a source's. The others mark padding, triggers and the like.
pub fn is_source(id: TraceId) -> bool {
    (0x01..0x70).contains(&id.0)
}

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

/// The bytes of each trace ID. It is reused, so that its memory is.
pub struct Streams {
    by_id: Vec<Stream>,
}

/// `room` is kept longer than `len`, so that a whole frame can be written where part is wanted.
#[derive(Clone, Default)]
struct Stream {
    room: Vec<u8>,
    len: usize,
}

impl Stream {
    /// Appends the low `count` bytes of `bytes`.
    #[inline]
    fn append(&mut self, bytes: u128, count: usize) {
        match self.room.get_mut(self.len..self.len + FRAME_LEN) {
            Some(room) => room.copy_from_slice(&bytes.to_le_bytes()),
            None => self.grow_and_write(bytes),
        }
        self.len += count;
    }

    #[cold]
    fn grow_and_write(&mut self, bytes: u128) {
        self.room.resize(2 * self.len + 4096, 0);
        self.room[self.len..self.len + FRAME_LEN].copy_from_slice(&bytes.to_le_bytes());
    }
}

impl Default for Streams {
    fn default() -> Self {
        Self { by_id: vec![Stream::default(); usize::from(UNNAMED.0) + 1] }
    }
}

impl Streams {
    /// Replaces the streams with those in `frames`, which start under `id`. If there is a
    /// barrier, it stops there and returns the frames after it.
    pub fn split<'a>(&mut self, frames: &'a [u8], id: TraceId) -> Option<&'a [u8]> {
        self.by_id.iter_mut().for_each(|stream| stream.len = 0);
        let mut stream = &mut self.by_id[usize::from(id.0)];
        for (index, frame) in frames.as_chunks::<FRAME_LEN>().0.iter().enumerate() {
            let whole = u128::from_le_bytes(*frame);
            let data = whole | SPREAD[usize::from(frame[15])];
            let mut changes = whole & ID_BITS;
            if changes == 0 {
                stream.append(data, 15);
                continue;
            }
            if whole == BARRIER {
                return Some(&frames[(index + 1) * FRAME_LEN..]);
            }
            let mut from = 0;
            while changes != 0 {
                let at = changes.trailing_zeros() as usize / 8;
                changes &= changes - 1;
                stream.append(data >> (8 * from), at - from);
                let is_delayed = usize::from(at < 14 && frame[15] >> (at / 2) & 1 == 1);
                stream.append(frame[at + 1].into(), is_delayed);
                stream = &mut self.by_id[usize::from(frame[at] >> 1)];
                from = at + 1 + is_delayed;
            }
            stream.append(data >> (8 * from), 15 - from);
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
