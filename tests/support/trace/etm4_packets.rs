//! The bytes of ETMv4 and ETE instruction trace packets.

use super::super::choices::Choices;
use super::super::path::{Isa, Location};
use super::{Context, Exception, ThreadIn, Unit, fields};

/// The smallest count that a cycle count packet reports.
const CYCLE_THRESHOLD: u64 = 4;

#[derive(Clone, Copy, Default, PartialEq)]
struct Address {
    value: u64,
    is_thumb: bool,
}

pub struct Packets {
    unit: Unit,
    pub choices: Choices,
    pub bytes: Vec<u8>,
    /// Atoms that are not yet in a packet, oldest first.
    atoms: Vec<bool>,
    history: [Address; 3],
    time: Option<u64>,
}

impl Packets {
    pub fn new(unit: Unit, choices: Choices) -> Self {
        Self { unit, choices, bytes: Vec::new(), atoms: Vec::new(), history: Default::default(), time: None }
    }

    /// Appends a packet, after the atoms that came before it.
    pub fn push(&mut self, packet: &[u8]) {
        let mut rest = self.atoms.as_slice();
        while !rest.is_empty() {
            let (header, count) = *self.choices.mostly_first(&atom_packets(rest));
            self.bytes.push(header);
            rest = &rest[count..];
        }
        self.atoms.clear();
        self.bytes.extend(packet);
    }

    pub fn atom(&mut self, executed: bool) {
        self.atoms.push(executed);
        if self.atoms.len() == 48 {
            self.push(&[]);
        }
    }

    /// A-sync and Trace Info.
    pub fn synchronise(&mut self) {
        self.push(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80]);
        self.push(if self.unit.cycle_counts {
            &[0x01, 0x09, 0x01, CYCLE_THRESHOLD as u8]
        } else {
            &[0x01, 0x01, 0x00]
        });
        self.history = Default::default();
        self.time = None;
    }

    pub fn trace_on(&mut self) {
        self.push(&[0x04]);
    }

    pub fn overflow(&mut self) {
        self.push(&[0x00, 0x05]);
    }

    pub fn exception_return(&mut self) {
        self.push(&[0x07]);
    }

    /// With `is_branch_target`, the return address is also where the branch before the exception went.
    pub fn exception(&mut self, exception: Exception, return_to: Location, is_branch_target: bool) {
        let number = match exception {
            Exception::SystemCall => 0x02,
            Exception::InstructionAbort => 0x0b,
            Exception::DataAbort => 0x0c,
            Exception::Interrupt => 0x0e,
            Exception::Numbered(number) => number,
        };
        self.push(&[0x06, number << 1 | if is_branch_target { 0x40 } else { 0x01 }]);
        self.address(return_to);
    }

    pub fn timestamp(&mut self, time: u64) {
        let field = fields::timestamp(time, self.time.replace(time), &mut self.choices);
        self.push(&[0x02 | u8::from(self.unit.cycle_counts)]);
        self.push(&field);
        if self.unit.cycle_counts {
            self.push(&[0]);
        }
    }

    pub fn cycle_count(&mut self, cycles: u64) {
        match cycles.saturating_sub(CYCLE_THRESHOLD) {
            excess @ 0..4 => self.push(&[0x10 | excess as u8]),
            excess @ 4..16 => self.push(&[0x0d, 0xf0 | excess as u8]),
            excess => self.push(&[&[0x0e], &fields::continued(excess.min(0xfff))[..]].concat()),
        }
    }

    pub fn address(&mut self, at: Location) {
        let address = Address::from(at);
        let thumb = u8::from(address.is_thumb);
        let changed = address.value ^ self.history[0].value;
        let payload = address.payload();
        let mut forms = Vec::new();
        forms.extend((0..3).filter(|&age| self.history[usize::from(age)] == address).map(|age| vec![0x90 | age]));
        if changed >> (9 - thumb) == 0 {
            forms.push(vec![0x95 + thumb, payload[0]]);
        }
        if changed >> (17 - thumb) == 0 {
            forms.push(vec![0x95 + thumb, payload[0] | 0x80, (address.value >> (9 - thumb)) as u8]);
        }
        if changed >> 32 == 0 {
            forms.push([&[0x9a + thumb], &payload[..4]].concat());
        }
        forms.push([&[0x9d + thumb], &payload[..]].concat());
        let packet = self.choices.mostly_first(&forms);
        self.push(packet);
        self.remember(address);
    }

    pub fn context(&mut self, context: Context, isa: Isa) {
        self.push(&[0x81]);
        self.context_payload(context, isa);
    }

    pub fn address_with_context(&mut self, at: Location, context: Context) {
        if self.choices.one_in(3) {
            self.context(context, at.isa);
            return self.address(at);
        }
        let address = Address::from(at);
        let (header, length) = if (address.value | self.history[0].value) >> 32 == 0 { (0x82, 4) } else { (0x85, 8) };
        self.push(&[header + u8::from(address.is_thumb)]);
        self.push(&address.payload()[..length]);
        self.context_payload(context, at.isa);
        self.remember(address);
    }

    fn context_payload(&mut self, context: Context, isa: Isa) {
        const NON_SECURE: u8 = 0x20;
        let state = context.level | u8::from(isa == Isa::A64) << 4 | NON_SECURE;
        let thread_flag = match self.unit.thread_in {
            ThreadIn::Nowhere => return self.push(&[state]),
            ThreadIn::Vmid => 0x40,
            ThreadIn::ContextId => 0x80,
        };
        self.push(&[state | thread_flag]);
        self.push(&context.tid.to_le_bytes());
    }

    fn remember(&mut self, address: Address) {
        self.history = [address, self.history[0], self.history[1]];
    }
}

impl From<Location> for Address {
    fn from(at: Location) -> Self {
        Self { value: at.address, is_thumb: at.isa == Isa::T32 }
    }
}

impl Address {
    /// The eight bytes of a long address. Alignment bits are left out of the first two.
    fn payload(self) -> [u8; 8] {
        let mut bytes = self.value.to_le_bytes();
        if self.is_thumb {
            bytes[0] >>= 1;
        } else {
            bytes[0] = (self.value >> 2) as u8 & 0x7f;
            bytes[1] >>= 1;
        }
        bytes
    }
}

/// Every packet that can carry the first of `atoms`, with how many it carries, longest first.
fn atom_packets(atoms: &[bool]) -> Vec<(u8, usize)> {
    const FORMATS_4_AND_5: [(u8, &str); 8] = [
        (0xdc, "NEEE"),
        (0xdd, "NNNN"),
        (0xde, "NENE"),
        (0xdf, "ENEN"),
        (0xf5, "NEEEE"),
        (0xd5, "NNNNN"),
        (0xd6, "NENEN"),
        (0xd7, "ENENE"),
    ];
    let mut packets = Vec::new();
    for (header, count) in [(0xf6, 1), (0xd8, 2), (0xf8, 3)].into_iter().take(atoms.len()) {
        packets.push((atoms[..count].iter().rev().fold(0, |bits, &atom| bits << 1 | u8::from(atom)) | header, count));
    }
    for (header, pattern) in FORMATS_4_AND_5 {
        if pattern.bytes().map(|atom| atom == b'E').eq(atoms.iter().copied().take(pattern.len())) {
            packets.push((header, pattern.len()));
        }
    }
    let run = atoms.iter().take_while(|&&atom| atom).count().min(atoms.len() - 1).min(23);
    packets.extend((3..=run).map(|run| (0xc0 | u8::from(!atoms[run]) << 5 | (run - 3) as u8, run + 1)));
    packets.reverse();
    packets
}
