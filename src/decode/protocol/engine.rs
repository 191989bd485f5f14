//! Joins a protocol's parser and interpreter to a stream.

use std::fmt::Debug;

use super::cursor::{PacketCursor, Stop};
use super::stream::{PacketReader, PacketStream, ReadOutcome, SyncPattern};
use crate::decode::element::{Element, ElementSink, Gap};

/// Turns bytes into packets, whose addresses and timestamps are whole.
pub trait Parser: Clone + Debug + PartialEq {
    type Packet;
    const SYNC: SyncPattern;

    /// Reads one packet. Its own state changes only when it succeeds.
    fn parse(&mut self, cursor: &mut PacketCursor) -> Result<Self::Packet, Stop>;

    /// Forgets all that earlier packets said.
    fn reset(&mut self);
}

/// Says what packets mean.
pub trait Interpreter: Clone + Debug + PartialEq {
    type Parser: Parser;

    /// Fails with [`Stop::Malformed`] if the packet cannot follow the earlier ones.
    fn interpret(&mut self, packet: <Self::Parser as Parser>::Packet, sink: &mut dyn ElementSink) -> Result<(), Stop>;

    /// Reads any number of the commonest packets in bulk, to the same effect as `parse` and `interpret`.
    #[inline]
    fn fast_path(&mut self, _parser: &mut Self::Parser, _cursor: &mut PacketCursor, _sink: &mut impl ElementSink) {}

    /// Gives up the final elements that it holds only so as to pass them on in bulk.
    fn flush(&mut self, _sink: &mut dyn ElementSink) {}

    /// Gives up the final elements that it holds, and forgets all that earlier packets said.
    fn finish(&mut self, sink: &mut dyn ElementSink);
}

/// The decoder of one protocol.
#[derive(Clone, Debug, PartialEq)]
pub struct Engine<I: Interpreter> {
    stream: PacketStream,
    parser: I::Parser,
    interpreter: I,
}

impl<I: Interpreter> Engine<I> {
    pub fn new(parser: I::Parser, interpreter: I) -> Self {
        Self { stream: PacketStream::new(I::Parser::SYNC), parser, interpreter }
    }

    pub fn feed(&mut self, bytes: &[u8], sink: &mut impl ElementSink) {
        self.stream.feed(
            bytes,
            &mut InterpretingReader { parser: &mut self.parser, interpreter: &mut self.interpreter, sink },
        );
    }

    pub fn flush(&mut self, sink: &mut dyn ElementSink) {
        self.interpreter.flush(sink);
    }

    pub fn finish(&mut self, sink: &mut dyn ElementSink) {
        self.stream.restart();
        self.parser.reset();
        self.interpreter.finish(sink);
    }

    pub fn has_synced(&self) -> bool {
        self.stream.has_synced()
    }

    pub fn unsynced_bytes(&self) -> u64 {
        self.stream.unsynced_bytes()
    }
}

struct InterpretingReader<'a, I: Interpreter, S> {
    parser: &'a mut I::Parser,
    interpreter: &'a mut I,
    sink: &'a mut S,
}

impl<I: Interpreter, S: ElementSink> PacketReader for InterpretingReader<'_, I, S> {
    fn packets(&mut self, bytes: &[u8], _offset: u64) -> ReadOutcome {
        let mut cursor = PacketCursor::new(bytes);
        loop {
            self.interpreter.fast_path(self.parser, &mut cursor, self.sink);
            let unused = cursor.left();
            let packet = self.parser.parse(&mut cursor);
            if let Err(stop) = packet.and_then(|packet| self.interpreter.interpret(packet, self.sink)) {
                return ReadOutcome { unused, unread: cursor.left(), stop };
            }
        }
    }

    fn damage(&mut self, _offset: u64) {
        let sink: &mut dyn ElementSink = self.sink;
        self.parser.reset();
        self.interpreter.finish(sink);
        sink.push(Element::Gap(Gap::Damage));
    }
}
