//! Machine code for the few operations that test programs are made of.

use super::path::{Isa, Kind, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Nop,
    /// Adds a constant to the first register, which gives an instruction an opcode of its own.
    Add(u8),
    /// An addition that depends on the flags, where the instruction set has one.
    AddIf,
    Isb,
    Svc,
    Jump,
    JumpIf,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    Eret,
}

impl Operation {
    pub fn kind(self) -> Kind {
        match self {
            Self::Nop | Self::Add(_) | Self::AddIf => Kind::Plain,
            Self::Isb => Kind::Barrier,
            Self::Svc => Kind::SystemCall,
            Self::Jump | Self::JumpIf => Kind::Jump,
            Self::Call => Kind::Call,
            Self::IndirectJump => Kind::IndirectJump,
            Self::IndirectCall => Kind::IndirectCall,
            Self::Return => Kind::Return,
            Self::Eret => Kind::ExceptionReturn,
        }
    }

    pub fn is_conditional(self, isa: Isa) -> bool {
        self == Self::JumpIf || (self == Self::AddIf && isa == Isa::A32)
    }

    /// `spelling` picks among instructions with the same effect. The size never depends on `target`.
    pub fn assemble(self, spelling: usize, at: Location, target: Location) -> Vec<u8> {
        let forms = match at.isa {
            Isa::A64 => self.a64(target.address.wrapping_sub(at.address) as u32),
            Isa::A32 => self.a32(target.address.wrapping_sub(at.address + 8) as u32, target.isa),
            Isa::T32 => self.t32(at.address, target),
        };
        let opcode = forms[spelling % forms.len()];
        match at.isa {
            Isa::T32 if opcode <= 0xffff => (opcode as u16).to_le_bytes().to_vec(),
            Isa::T32 => opcode.rotate_left(16).to_le_bytes().to_vec(),
            Isa::A64 | Isa::A32 => opcode.to_le_bytes().to_vec(),
        }
    }

    fn a64(self, distance: u32) -> Vec<u32> {
        let words = |width| field(distance, 2, width);
        match self {
            Self::Nop => vec![0xd503_201f],
            Self::Add(constant) => vec![0x9100_0000 | u32::from(constant) << 10],
            Self::AddIf => vec![0x9a80_0400],
            Self::Isb => vec![0xd503_3fdf],
            Self::Svc => vec![0xd400_0001],
            Self::Jump => vec![0x1400_0000 | words(26)],
            // b.ne, cbz, tbnz
            Self::JumpIf => {
                vec![0x5400_0001 | words(19) << 5, 0xb400_0000 | words(19) << 5, 0x3700_0000 | words(14) << 5]
            }
            Self::Call => vec![0x9400_0000 | words(26)],
            // Each has a form with pointer authentication.
            Self::IndirectJump => vec![0xd61f_0200, 0xd61f_0a1f],
            Self::IndirectCall => vec![0xd63f_0200, 0xd63f_0a1f],
            Self::Return => vec![0xd65f_03c0, 0xd65f_0bff],
            Self::Eret => vec![0xd69f_03e0],
        }
    }

    fn a32(self, distance: u32, target: Isa) -> Vec<u32> {
        let words = field(distance, 2, 24);
        match self {
            Self::Nop => vec![0xe320_f000],
            Self::Add(constant) => vec![0xe280_0000 | u32::from(constant)],
            Self::AddIf => vec![0x1280_0001],
            Self::Isb => vec![0xf57f_f06f],
            Self::Svc => vec![0xef00_0000],
            Self::Jump => vec![0xea00_0000 | words],
            Self::JumpIf => vec![0x1a00_0000 | words],
            Self::Call if target == Isa::T32 => vec![0xfa00_0000 | field(distance, 1, 1) << 24 | words],
            Self::Call => vec![0xeb00_0000 | words],
            // bx ip; ldr pc, [ip]; add pc, pc, r0, lsl #2
            Self::IndirectJump => vec![0xe12f_ff1c, 0xe59c_f000, 0xe08f_f100],
            Self::IndirectCall => vec![0xe12f_ff3c],
            // bx lr; pop {r4, pc}; pop {pc}; mov pc, lr
            Self::Return => vec![0xe12f_ff1e, 0xe8bd_8010, 0xe49d_f004, 0xe1a0_f00e],
            Self::Eret => vec![0xe1b0_f00e],
        }
    }

    fn t32(self, address: u64, target: Location) -> Vec<u32> {
        let distance = target.address.wrapping_sub(address + 4) as u32;
        match self {
            Self::Nop | Self::AddIf => vec![0xbf00, 0xf3af_8000],
            Self::Add(constant) => vec![0x3000 | u32::from(constant), 0xf100_0000 | u32::from(constant)],
            Self::Isb => vec![0xf3bf_8f6f],
            Self::Svc => vec![0xdf00],
            Self::Jump => vec![0xf000_9000 | t32_far(distance)],
            // The narrow form reaches only 256 bytes.
            Self::JumpIf => vec![0xf040_8000 | t32_conditional(distance), 0xd100 | field(distance, 1, 8)],
            Self::Call if target.isa == Isa::A32 => {
                vec![0xf000_c000 | t32_far(distance.wrapping_add(address as u32 & 2))]
            }
            Self::Call => vec![0xf000_d000 | t32_far(distance)],
            // bx ip; ldr.w pc, [ip]
            Self::IndirectJump => vec![0x4760, 0xf8dc_f000],
            Self::IndirectCall => vec![0x47e0],
            // bx lr; pop {r4, pc}; pop.w {r4, pc}
            Self::Return => vec![0x4770, 0xbd10, 0xe8bd_8010],
            Self::Eret => vec![0xf3de_8f00],
        }
    }
}

fn field(value: u32, lowest: u32, width: u32) -> u32 {
    value >> lowest & ((1 << width) - 1)
}

fn t32_far(distance: u32) -> u32 {
    let sign = field(distance, 24, 1);
    let same_as_sign = |bit| field(distance, bit, 1) ^ sign ^ 1;
    sign << 26
        | field(distance, 12, 10) << 16
        | same_as_sign(23) << 13
        | same_as_sign(22) << 11
        | field(distance, 1, 11)
}

fn t32_conditional(distance: u32) -> u32 {
    let bit = |index| field(distance, index, 1);
    bit(20) << 26 | field(distance, 12, 6) << 16 | bit(18) << 13 | bit(19) << 11 | field(distance, 1, 11)
}
