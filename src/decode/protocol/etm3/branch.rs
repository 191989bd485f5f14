//! Reads compressed branch addresses, and the exception bytes after them.
//!
//! These are the branch address packets of Arm IHI 0014 (ETMv3) and Arm IHI 0035 (PTM).

use super::Etm3Config;
use super::packet::{Etm3Address, Etm3Privilege, ExceptionInfo, InstructionSet};
use crate::decode::protocol::cursor::{PacketCursor, Stop, has_bit, low_bits};

/// What an address's last byte says about exceptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressSuffix {
    Nothing,
    ExceptionBytes,
    /// ETMv3.0 and 3.1 have room for an exception in the fifth byte itself.
    Exception(ExceptionInfo),
}

/// Reads the address that starts with the byte `first`, whose missing bits are those of `previous`.
#[inline(always)]
pub fn address(
    first: u8,
    previous: Etm3Address,
    config: &Etm3Config,
    cursor: &mut PacketCursor,
) -> Result<(Etm3Address, AddressSuffix), Stop> {
    let suffix = |byte| if has_bit(byte, 6) { AddressSuffix::ExceptionBytes } else { AddressSuffix::Nothing };
    let (mut value, mut known, mut last) = (u64::from(first >> 1 & 0x3f), 6, first);
    for _ in 0..3 {
        if last < 0x80 {
            break;
        }
        last = cursor.byte()?;
        if last < 0x80 && config.has_alternative_branches() {
            return Ok((merge(previous, value | u64::from(last & 0x3f) << known, known + 6), suffix(last)));
        }
        value |= u64::from(last & 0x7f) << known;
        known += 7;
    }
    if last < 0x80 {
        return Ok((merge(previous, value, known), AddressSuffix::Nothing));
    }
    let fifth = cursor.byte()?;
    let (set, suffix) = match fifth & !0x40 {
        0x80.. if !config.is_ptm => (InstructionSet::Arm, AddressSuffix::Exception(embedded_exception(fifth, value))),
        0x08..=0x0f => (InstructionSet::Arm, suffix(fifth)),
        0x10..=0x1f if previous.set == InstructionSet::ThumbEe => (previous.set, suffix(fifth)),
        0x10..=0x1f => (InstructionSet::Thumb, suffix(fifth)),
        0x20..=0x3f => (InstructionSet::Jazelle, suffix(fifth)),
        _ => return Err(Stop::Malformed),
    };
    // The bits that name the instruction set fall off the top.
    Ok((merge(Etm3Address { address: 0, set }, value | u64::from(fifth) << known, 32), suffix))
}

/// `previous` with `known` bits replaced, counted from the lowest that its instruction set uses.
#[inline(always)]
fn merge(previous: Etm3Address, value: u64, known: u32) -> Etm3Address {
    let alignment = match previous.set {
        InstructionSet::Arm => 2,
        InstructionSet::Thumb | InstructionSet::ThumbEe => 1,
        InstructionSet::Jazelle => 0,
    };
    let address = u64::from(previous.address) & !low_bits(known + alignment) | value << alignment;
    Etm3Address { address: address as u32, ..previous }
}

/// Renumbers the exception as the exception bytes of later versions do.
fn embedded_exception(fifth: u8, word_address: u64) -> ExceptionInfo {
    let number = match fifth >> 3 & 7 {
        // The vector tells these apart, and the numbers from 8 are in the order of the vectors.
        0 => 8 + (word_address & 7) as u16,
        1 => 14,
        4 => 5,
        5 => 15,
        6 => 4,
        7 => 1,
        _ => 13,
    };
    ExceptionInfo { number, cancels_last: has_bit(fifth, 6), mode: None }
}

/// Reads the exception bytes, which can also change the instruction set of `place`.
pub fn exception_bytes(
    place: &mut Etm3Address,
    config: &Etm3Config,
    cursor: &mut PacketCursor,
) -> Result<ExceptionInfo, Stop> {
    let first = cursor.byte()?;
    let (mut number, mut is_hypervisor) = (u16::from(first >> 1 & 0xf), false);
    if has_bit(first, 7) {
        let second = cursor.byte()?;
        // Bit 6 marks the byte that says where an M-profile core will resume an instruction.
        if config.is_ptm || !has_bit(second, 6) {
            number |= u16::from(second & 0x1f) << 4;
            is_hypervisor = has_bit(second, 5);
            cursor.skip(usize::from(!config.is_ptm && has_bit(second, 7)))?;
        }
    }
    *place = place.with_alternative_set(has_bit(first, 6));
    let mode = Some(Etm3Privilege::new(has_bit(first, 0), is_hypervisor));
    Ok(ExceptionInfo { number, cancels_last: !config.is_ptm && has_bit(first, 5), mode })
}
