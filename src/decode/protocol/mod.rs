//! A packet parser for each protocol, and what its packets mean as elements.

mod cursor;
mod engine;
mod etm3;
mod etm4;
mod intel_pt;
mod listing;
mod stream;
#[cfg(test)]
mod tests;

use self::engine::Engine;
use self::listing::PacketLister;
pub use self::listing::{Lister, PacketLine};
use self::stream::SyncPattern;
use super::element::{ElementSink, ExceptionLevel};
use crate::base::{IntelPtConfig, Protocol};

/// Turns one trace source's bytes into elements.
///
/// Two decoders are equal if they will make the same elements of whatever follows. One that starts
/// at a later sync point becomes equal to one that ran from the start, once the trace has restated its
/// address, context and time.
#[derive(Clone, Debug, PartialEq)]
pub enum ElementDecoder {
    Etm3(Engine<etm3::Etm3Interpreter>),
    Etm4(Engine<etm4::Etm4Interpreter>),
    IntelPt(Engine<intel_pt::PtInterpreter>),
}

/// Evaluates `$body` with the engine of whichever protocol a decoder is for.
macro_rules! with_engine {
    ($decoder:expr, $engine:ident => $body:expr) => {
        match $decoder {
            ElementDecoder::Etm3($engine) => $body,
            ElementDecoder::Etm4($engine) => $body,
            ElementDecoder::IntelPt($engine) => $body,
        }
    };
}

impl ElementDecoder {
    /// A decoder that silently passes over everything before the first sync point.
    pub fn new(protocol: &Protocol) -> Self {
        match ParserKind::of(protocol) {
            ParserKind::Etm3(config) => {
                Self::Etm3(Engine::new(etm3::Etm3Parser::new(config), etm3::Etm3Interpreter::new(config)))
            }
            ParserKind::Etm4(config) => {
                Self::Etm4(Engine::new(etm4::Etm4Parser::new(config), etm4::Etm4Interpreter::new(config)))
            }
            ParserKind::IntelPt(config) => {
                Self::IntelPt(Engine::new(intel_pt::PtParser::default(), intel_pt::PtInterpreter::new(config)))
            }
        }
    }

    /// Decodes the next bytes of the stream. How the stream is sliced makes no difference, so the
    /// last few elements may be held back until the next call or [`Self::finish`].
    pub fn feed(&mut self, bytes: &[u8], sink: &mut impl ElementSink) {
        with_engine!(self, engine => engine.feed(bytes, sink));
    }

    /// Gives up the elements that are held back only so as to pass them on in bulk.
    pub fn flush(&mut self, sink: &mut impl ElementSink) {
        with_engine!(self, engine => engine.flush(sink));
    }

    /// Ends a fragment. An incomplete packet and unresolved speculation are dropped.
    pub fn finish(&mut self, sink: &mut impl ElementSink) {
        with_engine!(self, engine => engine.finish(sink));
    }

    /// Whether the first sync point has been found.
    pub fn has_synced(&self) -> bool {
        with_engine!(self, engine => engine.has_synced())
    }

    /// How many bytes other than padding came before the first sync point. It does not affect equality.
    pub fn unsynced_bytes(&self) -> u64 {
        with_engine!(self, engine => engine.unsynced_bytes())
    }
}

/// The offset of the first sync point.
pub fn find_sync(protocol: &Protocol, bytes: &[u8]) -> Option<usize> {
    match ParserKind::of(protocol) {
        ParserKind::Etm3(_) => SyncPattern::SHORT.find(bytes),
        ParserKind::Etm4(_) => SyncPattern::LONG.find(bytes),
        ParserKind::IntelPt(_) => SyncPattern::PSB.find(bytes),
    }
}

/// Lists the packets of a stream in this protocol.
pub fn lister(protocol: &Protocol) -> Box<dyn Lister> {
    match ParserKind::of(protocol) {
        ParserKind::Etm3(config) => Box::new(PacketLister::new(etm3::Etm3Parser::new(config))),
        ParserKind::Etm4(config) => Box::new(PacketLister::new(etm4::Etm4Parser::new(config))),
        ParserKind::IntelPt(_) => Box::new(PacketLister::new(intel_pt::PtParser::default())),
    }
}

/// The protocols that share a parser.
enum ParserKind {
    Etm3(etm3::Etm3Config),
    Etm4(etm4::Etm4Config),
    IntelPt(IntelPtConfig),
}

impl ParserKind {
    fn of(protocol: &Protocol) -> Self {
        match *protocol {
            Protocol::Etm3(registers) => Self::Etm3(etm3::Etm3Config { registers, is_ptm: false }),
            Protocol::Ptm(registers) => Self::Etm3(etm3::Etm3Config { registers, is_ptm: true }),
            Protocol::Etm4(registers) => Self::Etm4(etm4::Etm4Config { registers, is_ete: false }),
            Protocol::Ete(registers) => Self::Etm4(etm4::Etm4Config { registers, is_ete: true }),
            Protocol::IntelPt(config) => Self::IntelPt(config),
        }
    }
}

/// The exception level in the two low bits of `bits`.
fn exception_level(bits: u8) -> ExceptionLevel {
    [ExceptionLevel::El0, ExceptionLevel::El1, ExceptionLevel::El2, ExceptionLevel::El3][usize::from(bits & 3)]
}
