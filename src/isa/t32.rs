//! The waypoints of T32, with the loop branches of Armv8.1-M.
//!
//! The encodings are those of the T32 instruction set in Arm DDI 0487. The loop branches are in Arm DDI 0553, the
//! Armv8-M Architecture Reference Manual.

use super::{DecodedInstruction, Isa, Kind, Target, Waypoints, a32, aarch32_target, field, signed};
use crate::base::Address;

pub fn classify(code: &[u8], address: Address, waypoints: Waypoints) -> Option<DecodedInstruction> {
    let halfword = |at: usize| Some(u32::from(u16::from_le_bytes(*code.get(at..)?.first_chunk()?)));
    let first = halfword(0)?;
    Some(if first < 0xe800 {
        DecodedInstruction { size: 2, ..narrow(first, address, waypoints) }
    } else {
        wide(first << 16 | halfword(2)?, address, waypoints)
    })
}

/// The target `offset` bytes from the PC, which reads as four bytes past the instruction.
fn from_pc(address: Address, offset: i32) -> Target {
    aarch32_target(address, 4 + offset, Isa::T32)
}

fn narrow(opcode: u32, address: Address, waypoints: Waypoints) -> DecodedInstruction {
    match opcode {
        0xd000..=0xddff => DecodedInstruction::conditional_jump(from_pc(address, signed(opcode, 8) * 2)),
        0xe000.. => DecodedInstruction::direct(Kind::Jump, from_pc(address, signed(opcode, 11) * 2)),
        // CBZ and CBNZ.
        _ if opcode & 0xf500 == 0xb100 => {
            let offset = field(opcode, 9, 1) << 6 | field(opcode, 3, 5) << 1;
            DecodedInstruction::conditional_jump(from_pc(address, offset.cast_signed()))
        }
        // `bx lr`, `bxns lr`, `mov pc, lr` and `pop {pc}`.
        0x4770..=0x4777 | 0x46f7 | 0xbd00..=0xbdff => DecodedInstruction::of(Kind::Return),
        0x4700..=0x477f => DecodedInstruction::of(Kind::IndirectJump),
        0x4780..=0x47ff => DecodedInstruction::of(Kind::IndirectCall),
        // ADD and MOV to the PC.
        _ if opcode & 0xfd87 == 0x4487 => DecodedInstruction::of(Kind::IndirectJump),
        // WFE and WFI.
        0xbf20 | 0xbf30 => DecodedInstruction::of(Kind::marker_if(waypoints.waits)),
        0xbf00..=0xbfff if opcode & 0xf != 0 => DecodedInstruction {
            it_block_len: 4 - opcode.trailing_zeros() as u8,
            ..DecodedInstruction::of(Kind::Plain)
        },
        _ => DecodedInstruction::of(Kind::Plain),
    }
}

/// `opcode` has its first halfword on top.
fn wide(opcode: u32, address: Address, waypoints: Waypoints) -> DecodedInstruction {
    if opcode & 0xf800_8000 != 0xf000_8000 {
        return DecodedInstruction::of(load_or_coprocessor(opcode, waypoints));
    }
    let (sign, j1, j2) = (field(opcode, 26, 1), field(opcode, 13, 1), field(opcode, 11, 1));
    let low = field(opcode, 0, 11) << 1;
    let far = sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 | field(opcode, 16, 10) << 12 | low;
    let far = signed(far, 25);
    match (field(opcode, 14, 1), field(opcode, 12, 1)) {
        (0, 0) if field(opcode, 23, 3) == 0b111 => DecodedInstruction::of(control(opcode, waypoints)),
        (0, 0) => {
            let near = sign << 20 | j2 << 19 | j1 << 18 | field(opcode, 16, 6) << 12 | low;
            DecodedInstruction::conditional_jump(from_pc(address, signed(near, 21)))
        }
        (0, _) => DecodedInstruction::direct(Kind::Jump, from_pc(address, far)),
        (_, 1) => DecodedInstruction::direct(Kind::Call, from_pc(address, far)),
        _ if opcode & 1 == 1 => loop_branch(opcode, address),
        _ => DecodedInstruction::direct(Kind::Call, aarch32_target(Address(address.0 & !3), 4 + far, Isa::A32)),
    }
}

/// LE, LETP, WLS and WLSTP. Their neighbours DLS, LCTP and the BF hints do not branch.
fn loop_branch(opcode: u32, address: Address) -> DecodedInstruction {
    if opcode & 0x0780_2000 != 0 {
        return DecodedInstruction::of(Kind::Plain);
    }
    let distance = (field(opcode, 1, 10) << 2 | field(opcode, 11, 1) << 1).cast_signed();
    match field(opcode, 16, 7) {
        0x2f => DecodedInstruction::direct(Kind::Jump, from_pc(address, -distance)),
        0x0f | 0x1f => DecodedInstruction::conditional_jump(from_pc(address, -distance)),
        0x00..=0x4f => DecodedInstruction::conditional_jump(from_pc(address, distance)),
        _ => DecodedInstruction::of(Kind::Plain),
    }
}

fn control(opcode: u32, waypoints: Waypoints) -> Kind {
    match opcode >> 20 {
        // WFE and WFI.
        0xf3a if opcode & !1 == 0xf3af_8002 => Kind::marker_if(waypoints.waits),
        0xf3b if opcode >> 8 == 0x00f3_bf8f => a32::barrier(opcode, waypoints),
        // BXJ.
        0xf3c => Kind::IndirectJump,
        // `subs pc, lr` and ERET.
        0xf3d => Kind::ExceptionReturn,
        _ => Kind::Plain,
    }
}

fn load_or_coprocessor(opcode: u32, waypoints: Waypoints) -> Kind {
    let (first, second) = (opcode >> 16, opcode & 0xffff);
    match (first, second) {
        // RFE.
        _ if matches!(first & 0xffd0, 0xe810 | 0xe990) => Kind::ExceptionReturn,
        // `pop {pc}` with several registers, and with one.
        (0xe8bd, 0x8000..) | (0xf85d, 0xfb00..=0xfbff) => Kind::Return,
        // CLRM shares its encoding with an LDM whose base is the PC.
        (0xe89f, _) => Kind::Plain,
        (_, 0x8000..) if matches!(first & 0xffd0, 0xe890 | 0xe910) => Kind::IndirectJump,
        // TBB and TBH.
        (0xe8d0..=0xe8df, 0xf000..=0xf01f) => Kind::IndirectJump,
        // LDR.
        (0xf850..=0xf85f | 0xf8d0..=0xf8df, 0xf000..) => Kind::IndirectJump,
        // BXAUT.
        (0xfb5e, _) if second & 0x0ff0 == 0x0f10 && second >> 12 != 0xf => Kind::Return,
        (0xfb50..=0xfb5f, _) if second & 0x0ff0 == 0x0f10 && second >> 12 != 0xf => Kind::IndirectJump,
        (0xee07, _) => a32::coprocessor_barrier(opcode, waypoints),
        _ => Kind::Plain,
    }
}
