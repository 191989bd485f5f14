//! Takes the padding of a trace port (TPIU) and of a DSTREAM probe out of captured frames.

use memchr::memmem;

use crate::base::{FRAME_LEN, SharedBytes};
use crate::input::InputError;
use crate::input::spool::Spool;

/// Comes between frames, and so shows where they start.
const FULL_SYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];
/// Fills idle time, even inside a frame.
const HALF_SYNC: [u8; 2] = [0xff, 0x7f];
const DSTREAM_BLOCK: usize = 512;
const DSTREAM_FOOTER: usize = 8;

pub fn without_dstream_footers(capture: &[u8]) -> Result<SharedBytes, InputError> {
    let mut spool = Spool::new();
    for block in capture.chunks(DSTREAM_BLOCK) {
        spool.append(&block[..block.len().min(DSTREAM_BLOCK - DSTREAM_FOOTER)])?;
    }
    spool.into_bytes()
}

/// Whether a capture came from a port. In memory, syncs only come as whole aligned frames; one
/// stray sync is more likely damage, unless it opens the capture.
pub fn has_port_syncs(capture: &[u8]) -> bool {
    let mut stray = stray_syncs(capture);
    stray.next().is_some_and(|first| first < FRAME_LEN || stray.next().is_some())
}

/// Whether a capture that is known to be a port's has a sync to go by.
pub fn has_one_sync(capture: &[u8]) -> bool {
    stray_syncs(capture).next().is_some()
}

/// The offsets of the syncs that are no part of a barrier.
fn stray_syncs(capture: &[u8]) -> impl Iterator<Item = usize> {
    let fills_a_frame = |at: usize| {
        let frame = capture[at - at % FRAME_LEN..].first_chunk::<FRAME_LEN>();
        frame.is_some_and(|frame| frame.as_chunks().0 == [FULL_SYNC; 4])
    };
    memmem::find_iter(capture, &FULL_SYNC).filter(move |&at| !fills_a_frame(at))
}

/// Aligned frames, and how many bytes after the first sync were in frames that another sync broke.
pub fn frames(capture: &[u8]) -> Result<(SharedBytes, usize), InputError> {
    let mut spool = Spool::new();
    let mut broken = 0;
    let mut syncs = memmem::find_iter(capture, &FULL_SYNC).peekable();
    while let Some(sync) = syncs.next() {
        let stretch = &capture[sync + FULL_SYNC.len()..syncs.peek().copied().unwrap_or(capture.len())];
        let left_over = append_frames(stretch, &mut spool)?;
        if syncs.peek().is_some() {
            broken += left_over;
        }
    }
    Ok((spool.into_bytes()?, broken))
}

/// The whole frames before the first sync, which marks the end of the last one.
pub fn frames_before_sync(capture: &[u8]) -> Result<SharedBytes, InputError> {
    let end = memmem::find(capture, &FULL_SYNC).unwrap_or(0);
    let before = &capture[end % 2..end];
    let spare_pairs = pairs(before).count() % (FRAME_LEN / 2);
    frames_without_syncs(pairs(before).nth(spare_pairs).map_or(&[], |(start, _)| &before[start..]))
}

/// The whole frames of a capture that starts with one, and has no full sync.
pub fn frames_without_syncs(capture: &[u8]) -> Result<SharedBytes, InputError> {
    let mut spool = Spool::new();
    append_frames(capture, &mut spool)?;
    spool.into_bytes()
}

/// The pairs of bytes that are no padding, each with its offset.
pub(super) fn pairs(capture: &[u8]) -> impl Iterator<Item = (usize, &[u8; 2])> {
    (0..).step_by(2).zip(capture.as_chunks().0).filter(|&(_, &pair)| pair != HALF_SYNC)
}

/// Returns how many bytes were left after the last whole frame.
fn append_frames(stretch: &[u8], spool: &mut Spool) -> Result<usize, InputError> {
    let (mut frame, mut filled) = ([0; FRAME_LEN], 0);
    for (_, pair) in pairs(stretch) {
        frame[filled..filled + 2].copy_from_slice(pair);
        filled = (filled + 2) % FRAME_LEN;
        if filled == 0 {
            spool.append(&frame)?;
        }
    }
    Ok(filled)
}
