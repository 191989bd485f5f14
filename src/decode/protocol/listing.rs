//! Lists a stream's packets without interpreting them.

use std::fmt::{self, Display};

use super::cursor::PacketCursor;
use super::engine::Parser;
use super::stream::{PacketReader, PacketStream, ReadOutcome};
use crate::decode::element::Atoms;

/// One packet, as a line of a listing.
pub struct PacketLine<'a> {
    /// The offset of its first byte, from the start of the stream.
    pub offset: u64,
    /// The name that OpenCSD's tools give to the packet, since people search for those.
    pub name: &'static str,
    pub description: &'a dyn Display,
    /// Whether it stands for damage or an overflow.
    pub is_loss: bool,
}

/// The words for a protocol's packets.
pub trait Describe: Parser {
    /// What the protocol calls its sync point.
    const SYNC_WORD: &'static str = "A-sync";

    /// Whether a packet is left out of the listing.
    fn is_padding(_packet: &Self::Packet) -> bool {
        false
    }

    fn sync_name(&self) -> &'static str;
    fn unsynced_name(&self) -> &'static str;
    fn damage_name(&self) -> &'static str;
    fn name(&self, header: u8, packet: &Self::Packet) -> &'static str;
    fn is_overflow(packet: &Self::Packet) -> bool;
    fn describe(&self, packet: &Self::Packet, f: &mut fmt::Formatter<'_>) -> fmt::Result;
}

/// Makes an entry of each packet of one trace source.
pub trait Lister {
    fn feed(&mut self, bytes: &[u8], visit: &mut dyn FnMut(PacketLine));
}

/// The [`Lister`] for the protocol that `P` parses.
pub struct PacketLister<P> {
    stream: PacketStream,
    parser: P,
}

impl<P: Describe> PacketLister<P> {
    pub fn new(parser: P) -> Self {
        Self { stream: PacketStream::new(P::SYNC), parser }
    }
}

impl<P: Describe> Lister for PacketLister<P> {
    fn feed(&mut self, bytes: &[u8], visit: &mut dyn FnMut(PacketLine)) {
        self.stream.feed(bytes, &mut ListingReader { parser: &mut self.parser, visit });
    }
}

struct ListingReader<'a, P> {
    parser: &'a mut P,
    visit: &'a mut dyn FnMut(PacketLine),
}

impl<P: Describe> PacketReader for ListingReader<'_, P> {
    fn packets(&mut self, bytes: &[u8], offset: u64) -> ReadOutcome {
        let mut cursor = PacketCursor::new(bytes);
        loop {
            let unused = cursor.left();
            let packet = match self.parser.parse(&mut cursor) {
                Ok(packet) if P::is_padding(&packet) => continue,
                Ok(packet) => packet,
                Err(stop) => return ReadOutcome { unused, unread: cursor.left(), stop },
            };
            let start = bytes.len() - unused;
            let description = &fmt::from_fn(|f| self.parser.describe(&packet, f));
            let name = self.parser.name(bytes[start], &packet);
            (self.visit)(PacketLine {
                offset: offset + start as u64,
                name,
                description,
                is_loss: P::is_overflow(&packet),
            });
        }
    }

    fn unsynced(&mut self, offset: u64) {
        let description = &format!("passed over up to the first {}", P::SYNC_WORD);
        (self.visit)(PacketLine { offset, name: self.parser.unsynced_name(), description, is_loss: false });
    }

    fn sync(&mut self, offset: u64) {
        (self.visit)(PacketLine { offset, name: self.parser.sync_name(), description: &"sync point", is_loss: false });
    }

    fn damage(&mut self, offset: u64) {
        self.parser.reset();
        let description = &format!("no valid packet; passed over up to the next {}", P::SYNC_WORD);
        (self.visit)(PacketLine { offset, name: self.parser.damage_name(), description, is_loss: true });
    }
}

/// Atoms as letters, the oldest first.
pub struct AtomLetters(pub Atoms);

impl Display for AtomLetters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.count == 0 {
            return f.write_str("no atoms");
        }
        (0..self.0.count).try_for_each(|index| f.write_str(if self.0.bits >> index & 1 == 1 { "E" } else { "N" }))
    }
}

/// A further part of a description, with its label, or nothing if the value is absent.
pub struct Labelled<T>(pub &'static str, pub Option<T>);

impl<T: Display> Display for Labelled<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.as_ref().map_or(Ok(()), |value| write!(f, "; {}{value}", self.0))
    }
}
