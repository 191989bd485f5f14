//! The waypoints of A64.
//!
//! The encodings are in Arm DDI 0487, under "Branches, Exception Generating and System instructions".

use super::{DecodedInstruction, Isa, Kind, Target, Waypoints, field, signed};
use crate::base::Address;

#[inline]
pub fn classify(opcode: u32, address: Address, waypoints: Waypoints) -> DecodedInstruction {
    // Every waypoint lies in the group of branch, exception and system instructions.
    if field(opcode, 26, 3) == 0b101 {
        branch_or_system(opcode, address, waypoints)
    } else {
        DecodedInstruction::of(Kind::Plain)
    }
}

fn branch_or_system(opcode: u32, address: Address, waypoints: Waypoints) -> DecodedInstruction {
    let target = |lowest, width| {
        let words = i64::from(signed(opcode >> lowest, width));
        Target { address: address.plus((words * 4).cast_unsigned()), isa: Isa::A64 }
    };
    match opcode >> 24 {
        0x14..=0x17 => DecodedInstruction::direct(Kind::Jump, target(0, 26)),
        0x94..=0x97 => DecodedInstruction::direct(Kind::Call, target(0, 26)),
        // CBZ and CBNZ; B.cond and BC.cond.
        0x34 | 0x35 | 0xb4 | 0xb5 | 0x54 => DecodedInstruction::conditional_jump(target(5, 19)),
        // TBZ and TBNZ.
        0x36 | 0x37 | 0xb6 | 0xb7 => DecodedInstruction::conditional_jump(target(5, 14)),
        0x74 | 0x75 | 0xf4 | 0xf5 if is_compare_and_branch(opcode) => {
            DecodedInstruction::conditional_jump(target(5, 9))
        }
        // RETAASPPC and RETABSPPC.
        0x55 if opcode & 0x00c0_001f == 0x1f => DecodedInstruction::of(Kind::Return),
        0xd5 => DecodedInstruction::of(system(opcode, waypoints)),
        0xd6 | 0xd7 => DecodedInstruction::of(branch_to_register(opcode)),
        _ => DecodedInstruction::of(Kind::Plain),
    }
}

/// CB, CBB and CBH with a condition, as opposed to the unallocated encodings around them.
fn is_compare_and_branch(opcode: u32) -> bool {
    let has_immediate = field(opcode, 24, 1) == 1;
    let is_64_bit = field(opcode, 31, 1) == 1;
    let has_operands = match field(opcode, 14, 2) {
        0b00 => true,
        0b10 => has_immediate || !is_64_bit,
        0b11 => !has_immediate && !is_64_bit,
        _ => false,
    };
    has_operands && !matches!(field(opcode, 21, 3), 0b100 | 0b101)
}

fn system(opcode: u32, waypoints: Waypoints) -> Kind {
    match opcode {
        // WFE and WFI; WFET and WFIT.
        0xd503_205f | 0xd503_207f | 0xd503_1000..=0xd503_103f => Kind::marker_if(waypoints.waits),
        // TSTART.
        0xd523_3060..=0xd523_307f => Kind::Marker,
        _ => match opcode & !0xf00 {
            // ISB.
            0xd503_30df => Kind::Marker,
            // DSB and DMB.
            0xd503_309f | 0xd503_30bf => Kind::marker_if(waypoints.data_barriers),
            _ => Kind::Plain,
        },
    }
}

fn branch_to_register(opcode: u32) -> Kind {
    if field(opcode, 16, 5) != 0x1f {
        return Kind::Plain;
    }
    let (source, modifier) = (field(opcode, 5, 5), field(opcode, 0, 5));
    // The second field is 0 without pointer authentication, and 2 or 3 for its two keys.
    match (field(opcode, 21, 4), field(opcode, 10, 6), source, modifier) {
        (0, 0, _, 0) | (0, 2 | 3, _, 31) | (8, 2 | 3, _, _) => Kind::IndirectJump,
        (1, 0, _, 0) | (1, 2 | 3, _, 31) | (9, 2 | 3, _, _) => Kind::IndirectCall,
        (2, 0, _, 0) | (2, 2 | 3, 31, _) => Kind::Return,
        (4, 0, 31, 0) | (4, 2 | 3, 31, 31) => Kind::ExceptionReturn,
        // TEXIT.
        (7, 0 | 1, 31, 0) => Kind::IndirectJump,
        _ => Kind::Plain,
    }
}
