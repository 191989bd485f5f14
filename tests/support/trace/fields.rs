//! Variable-length fields that the protocols share.

use super::super::choices::Choices;

/// Seven bits a byte, with the top bit set on all but the last.
pub fn continued(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// At least the bits of `time` that differ from `previous`; all 64 when there is none.
pub fn timestamp(time: u64, previous: Option<u64>, choices: &mut Choices) -> Vec<u8> {
    let needed = previous.map_or(9, |previous| continued(time ^ previous).len().min(9));
    let length = if choices.one_in(8) { needed + choices.below(10 - needed) } else { needed };
    let mut bytes: Vec<u8> = (0..length).map(|index| (time >> (7 * index)) as u8 | 0x80).collect();
    bytes[length - 1] = if length == 9 { (time >> 56) as u8 } else { bytes[length - 1] & 0x7f };
    bytes
}
