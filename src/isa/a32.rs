//! The waypoints of A32.
//!
//! The encodings are those of the A32 instruction set in Arm DDI 0487.

use super::{DecodedInstruction, Isa, Kind, Waypoints, aarch32_target, field, signed};
use crate::base::Address;

const SP: u32 = 13;
const PC: u32 = 15;

pub fn classify(opcode: u32, address: Address, waypoints: Waypoints) -> DecodedInstruction {
    let condition = opcode >> 28;
    let link_or_half = field(opcode, 24, 1);
    let offset = 8 + signed(opcode, 24) * 4;
    let instruction = match (condition, field(opcode, 25, 3)) {
        (0xf, 0b101) => {
            let offset = offset + 2 * link_or_half.cast_signed();
            DecodedInstruction::direct(Kind::Call, aarch32_target(address, offset, Isa::T32))
        }
        // RFE.
        (0xf, 0b100) if opcode & 0x0050_0000 == 0x0010_0000 => DecodedInstruction::of(Kind::ExceptionReturn),
        (0xf, _) if opcode >> 20 == 0xf57 => DecodedInstruction::of(barrier(opcode, waypoints)),
        (0xf, _) => DecodedInstruction::of(Kind::Plain),
        (_, 0b000 | 0b001) => DecodedInstruction::of(data_processing(opcode, waypoints)),
        (_, 0b010 | 0b011) => DecodedInstruction::of(load(opcode)),
        (_, 0b100) => DecodedInstruction::of(load_multiple(opcode)),
        (_, 0b101) => {
            let kind = if link_or_half == 1 { Kind::Call } else { Kind::Jump };
            DecodedInstruction::direct(kind, aarch32_target(address, offset, Isa::A32))
        }
        _ => DecodedInstruction::of(coprocessor_barrier(opcode, waypoints)),
    };
    DecodedInstruction { is_conditional: condition < 0xe, ..instruction }
}

/// An instruction from the group of DSB, DMB and ISB, which T32 numbers in the same way.
pub fn barrier(opcode: u32, waypoints: Waypoints) -> Kind {
    match field(opcode, 4, 4) {
        4 | 5 => Kind::marker_if(waypoints.data_barriers),
        6 => Kind::Marker,
        _ => Kind::Plain,
    }
}

/// Armv6's barriers, which are writes to CP15. T32 encodes them in the same way.
pub fn coprocessor_barrier(opcode: u32, waypoints: Waypoints) -> Kind {
    match opcode & 0x0fff_0fff {
        0x0e07_0f95 => Kind::Marker,
        0x0e07_0f9a | 0x0e07_0fba => Kind::marker_if(waypoints.data_barriers),
        _ => Kind::Plain,
    }
}

fn data_processing(opcode: u32, waypoints: Waypoints) -> Kind {
    let is_multiply_or_transfer = opcode & 0x0200_0090 == 0x90;
    // Comparisons write no register. Without their S bit they encode other instructions.
    let is_comparison = field(opcode, 23, 2) == 0b10;
    let sets_flags = field(opcode, 20, 1) == 1;
    match opcode & 0x0fff_ffff {
        // `bx lr` and `mov pc, lr`.
        0x012f_ff1e | 0x01a0_f00e => Kind::Return,
        // BX and BXJ.
        0x012f_ff10..=0x012f_ff2f => Kind::IndirectJump,
        0x012f_ff30..=0x012f_ff3f => Kind::IndirectCall,
        0x0160_006e => Kind::ExceptionReturn,
        // WFE and WFI.
        0x0320_f002 | 0x0320_f003 => Kind::marker_if(waypoints.waits),
        _ if is_multiply_or_transfer || is_comparison || field(opcode, 12, 4) != PC => Kind::Plain,
        _ if sets_flags => Kind::ExceptionReturn,
        _ => Kind::IndirectJump,
    }
}

fn load(opcode: u32) -> Kind {
    let is_media = opcode & 0x0200_0010 == 0x0200_0010;
    let loads_word = opcode & 0x0050_0000 == 0x0010_0000;
    let is_pop = opcode & 0x03ff_0000 == 0x009d_0000;
    if is_media || !loads_word || field(opcode, 12, 4) != PC {
        Kind::Plain
    } else if is_pop {
        Kind::Return
    } else {
        Kind::IndirectJump
    }
}

fn load_multiple(opcode: u32) -> Kind {
    let loads_pc = opcode & 0x0010_8000 == 0x0010_8000;
    let restores_status = field(opcode, 22, 1) == 1;
    // A function with an APCS frame returns by loading the SP together with the PC.
    let unwinds_stack = field(opcode, 16, 4) == SP || field(opcode, SP, 1) == 1;
    match (loads_pc, restores_status, unwinds_stack) {
        (false, ..) => Kind::Plain,
        (_, true, _) => Kind::ExceptionReturn,
        (.., true) => Kind::Return,
        _ => Kind::IndirectJump,
    }
}
