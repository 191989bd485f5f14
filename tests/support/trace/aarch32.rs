//! Packets that ETMv3 and PTM have in common.

use super::super::choices::Choices;
use super::super::path::{Isa, Location};
use super::{Context, Exception, Protocol, Start, ThreadIn, Unit, fields};

pub const A_SYNC: [u8; 6] = [0, 0, 0, 0, 0, 0x80];
pub const I_SYNC: u8 = 0x08;
pub const EXCEPTION_RETURN: u8 = 0x76;

/// Where an exception goes when its handler is not traced.
pub fn vector(exception: Exception) -> Location {
    let address = match exception {
        Exception::SystemCall => 0xffff_0008,
        Exception::InstructionAbort => 0xffff_000c,
        Exception::DataAbort => 0xffff_0010,
        Exception::Interrupt | Exception::Numbered(_) => 0xffff_0018,
    };
    Location { address, isa: Isa::A32 }
}

/// Builds fields, and remembers what later ones are compressed against.
pub struct Fields {
    unit: Unit,
    pub choices: Choices,
    address: Option<Location>,
    time: Option<u64>,
}

impl Fields {
    pub fn new(unit: Unit, choices: Choices) -> Self {
        Self { unit, choices, address: None, time: None }
    }

    pub fn sync_address(&mut self, at: Location) -> Vec<u8> {
        self.address = Some(at);
        self.time = None;
        (at.address as u32 | u32::from(at.isa == Isa::T32)).to_le_bytes().to_vec()
    }

    pub fn sync_information(why: Start) -> Vec<u8> {
        const NON_SECURE: u8 = 0x09;
        let reason = match why {
            Start::Periodic => 0,
            Start::TraceOn => 1,
            Start::AfterOverflow => 2,
        };
        vec![reason << 5 | NON_SECURE]
    }

    pub fn context_id(&self, context: Context) -> Vec<u8> {
        if self.unit.thread_in == ThreadIn::ContextId { context.tid.to_le_bytes().to_vec() } else { Vec::new() }
    }

    /// Nothing when context IDs are not traced.
    pub fn context_packet(&self, context: Context) -> Vec<u8> {
        let id = self.context_id(context);
        if id.is_empty() { id } else { [vec![0x6e], id].concat() }
    }

    pub fn timestamp_packet(&mut self, time: u64) -> Vec<u8> {
        [vec![0x42], fields::timestamp(time, self.time.replace(time), &mut self.choices)].concat()
    }

    /// A branch address packet from code in `from`. A change of instruction set takes all five bytes.
    pub fn branch(&mut self, from: Isa, to: Location, exception: Option<Exception>) -> Vec<u8> {
        let (alignment, isa_marker) = if to.isa == Isa::T32 { (1, 0x10) } else { (2, 0x08) };
        let bits = to.address >> alignment;
        let previous = self.address.replace(to).filter(|previous| previous.isa == to.isa && from == to.isa);
        let is_original = self.unit.protocol == Protocol::Etm3;
        let widths = if is_original { [6, 13, 20, 27] } else { [6, 12, 19, 26] };
        let has_room = |length: usize| exception.is_none() || (length > 1 && !is_original);
        let reaches = |length: usize| {
            previous.is_some_and(|previous| (previous.address ^ to.address) >> alignment >> widths[length - 1] == 0)
        };
        let lengths: Vec<usize> = (1..5).filter(|&length| has_room(length) && reaches(length)).chain([5]).collect();
        let length = *self.choices.mostly_first(&lengths);

        let all = [bits << 1 | 1, bits >> 6, bits >> 13, bits >> 20, bits >> 27 | isa_marker];
        let mut packet: Vec<u8> = all[..length].iter().map(|&byte| byte as u8 | 0x80).collect();
        packet[length - 1] &= if length == 1 || is_original { 0x7f } else { 0x3f };
        if let Some(exception) = exception {
            const NON_SECURE: u8 = 1;
            packet[length - 1] |= 0x40;
            packet.push(match exception {
                Exception::SystemCall => 10 << 1 | NON_SECURE,
                Exception::InstructionAbort => 11 << 1 | NON_SECURE,
                Exception::DataAbort => 12 << 1 | NON_SECURE,
                Exception::Interrupt => 14 << 1 | NON_SECURE,
                Exception::Numbered(number) => number << 1,
            });
        }
        packet
    }
}
