//! perf's words for the bits in a sample: its mode, registers, branches, page sizes and tracepoint fields.

use std::fmt;

use crate::perf_data::{Feature, Features, RecordKind, SampledRegisters};

const X86_REGISTERS: [&str; 16] =
    ["AX", "BX", "CX", "DX", "SI", "DI", "BP", "SP", "IP", "FLAGS", "CS", "SS", "DS", "ES", "FS", "GS"];
const BRANCH_TYPES: [&str; 15] = [
    "",
    "COND",
    "UNCOND",
    "IND",
    "CALL",
    "IND_CALL",
    "RET",
    "SYSCALL",
    "SYSRET",
    "COND_CALL",
    "COND_RET",
    "ERET",
    "IRQ",
    "SERROR",
    "NO_TX",
];
const EXTENDED_BRANCH_TYPES: [&str; 8] =
    ["FAULT_ALGN", "FAULT_DATA", "FAULT_INST", "ARCH_1", "ARCH_2", "ARCH_3", "ARCH_4", "ARCH_5"];
const SPECULATION: [&str; 4] = ["-", "SPEC_WRONG_PATH", "NON_SPEC_CORRECT_PATH", "SPEC_CORRECT_PATH"];

/// The recorded machine, as far as it bears on the names of registers.
#[derive(Clone, Copy)]
pub enum Machine {
    Arm64,
    Arm,
    X86,
    Other,
}

impl Machine {
    pub fn of(features: &Features) -> Self {
        match features.text(Feature::ARCH).unwrap_or_default() {
            b"aarch64" | b"arm64" => Self::Arm64,
            [b'a', b'r', b'm', ..] => Self::Arm,
            b"x86_64" | b"x86" | [b'i', _, b'8', b'6'] => Self::X86,
            _ => Self::Other,
        }
    }

    fn register(self, number: usize) -> String {
        match (self, number) {
            (Self::Arm64, 0..30) => format!("x{number}"),
            (Self::Arm64, 30..33) => ["lr", "sp", "pc"][number - 30].into(),
            (Self::Arm64, 46) => "vg".into(),
            (Self::Arm, 11..16) => ["fp", "ip", "sp", "lr", "pc"][number - 11].into(),
            (Self::X86, 0..16) => X86_REGISTERS[number].into(),
            (Self::X86, 16..24) => format!("R{}", number - 8),
            (Self::X86, 32..) => format!("XMM{}", (number - 32) / 2),
            _ => format!("r{number}"),
        }
    }

    pub fn named(self, registers: SampledRegisters<'_>) -> impl Iterator<Item = (String, u64)> {
        let numbers = (0..64).filter(move |number| registers.mask >> number & 1 == 1);
        numbers.map(move |number| self.register(number)).zip(registers.values.iter())
    }
}

/// The letters of the `misc` column. perf tests the mode as if it were bits, so a hypervisor is `KUH`.
pub fn misc_letters(kind: RecordKind, misc: u16) -> String {
    let own: &[_] = match kind {
        RecordKind::MMAP | RecordKind::MMAP2 => &[(1 << 13, 'M')],
        RecordKind::COMM => &[(1 << 13, 'E')],
        RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE => &[(1 << 13, 'S'), (3 << 13, 'p')],
        _ => &[],
    };
    let letters = [(1, 'K'), (2, 'U'), (3, 'H'), (4, 'G'), (5, 'g')].iter().chain(own);
    letters.filter(|&&(bits, _)| misc & bits == bits).map(|&(_, letter)| letter).collect()
}

/// Prediction, transaction, abort, cycles, type and speculation of a sampled branch.
pub fn branch_flags(flags: u64) -> impl fmt::Display {
    let field = move |shift: u32, bits: u32| (flags >> shift) as usize & ((1 << bits) - 1);
    let letter = move |bit, set, clear| if field(bit, 1) == 1 { set } else { clear };
    let prediction = letter(1, "P", letter(0, "M", letter(33, "", "-")));
    let kind = BRANCH_TYPES.get(field(20, 4)).or(EXTENDED_BRANCH_TYPES.get(field(26, 4))).unwrap_or(&"");
    fmt::from_fn(move |f| {
        write!(f, "{prediction}{}/{}/{}", letter(33, "N", ""), letter(2, "X", "-"), letter(3, "A", "-"))?;
        write!(f, "/{}/{kind}/{}", field(4, 16), SPECULATION[field(24, 2)])
    })
}

pub fn page_size(bytes: Option<u64>) -> String {
    let bytes = bytes.unwrap_or(0);
    let unit = (1..4).take_while(|unit| bytes >> (10 * unit) > 0).count();
    if bytes == 0 { "N/A".into() } else { format!("{}{}", bytes >> (10 * unit), ["B", "K", "M", "G"][unit]) }
}
