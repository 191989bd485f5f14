//! Stories of bytes and the elements that they mean, and properties of every protocol.

mod etm3;
mod etm4;
mod properties;
mod speculation;

use super::ElementDecoder;
use crate::base::{Etm3Registers, Etm4Registers, Protocol};
use crate::decode::element::{Element, ExceptionPlace, TracedContext};

const SHORT_SYNC: &str = "00 00 00 00 00 80";
const LONG_SYNC: &str = "00 00 00 00 00 00 00 00 00 00 00 80";

/// A Trace Info, then address 0x1000 in AArch64 at Non-secure EL0.
const ETM4_START: &str = "01 00  85 00 08 00 00 00 00 00 00 30";

/// ETMv4.6 with Q elements, 32-bit context IDs and 8-bit VMIDs, whose cycle counts commit.
fn etm4_registers() -> Etm4Registers {
    Etm4Registers { idr0: 3 << 15, idr1: 0x460, idr2: 0x488, ..Etm4Registers::default() }
}

/// ETMv3.5 or PTM 1.1, with 64-bit binary timestamps and a hypervisor.
fn etm3_registers(cr: u32) -> Etm3Registers {
    Etm3Registers { cr, idr: 0x50, ccer: 0x3400_0000, ..Etm3Registers::default() }
}

fn hex(text: &str) -> Vec<u8> {
    text.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
}

fn decode<'a>(protocol: &Protocol, slices: impl IntoIterator<Item = &'a [u8]>) -> Vec<Element> {
    let (mut decoder, mut elements) = (ElementDecoder::new(protocol), Vec::new());
    for slice in slices {
        decoder.feed(slice, &mut elements);
    }
    decoder.finish(&mut elements);
    elements
}

/// The elements that these hexadecimal bytes mean, in a few words each.
fn tell(protocol: Protocol, packets: &[&str]) -> String {
    let bytes = hex(&packets.join(" "));
    let elements = decode(&protocol, [&bytes[..]]);
    assert_eq!(decode(&protocol, bytes.chunks(1)), elements, "byte by byte");
    elements.iter().map(words).collect::<Vec<_>>().join(", ")
}

/// What `packets` mean after the usual start of ETMv4 trace.
fn tell_etm4(protocol: Protocol, packets: &[&str]) -> String {
    let story = tell(protocol, &[&[LONG_SYNC, ETM4_START], packets].concat());
    story.strip_prefix("flush, El0 NonSecure, 1000 A64").expect(&story).trim_start_matches(", ").to_owned()
}

fn words(element: &Element) -> String {
    match *element {
        Element::Atoms(atoms) => super::listing::AtomLetters(atoms).to_string(),
        Element::InstructionAtoms(atoms) => super::listing::AtomLetters(atoms).to_string().to_lowercase(),
        Element::Address(target) => format!("{:x} {:?}", target.address, target.isa),
        Element::SourceAddress(address) => format!("source {address:x}"),
        Element::RanThrough(address) => format!("through {address:x}"),
        Element::Context(context) => context_words(context),
        Element::Exception(exception) => {
            let place = match exception.place {
                ExceptionPlace::Before(address) => format!("before {address:x}"),
                ExceptionPlace::AtTarget(target) => format!("at {:x}", target.address),
                other => format!("{other:?}"),
            };
            format!("{:?} {} {place}", exception.class, exception.number)
        }
        Element::Untraced { instructions, next } => format!("{instructions:?} untraced to {:x}", next.address),
        Element::ReturnStackFlush => "flush".to_owned(),
        Element::Timestamp(time) => format!("time {time:x}"),
        other => format!("{other:?}"),
    }
}

fn context_words(context: TracedContext) -> String {
    let parts = [
        context.level.map(|level| format!("{level:?}")),
        context.security.map(|security| format!("{security:?}")),
        context.context_id.map(|id| format!("cid {id:x}")),
        context.vmid.map(|id| format!("vmid {id:x}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
