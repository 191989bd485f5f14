//! Symbols that are listed as text, by run-time address: kallsyms, and a JIT compiler's map.

use super::table::{Binding, Name, SymbolEntry, SymbolTable, end_of_next_page, sort_and_size};
use crate::base::{SharedBytes, text_file};
use crate::demangle::Demangling;

/// One symbol of a kallsyms file.
#[derive(Clone, Copy)]
pub struct KallsymsLine<'a> {
    pub address: u64,
    /// Its type, as `nm` writes it.
    pub letter: u8,
    pub name: &'a [u8],
    pub module: Option<&'a [u8]>,
}

/// A name that the assembler made up, which the kernel's symbol lists can hold.
pub fn is_assembler_local(name: &[u8]) -> bool {
    matches!(name, [b'$', ..] | [b'.', b'L', ..] | [b'L', b'0', ..])
}

fn hex(field: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(field.strip_prefix(b"0x").unwrap_or(field)).ok()?, 16).ok()
}

/// `part`, which lies within `text`, as shared bytes.
fn shared(text: &SharedBytes, part: &[u8]) -> Option<Name> {
    let at = part.as_ptr().addr().checked_sub(text.as_ptr().addr())?;
    text.part(at..at + part.len()).map(Name::Stored)
}

/// Passes over lines that make no sense, and those whose address was hidden from the reader.
pub fn kallsyms_lines(text: &[u8]) -> impl Iterator<Item = KallsymsLine<'_>> {
    text_file::lines(text).filter_map(|line| {
        let mut fields = line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty());
        let address = hex(fields.next()?).filter(|&address| address != 0)?;
        Some(KallsymsLine { address, letter: *fields.next()?.first()?, name: fields.next()?, module: fields.next() })
    })
}

/// `lines` must come from `text`.
pub fn of_kallsyms<'a>(text: &'a SharedBytes, lines: impl Iterator<Item = KallsymsLine<'a>>) -> SymbolTable {
    let is_wanted = |line: &KallsymsLine| b"TtWwDdBb".contains(&line.letter) && !is_assembler_local(line.name);
    let mut lines: Vec<_> = lines.filter(is_wanted).collect();
    lines.sort_by_key(|line| line.address);
    let entry = |(index, line): (usize, &KallsymsLine)| {
        // The gap between two modules belongs to neither.
        let end = match lines.get(index + 1) {
            Some(next) if next.module == line.module => next.address,
            Some(next) => next.address.min(end_of_next_page(line.address)),
            None => end_of_next_page(line.address),
        };
        let binding = match line.letter {
            b'W' => Binding::Weak,
            letter if letter.is_ascii_uppercase() => Binding::Global,
            _ => Binding::Local,
        };
        Some(SymbolEntry { start: line.address, end, name: shared(text, line.name)?, binding, is_typed: true })
    };
    SymbolTable::new(lines.iter().enumerate().filter_map(entry).collect(), Demangling::Mangled)
}

/// Reads lines of `START SIZE NAME`.
pub fn of_jit_map(text: &SharedBytes) -> SymbolTable {
    let entry = |line: &[u8]| {
        let mut fields = line.splitn(3, |&byte| byte == b' ');
        Some(SymbolEntry::function(hex(fields.next()?)?, hex(fields.next()?)?, shared(text, fields.next()?)?))
    };
    let mut entries: Vec<_> = text_file::lines(text).filter_map(entry).collect();
    sort_and_size(&mut entries);
    SymbolTable::new(entries, Demangling::Mangled)
}
