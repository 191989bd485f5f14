//! The waypoints of x86, in 64-bit and in 32-bit code.
//!
//! They are the change-of-flow instructions of Intel's SDM, volume 3, "Intel Processor Trace".

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};

use super::{DecodedInstruction, Isa, Kind, SystemTransfer, Target};
use crate::base::Address;

/// The most bytes in an instruction.
const LONGEST: usize = 15;

const REX2: u8 = 0xd5;
/// APX's jump to a 64-bit address. Its target is traced like an indirect one.
const JMPABS: [u8; 3] = [REX2, 0x00, 0xa1];

pub fn classify(isa: Isa, code: &[u8], address: Address) -> Option<DecodedInstruction> {
    if isa == Isa::X86_64 && code.starts_with(&JMPABS) {
        return (code.len() >= 11)
            .then_some(DecodedInstruction { size: 11, ..DecodedInstruction::of(Kind::IndirectJump) });
    }
    let (instruction, size) = decode(isa, code, address)?;
    let is_direct =
        matches!(instruction.op0_kind(), OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64);
    let target = Target { address: Address(instruction.near_branch_target()), isa };
    let mut decoded = match instruction.mnemonic() {
        Mnemonic::Jmp if is_direct => DecodedInstruction::direct(Kind::Jump, target),
        Mnemonic::Jmp => DecodedInstruction::of(Kind::IndirectJump),
        Mnemonic::Call if is_direct => DecodedInstruction::direct(Kind::Call, target),
        Mnemonic::Call => DecodedInstruction::of(Kind::IndirectCall),
        Mnemonic::Ret | Mnemonic::Retf => DecodedInstruction::of(Kind::Return),
        // Only an abort goes to its operand, and the trace says so itself.
        Mnemonic::Xbegin => DecodedInstruction::of(Kind::Plain),
        _ if is_direct => DecodedInstruction::conditional_jump(target),
        other => DecodedInstruction::of(match transfer_of(other) {
            Some(SystemTransfer::SystemCallReturn | SystemTransfer::InterruptReturn) => Kind::ExceptionReturn,
            Some(_) => Kind::Marker,
            None => Kind::Plain,
        }),
    };
    decoded.size = size;
    let only_reads_its_address = decoded.kind == Kind::Call && target.address.0 == instruction.next_ip();
    decoded.bypasses_return_stack = only_reads_its_address || is_far(&instruction);
    Some(decoded)
}

/// How the instruction at the start of `code` enters or leaves more privileged code, if it does.
pub fn system_transfer(isa: Isa, code: &[u8]) -> Option<SystemTransfer> {
    transfer_of(decode(isa, code, Address(0))?.0.mnemonic())
}

fn transfer_of(mnemonic: Mnemonic) -> Option<SystemTransfer> {
    use Mnemonic as M;
    Some(match mnemonic {
        M::Syscall | M::Sysenter => SystemTransfer::SystemCall,
        M::Int | M::Int1 | M::Int3 => SystemTransfer::Trap,
        M::Vmlaunch | M::Vmresume => SystemTransfer::GuestEntry,
        M::Sysret | M::Sysretq | M::Sysexit | M::Sysexitq => SystemTransfer::SystemCallReturn,
        M::Iret | M::Iretd | M::Iretq | M::Uiret | M::Erets | M::Eretu | M::Rsm => SystemTransfer::InterruptReturn,
        _ => return None,
    })
}

fn is_far(instruction: &Instruction) -> bool {
    use iced_x86::Code as C;
    instruction.mnemonic() == Mnemonic::Retf
        || matches!(
            instruction.code(),
            C::Call_ptr1616 | C::Call_ptr1632 | C::Call_m1616 | C::Call_m1632 | C::Call_m1664
        )
}

/// The instruction at the start of `code`, and its size.
fn decode(isa: Isa, code: &[u8], address: Address) -> Option<(Instruction, u8)> {
    let code = &code[..code.len().min(LONGEST)];
    let read = |code: &[u8]| {
        let bits = if isa == Isa::X86_64 { 64 } else { 32 };
        let instruction = Decoder::with_ip(bits, code, address.0, DecoderOptions::NO_INVALID_CHECK).decode();
        (!instruction.is_invalid()).then_some(instruction)
    };
    if let Some(instruction) = read(code) {
        return Some((instruction, instruction.len() as u8));
    }
    let (older, missing_bytes) = without_rex2(code).filter(|_| isa == Isa::X86_64)?;
    read(&older).map(|instruction| (instruction, instruction.len() as u8 + missing_bytes))
}

/// Spells an instruction that has APX's REX2 prefix with a REX prefix, which changes only its registers. Also returns
/// by how many bytes that shortens it. No branch that has the prefix is direct.
fn without_rex2(code: &[u8]) -> Option<(Vec<u8>, u8)> {
    let is_legacy_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let (prefixes, rest) = code.split_at(code.iter().take_while(is_legacy_prefix).count());
    let [REX2, payload, opcode @ ..] = rest else { return None };
    let escape: &[u8] = if payload & 0x80 == 0 { &[] } else { &[0x0f] };
    Some(([prefixes, &[0x40 | payload & 0xf], escape, opcode].concat(), 1 - escape.len() as u8))
}
