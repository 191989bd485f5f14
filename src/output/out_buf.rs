//! A buffer for text that is written by the gigabyte.

use std::fmt;

/// A buffer that output is put together in.
///
/// Bytes past `len` stay allocated and initialised, so a short string is appended by copying a
/// fixed number of bytes, which takes neither a call nor a branch on its length.
#[derive(Default)]
pub struct OutBuf {
    room: Vec<u8>,
    len: usize,
}

/// For each number of leading zeros, what turns those digits into spaces.
const BLANKS: [u128; 16] = {
    let (mut masks, mut zeros) = ([0; 16], 1);
    while zeros < 16 {
        masks[zeros] = masks[zeros - 1] << 8 | (b'0' ^ b' ') as u128;
        zeros += 1;
    }
    masks
};

/// The eight hex digits of a number, the first in the low byte.
#[inline]
fn hex_digits(value: u32) -> u64 {
    let halves = u64::from(value >> 16) | u64::from(value & 0xffff) << 32;
    let bytes = (halves >> 8 | halves << 16) & 0x00ff_00ff_00ff_00ff;
    let nibbles = (bytes >> 4 | bytes << 8) & 0x0f0f_0f0f_0f0f_0f0f;
    let letters = (nibbles + 0x0606_0606_0606_0606) >> 4 & 0x0101_0101_0101_0101;
    nibbles + 0x3030_3030_3030_3030 + letters * u64::from(b'a' - b'0' - 10)
}

/// Sixteen hex digits, the first in the low byte, and how many are leading zeros.
#[inline]
fn hex16(value: u64) -> (u128, usize) {
    let digits = u128::from(hex_digits((value >> 32) as u32)) | u128::from(hex_digits(value as u32)) << 64;
    (digits, (value | 1).leading_zeros() as usize / 4)
}

/// As C's `%16x`.
#[inline]
pub fn hex_column(value: u64) -> [u8; 16] {
    let (digits, zeros) = hex16(value);
    (digits ^ BLANKS[zeros]).to_le_bytes()
}

impl OutBuf {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.room[..self.len]
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// The text, and after it bytes that mean nothing.
    #[inline]
    pub fn bytes_and_room(&self) -> &[u8] {
        &self.room
    }

    /// The bytes after the text, which [`Self::advance`] makes part of it.
    #[inline]
    pub fn room(&mut self) -> &mut [u8] {
        &mut self.room[self.len..]
    }

    #[inline]
    pub fn advance(&mut self, len: usize) {
        self.len += len;
    }

    #[inline]
    pub fn reserve(&mut self, len: usize) {
        if self.room.len() < self.len + len {
            self.grow(len);
        }
    }

    #[cold]
    fn grow(&mut self, more: usize) {
        self.room.resize((2 * self.len).max(self.len + more + 256), 0);
    }

    #[inline]
    fn next(&mut self, len: usize) -> &mut [u8] {
        self.reserve(len);
        &mut self.room[self.len..self.len + len]
    }

    #[inline]
    pub fn push(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.next(bytes.len()).copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Appends `len` bytes of another text. It is quickest if they are at most `USUAL`.
    #[inline(always)]
    pub fn push_from<const USUAL: usize>(&mut self, source: &Self, start: usize, len: usize) {
        match source.room.get(start..start + USUAL) {
            Some(padded) if len <= USUAL => {
                self.next(USUAL).copy_from_slice(padded);
                self.len += len;
            }
            _ => self.push_unusual(&source.room[start..start + len]),
        }
    }

    #[inline(never)]
    fn push_unusual(&mut self, bytes: &[u8]) {
        self.push(bytes);
    }

    #[inline]
    pub fn push_hex_column(&mut self, value: u64) {
        self.push(hex_column(value));
    }

    /// As C's `%x`.
    #[inline]
    pub fn push_hex(&mut self, value: u64) {
        let (digits, zeros) = hex16(value);
        self.next(16).copy_from_slice(&(digits >> (8 * zeros)).to_le_bytes());
        self.len += 16 - zeros;
    }

    /// Appends `bytes`, with as many of `fill` before them as make `width`.
    #[inline]
    pub fn push_right(&mut self, bytes: impl AsRef<[u8]>, width: usize, fill: u8) {
        self.fill(fill, width.saturating_sub(bytes.as_ref().len()));
        self.push(bytes);
    }

    /// Appends `bytes`, with as many spaces after them as make `width`.
    pub fn push_left(&mut self, bytes: impl AsRef<[u8]>, width: usize) {
        self.push(&bytes);
        self.fill(b' ', width.saturating_sub(bytes.as_ref().len()));
    }

    #[inline]
    pub fn push_decimal(&mut self, value: impl itoa::Integer, width: usize, fill: u8) {
        self.push_right(itoa::Buffer::new().format(value), width, fill);
    }

    #[inline]
    pub fn fill(&mut self, byte: u8, count: usize) {
        self.next(count).fill(byte);
        self.len += count;
    }

    /// Makes `write!` work without a result to ignore.
    pub fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) {
        let _cannot_fail = fmt::write(self, arguments);
    }
}

impl AsRef<[u8]> for OutBuf {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

impl fmt::Write for OutBuf {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::OutBuf;

    #[test]
    fn hex_is_what_the_standard_library_writes() {
        let mut text = OutBuf::default();
        for value in (0..64).flat_map(|bits| [0xfedc_ba98_7654_3210 >> bits, 1 << bits, (1 << bits) - 1]) {
            text.clear();
            text.push_hex_column(value);
            text.push_hex(value);
            assert_eq!(text.bytes(), format!("{value:16x}{value:x}").as_bytes());
        }
    }
}
