//! Each stage of decoding alone, on one thread, for the benchmarks. Each returns a count of what it made.

use std::path::Path;

use crate::api::recording::Recording;
use crate::base::Protocol;
use crate::decode::element::{AtomGroup, Element, ElementSink};
use crate::decode::frames::{Deformatter, UNNAMED};
use crate::decode::protocol::ElementDecoder;
use crate::input::{self, Fragment, Framing, TraceUnit};
use crate::isa::Isa;

/// The bytes of one source in one fragment.
pub struct SourceBytes(Protocol, Vec<u8>);

/// Reads a file's records, and none of its trace.
pub fn read(path: &Path) -> usize {
    input::open(path).map_or(0, |recording| recording.fragments.len())
}

pub fn deformat(recording: &Recording) -> usize {
    let mut bytes = 0;
    each_stream(recording, |_, stream| bytes += stream.len());
    bytes
}

/// What [`parse`] takes.
pub fn sources(recording: &Recording) -> Vec<SourceBytes> {
    let mut sources = Vec::new();
    each_stream(recording, |unit, stream| sources.push(SourceBytes(unit.protocol, stream.to_vec())));
    sources
}

pub fn parse(sources: &[SourceBytes]) -> usize {
    struct ElementCounter(usize);
    impl ElementSink for ElementCounter {
        fn push(&mut self, _: Element) {
            self.0 += 1;
        }

        fn push_atom_groups(&mut self, groups: &[AtomGroup], _: Isa) {
            self.0 += groups.len();
        }
    }

    let mut counter = ElementCounter(0);
    sources.iter().for_each(|SourceBytes(protocol, stream)| ElementDecoder::new(protocol).feed(stream, &mut counter));
    counter.0
}

/// Deformats, parses and follows the code.
pub fn follow(Recording(session): &Recording) -> u64 {
    session.code_stats().1.totals.instructions
}

/// Does all that [`follow`] does, and counts ranges and branches.
pub fn count(Recording(session): &Recording) -> usize {
    let (binaries, _) = session.count_edges();
    binaries.iter().map(|binary| binary.ranges.len()).sum()
}

fn each_stream(Recording(session): &Recording, mut take: impl FnMut(&TraceUnit, &[u8])) {
    let (input::Recording { units, sinks, fragments, .. }, mut deformatter) =
        (session.recording(), Deformatter::default());
    for Fragment { framing, sink, parts, .. } in fragments {
        for part in parts {
            if let Framing::Raw(unit) = framing {
                take(&units[unit.0 as usize], part);
                continue;
            }
            let mut rest = Some(&part[..]);
            while let Some(frames) = rest {
                rest = deformatter.split(frames, UNNAMED);
                for unit in sinks[sink.0 as usize].units.iter().map(|unit| &units[unit.0 as usize]) {
                    unit.trace_id.into_iter().for_each(|id| take(unit, deformatter.of(id)));
                }
            }
        }
    }
}
