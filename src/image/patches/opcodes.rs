//! The few A64 instructions that the kernel writes when it patches itself.

use crate::base::Address;
use crate::isa::{self, DecodedInstruction, Isa, Kind, Waypoints};

pub const NOP: u32 = 0xd503_201f;
/// `mov x9, x30`, which keeps the return address across a call to ftrace.
pub const SAVE_LINK_REGISTER: u32 = 0xaa1e_03e9;
pub const BTI_C: u32 = 0xd503_245f;

const B: u32 = 0x1400_0000;
const BL: u32 = 0x9400_0000;
const PAGE_SIZE: u64 = 4096;

fn classify(opcode: u32, address: Address) -> Option<DecodedInstruction> {
    isa::classify(Isa::A64, &opcode.to_le_bytes(), address, Waypoints { waits: true, data_barriers: false })
}

pub fn is_waypoint(opcode: u32) -> bool {
    classify(opcode, Address(0)).is_some_and(|instruction| instruction.kind != Kind::Plain)
}

pub fn is_jump(opcode: u32) -> bool {
    opcode >> 26 == B >> 26
}

pub fn is_call(opcode: u32) -> bool {
    opcode >> 26 == BL >> 26
}

/// Whether it is `msr APIAKeyLo_EL1, Xn`, which only runs on a CPU with pointer authentication.
pub fn sets_authentication_key(opcode: u32) -> bool {
    opcode & !0x1f == 0xd518_2100
}

/// What a kernel with a dynamic shadow call stack makes of an instruction, on a CPU without pointer authentication.
pub fn with_shadow_call_stack(opcode: u32) -> u32 {
    match opcode {
        // PACIASP becomes `str x30, [x18], #8`, and AUTIASP `ldr x30, [x18, #-8]!`.
        0xd503_233f => 0xf800_865e,
        0xd503_23bf => 0xf85f_8e5e,
        other => other,
    }
}

pub fn jump(from: Address, to: Address) -> Option<u32> {
    aim(B, from, to)
}

pub fn call(from: Address, to: Address) -> Option<u32> {
    aim(BL, from, to)
}

/// Where a direct branch at `address` goes.
pub fn target(opcode: u32, address: Address) -> Option<Address> {
    Some(classify(opcode, address)?.target?.address)
}

/// A direct branch with another target, if that is within its reach.
pub fn aim(opcode: u32, from: Address, to: Address) -> Option<u32> {
    let (lowest, width) = match opcode >> 24 & 0x7f {
        0x14..=0x17 => (0, 26),
        0x36 | 0x37 => (5, 14),
        0x74 | 0x75 => (5, 9),
        _ => (5, 19),
    };
    let mask = ((1 << width) - 1) << lowest;
    let aimed = opcode & !mask | ((to.offset_from(from) >> 2) as u32) << lowest & mask;
    (target(aimed, from) == Some(to)).then_some(aimed)
}

/// An instruction that has moved. If it is an ADRP, it still names the same page.
pub fn keep_page(opcode: u32, old: Address, new: Address) -> u32 {
    if opcode & 0x9f00_0000 != 0x9000_0000 {
        return opcode;
    }
    let pages = (opcode >> 5 & 0x7_ffff) << 2 | opcode >> 29 & 3;
    with_pages(opcode, pages.wrapping_add((old.0 / PAGE_SIZE).wrapping_sub(new.0 / PAGE_SIZE) as u32))
}

/// An ADRP that names the page at this distance from its own.
pub fn with_pages(adrp: u32, pages: u32) -> u32 {
    adrp & 0x9f00_001f | (pages & 3) << 29 | (pages >> 2 & 0x7_ffff) << 5
}
