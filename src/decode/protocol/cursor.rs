//! Reads the fields of packets from a slice.

/// Why no further packet could be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The slice ends before the packet does.
    Incomplete,
    /// The bytes just read are zeros, with which an A-sync starts.
    Zeros,
    /// The byte just read cannot be right.
    Malformed,
}

/// A position in one source's trace bytes, from which a parser reads the fields of a packet.
#[derive(Clone, Copy, Debug)]
pub struct PacketCursor<'a> {
    rest: &'a [u8],
}

impl<'a> PacketCursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// How many bytes are still unread.
    #[inline]
    pub fn left(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Stop> {
        self.rest.split_off_first().copied().ok_or(Stop::Incomplete)
    }

    #[inline]
    pub fn skip(&mut self, count: usize) -> Result<(), Stop> {
        self.rest = self.rest.get(count..).ok_or(Stop::Incomplete)?;
        Ok(())
    }

    /// The next eight bytes as a little-endian number, with zeros for those past the end.
    #[inline]
    pub fn peek_word(&self) -> u64 {
        match self.rest.first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None => short_word(self.rest),
        }
    }

    /// A little-endian number of at most four bytes.
    pub fn number(&mut self, size: u8) -> Result<u32, Stop> {
        let word = self.peek_word();
        self.skip(size.into())?;
        Ok((word & low_bits(8 * u32::from(size))) as u32)
    }

    /// A number in groups of seven bits, where each byte's top bit says that another follows.
    /// There are at most `most` bytes, which is no more than five.
    pub fn continued(&mut self, most: u32) -> Result<u32, Stop> {
        let mut value = 0;
        for index in 0..most {
            let byte = self.byte()?;
            value |= u32::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Stop::Malformed)
    }

    /// `previous` with its low bits replaced, for a counter of `width` bits: 48 or 64.
    /// The groups are as in [`Self::continued`], but the last possible byte holds all that is left.
    #[inline]
    pub fn timestamp(&mut self, previous: u64, width: u32) -> Result<u64, Stop> {
        let (mut value, mut known) = (0, 0);
        while width - known > 8 {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << known;
            known += 7;
            if byte < 0x80 {
                return Ok(previous & !low_bits(known) | value);
            }
        }
        Ok((value | u64::from(self.byte()?) << known) & u64::MAX >> (64 - width))
    }
}

#[cold]
fn short_word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// A mask of fewer than 64 bits.
#[inline]
pub const fn low_bits(count: u32) -> u64 {
    (1 << count) - 1
}

#[inline]
pub const fn has_bit(byte: u8, number: u32) -> bool {
    byte >> number & 1 == 1
}
