//! Packs the byte streams of several trace IDs into 16-byte frames, as a sink's formatter does.

use super::choices::Choices;

/// What the kernel writes where a sink lost data.
pub const BARRIER: [u8; 16] =
    [0xff, 0xff, 0xff, 0x7f, 0xff, 0xff, 0xff, 0x7f, 0xff, 0xff, 0xff, 0x7f, 0xff, 0xff, 0xff, 0x7f];

/// The ID is repeated after this many frames, for a reader that starts in the middle.
const ID_PERIOD: usize = 8;

/// A trace ID and some of its bytes.
pub type Burst<'a> = (u8, &'a [u8]);

/// Frames `bursts` in order, and pads the last frame with ID 0.
pub fn frames(bursts: &[Burst]) -> Vec<u8> {
    const PADDING: (u8, u8) = (0, 0);
    let mut bytes = bursts.iter().flat_map(|&(id, bytes)| bytes.iter().map(move |&byte| (id, byte))).peekable();
    let mut framed = Vec::new();
    let mut current = None;
    while bytes.peek().is_some() {
        if framed.len().is_multiple_of(16 * ID_PERIOD) {
            current = None;
        }
        let mut flags = 0;
        for slot in 0..8 {
            let has_odd_byte = slot < 7;
            let id = bytes.peek().unwrap_or(&PADDING).0;
            if current != Some(id) {
                current = Some(id);
                framed.push(id << 1 | 1);
            } else {
                let byte = bytes.next().unwrap_or(PADDING).1;
                let following = bytes.peek().unwrap_or(&PADDING).0;
                if has_odd_byte && following != id {
                    // An odd byte cannot change the ID, so the change goes first, flagged as delayed.
                    current = Some(following);
                    flags |= 1 << slot;
                    framed.extend([following << 1 | 1, byte]);
                    continue;
                }
                flags |= (byte & 1) << slot;
                framed.push(byte & !1);
            }
            if has_odd_byte {
                framed.push(bytes.next().unwrap_or(PADDING).1);
            }
        }
        framed.push(flags);
    }
    framed
}

/// Frames whole streams that take turns in short bursts.
pub fn interleaved(streams: &[Burst], choices: &mut Choices) -> Vec<u8> {
    let mut streams = streams.to_vec();
    let mut bursts = Vec::new();
    while streams.iter().any(|(_, rest)| !rest.is_empty()) {
        for (id, rest) in &mut streams {
            let (burst, later) = rest.split_at(rest.len().min(40 - choices.below(40)));
            bursts.push((*id, burst));
            *rest = later;
        }
    }
    frames(&bursts)
}
