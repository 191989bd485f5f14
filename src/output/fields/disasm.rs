//! An instruction as assembly, from the bytes that were decoded.

use capstone::arch::{BuildsCapstone, arm, arm64};
use capstone::{Capstone, CsResult};
use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter};

use super::view::SampleView;
use crate::base::Address;
use crate::code::{CodeView, InstructionRef};
use crate::isa::{self, Isa, Kind, Waypoints};

/// How far into a block an IT instruction is looked for, which bounds the work for each instruction.
const LONGEST_SEARCH: u32 = 1024;

thread_local! {
    static A64: CsResult<Capstone> = Capstone::new().arm64().mode(arm64::ArchMode::Arm).build();
    static A32: CsResult<Capstone> = Capstone::new().arm().mode(arm::ArchMode::Arm).build();
    static T32: CsResult<Capstone> = Capstone::new().arm().mode(arm::ArchMode::Thumb).build();
}

/// The instruction at a sample's `ip`.
pub fn of(view: &SampleView<'_>) -> Option<String> {
    match view.ordinary() {
        Some(sample) => Some(disassemble_a64(&sample.opcode()?, sample.location().address)),
        None => view.instruction().map(disassemble),
    }
}

/// The instruction, and the name of its target if it is a direct branch to a symbol of its own binary.
pub fn with_named_target(site: &InstructionRef<'_>) -> String {
    let (text, block) = (disassemble(site).trim_end().to_owned(), site.view.table.block(site.block));
    if site.offset != block.last_offset() || !matches!(block.ending().kind, Kind::Jump | Kind::Call) {
        return text;
    }
    let (image, target) = (&site.view.loaded_image, site.view.branch_target(block).address);
    match image.symbol(target).filter(|_| image.mapping().contains(target)) {
        Some(symbol) if symbol.start == target => format!("{text} <{}>", symbol.name),
        Some(symbol) => format!("{text} <{}+{:#x}>", symbol.name, target.offset_from(symbol.start)),
        None => text,
    }
}

/// An instruction that the disassembler does not know is shown as its bytes.
pub fn disassemble(site: &InstructionRef<'_>) -> String {
    let text = match site.view.table.isa() {
        Isa::A64 => A64.with(|engine| last_of(engine.as_ref().ok()?, site, site.offset)),
        Isa::A32 => A32.with(|engine| last_of(engine.as_ref().ok()?, site, site.offset)),
        Isa::T32 => T32.with(|engine| last_of(engine.as_ref().ok()?, site, governing_it(site).unwrap_or(site.offset))),
        Isa::X86_64 => x86(64, site.bytes(), site.address()),
        Isa::X86_32 => x86(32, site.bytes(), site.address()),
    };
    text.unwrap_or_else(|| as_bytes(site.bytes()))
}

/// Disassembles an instruction that no trace led to.
fn disassemble_a64(opcode: &[u8], address: Address) -> String {
    A64.with(|engine| last_in(engine.as_ref().ok()?, opcode, address, address)).unwrap_or_else(|| as_bytes(opcode))
}

/// In AT&T's syntax, like perf.
fn x86(bits: u32, opcode: &[u8], address: Address) -> Option<String> {
    let instruction = Decoder::with_ip(bits, opcode, address.0, DecoderOptions::NO_INVALID_CHECK).decode();
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    options.set_space_after_operand_separator(true);
    options.set_gas_show_mnemonic_size_suffix(true);
    let mut text = String::new();
    formatter.format(&instruction, &mut text);
    (!instruction.is_invalid()).then_some(text)
}

fn as_bytes(opcode: &[u8]) -> String {
    opcode.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}

/// Disassembles from the offset `start` up to the site.
fn last_of(engine: &Capstone, site: &InstructionRef<'_>, start: u32) -> Option<String> {
    let code = site.view.table.code().get(start as usize..site.offset as usize + site.bytes().len())?;
    last_in(engine, code, site.view.address(start), site.address())
}

fn last_in(engine: &Capstone, code: &[u8], start: Address, wanted: Address) -> Option<String> {
    let instructions = engine.disasm_all(code, start.0).ok()?;
    let last = instructions.last().filter(|last| last.address() == wanted.0)?;
    Some(format!("{} {}", last.mnemonic()?, last.op_str()?))
}

/// Whether the text of the instruction at an offset can differ with where its block starts.
pub fn may_depend_on_block(view: &CodeView, offset: u32) -> bool {
    /// An IT instruction and three wide ones can come before the last that it governs.
    const HALFWORDS: u32 = 7;
    let is_it = |offset: u32| {
        let code = view.table.code().get(offset as usize..)?;
        Some(isa::classify(Isa::T32, code, view.address(offset), Waypoints::default())?.it_block_len > 0)
    };
    view.isa == Isa::T32 && (1..=HALFWORDS).any(|back| offset.checked_sub(2 * back).and_then(is_it) == Some(true))
}

/// The offset of the IT instruction that gives a T32 instruction its condition.
fn governing_it(site: &InstructionRef<'_>) -> Option<u32> {
    if site.index > LONGEST_SEARCH {
        return None;
    }
    let table = &site.view.table;
    let (mut offset, mut governor) = (table.block(site.block).offset(), None);
    for index in 0..site.index {
        let code = table.code().get(offset as usize..)?;
        let instruction = isa::classify(Isa::T32, code, site.view.address(offset), Waypoints::default())?;
        if index + u32::from(instruction.it_block_len) >= site.index {
            governor = Some(offset);
        }
        offset += u32::from(instruction.size);
    }
    governor
}
