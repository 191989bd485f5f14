//! What a binary says of its functions beside their symbols: where they lie, where they catch exceptions, and where
//! they were inlined.

use std::sync::{Mutex, OnceLock, PoisonError};

use gimli::{BaseAddresses, CieOrFde, EhFrame, EndianSlice, Pointer, Reader, RunTimeEndian, UnwindSection};
use object::elf::{EM_AARCH64, EM_ARM};
use rustc_hash::FxHashMap;

use super::elf::Elf;
use super::{LoadedImage, SourceLine};
use crate::base::Address;
use crate::isa::{self, Isa, Kind, Waypoints};

/// The functions of one ELF file, by ELF address.
#[derive(Default)]
pub struct FunctionTable {
    /// From `.eh_frame`, in order.
    unwound: OnceLock<Vec<UnwindEntry>>,
    /// For code that `.eh_frame` leaves out, the addresses at which a function is known to start, in order.
    starts: OnceLock<Vec<u64>>,
    /// The names of the inlined functions that were asked for, which live as long as those of symbols.
    inlined_names: boxcar::Vec<String>,
    inlined_name_places: Mutex<FxHashMap<String, usize>>,
}

struct UnwindEntry {
    start: u64,
    end: u64,
    /// The address of its table of call sites, which the C++ ABI calls the LSDA.
    call_sites: Option<u64>,
}

/// A function that has no symbol.
#[derive(Clone, Copy)]
pub struct NamelessFunction {
    pub start: Address,
    /// `None` if only the start is known. The code may then belong to a later function that nothing calls directly.
    pub end: Option<Address>,
}

/// A call that the compiler replaced with the callee's code.
pub struct InlinedCall<'a> {
    /// The callee, demangled and escaped.
    pub function: &'a str,
    /// The line of the call.
    pub line: Option<SourceLine>,
}

impl LoadedImage {
    /// The inlined calls that the code at an address lies in, outermost first.
    pub fn inlined_calls(&self, address: Address) -> Vec<InlinedCall<'_>> {
        let (Ok(image), Some(at)) = (self.image(), self.elf_address(address)) else { return Vec::new() };
        let frames = image.source_frames(at);
        let calls = frames.windows(2).rev().map(|pair| InlinedCall {
            function: pair[0].function.clone().map_or("??", |name| image.functions.keep_name(name)),
            line: pair[1].line.clone(),
        });
        calls.collect()
    }

    /// The function around an address that no symbol covers.
    pub fn nameless_function(&self, address: Address) -> Option<NamelessFunction> {
        let (file, table, at) = self.function_table(address)?;
        let loaded = |elf_address: u64| address.plus(elf_address.wrapping_sub(at));
        let before = table.last_entry_up_to(file, at);
        if let Some(entry) = before.filter(|entry| at < entry.end) {
            return Some(NamelessFunction { start: loaded(entry.start), end: Some(loaded(entry.end)) });
        }
        let starts = table.starts.get_or_init(|| known_starts(file));
        let start = *starts[..starts.partition_point(|&start| start <= at)].last()?;
        let is_anothers = before.is_some_and(|entry| start < entry.end) || self.symbol(loaded(start)).is_some();
        (!is_anothers).then(|| NamelessFunction { start: loaded(start), end: None })
    }

    /// Where the unwinder resumes a function if an exception is thrown under its call at `call`.
    pub fn landing_pad(&self, call: Address) -> Option<Address> {
        let (file, table, at) = self.function_table(call)?;
        let entry = table.last_entry_up_to(file, at).filter(|entry| at < entry.end)?;
        let call_sites = entry.call_sites?;
        let segment = file.segments.iter().find(|segment| segment.holds_address(call_sites))?;
        let bytes = file.bytes.get(usize::try_from(segment.offset_of(call_sites)).ok()?..)?;
        let pad = find_landing_pad(EndianSlice::new(bytes, endian(file)), at - entry.start).ok()??;
        Some(call.plus(entry.start.wrapping_add(pad).wrapping_sub(at)))
    }

    /// The file that holds an address, its table, and the ELF address.
    fn function_table(&self, address: Address) -> Option<(&Elf, &FunctionTable, u64)> {
        let image = self.image().ok()?;
        let file = image.elf().filter(|file| !file.is_relocatable)?;
        Some((file, &image.functions, self.elf_address(address)?))
    }
}

impl FunctionTable {
    fn last_entry_up_to(&self, file: &Elf, address: u64) -> Option<&UnwindEntry> {
        let entries = self.unwound.get_or_init(|| unwind_entries(file).unwrap_or_default());
        entries[..entries.partition_point(|entry| entry.start <= address)].last()
    }

    fn keep_name(&self, name: String) -> &str {
        let mut places = self.inlined_name_places.lock().unwrap_or_else(PoisonError::into_inner);
        &self.inlined_names[*places.entry(name).or_insert_with_key(|name| self.inlined_names.push(name.clone()))]
    }
}

fn endian(file: &Elf) -> RunTimeEndian {
    if file.is_big_endian() { RunTimeEndian::Big } else { RunTimeEndian::Little }
}

fn unwind_entries(file: &Elf) -> Option<Vec<UnwindEntry>> {
    let section = file.section(".eh_frame")?;
    let bytes = file.data(section)?;
    let mut frames = EhFrame::new(&bytes, endian(file));
    frames.set_address_size(if file.machine == EM_ARM { 4 } else { 8 });
    let bases = BaseAddresses::default().set_eh_frame(section.address);
    let (mut entries, mut found) = (frames.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
        {
            let call_sites = if let Some(Pointer::Direct(address)) = entry.lsda() { Some(address) } else { None };
            found.push(UnwindEntry { start: entry.initial_address(), end: entry.end_address(), call_sites });
        }
    }
    found.sort_unstable_by_key(|entry| (entry.start, entry.end));
    Some(found)
}

/// The targets of A64's direct calls, or what the index of a 32-bit file's unwind tables lists.
fn known_starts(file: &Elf) -> Vec<u64> {
    let mut starts = Vec::new();
    for section in &file.sections {
        let Some(bytes) = file.data(section) else { continue };
        let addresses = (0..).map(|index: u64| section.address.wrapping_add(4 * index));
        let words = bytes.as_chunks::<4>().0.iter().zip(addresses);
        if section.name() == b".ARM.exidx" {
            let target =
                |(word, at): (&[u8; 4], u64)| at.wrapping_add_signed((i32::from_le_bytes(*word) << 1 >> 1).into());
            starts.extend(words.step_by(2).map(target).map(|start| start & !1));
        } else if section.is_code() && file.machine == EM_AARCH64 {
            let instructions =
                words.filter_map(|(word, at)| isa::classify(Isa::A64, word, Address(at), Waypoints::default()));
            let calls = instructions.filter(|instruction| instruction.kind == Kind::Call);
            starts.extend(calls.filter_map(|call| Some(call.target?.address.0)).chain([section.address]));
        }
    }
    starts.sort_unstable();
    starts.dedup();
    starts
}

/// Looks a call up in a table of call sites. Both the call and its landing pad count from the function's start.
fn find_landing_pad(mut table: EndianSlice<'_, RunTimeEndian>, call: u64) -> gimli::Result<Option<u64>> {
    if table.read_u8()? != gimli::DW_EH_PE_omit.0 {
        // The pads count from somewhere else, as when a function is split into sections.
        return Ok(None);
    }
    if table.read_u8()? != gimli::DW_EH_PE_omit.0 {
        let _offset_of_types = table.read_uleb128()?;
    }
    let encoding = gimli::DwEhPe(table.read_u8()?);
    let read_offset = |sites: &mut EndianSlice<'_, RunTimeEndian>| match encoding {
        gimli::DW_EH_PE_uleb128 => sites.read_uleb128(),
        gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => sites.read_u32().map(u64::from),
        _ => Err(gimli::Error::UnknownPointerEncoding(encoding)),
    };
    let len = table.read_uleb128()?;
    let mut sites = table.split(usize::try_from(len).unwrap_or(usize::MAX))?;
    while !sites.is_empty() {
        let (start, len, pad) = (read_offset(&mut sites)?, read_offset(&mut sites)?, read_offset(&mut sites)?);
        let _action = sites.read_uleb128()?;
        if call.wrapping_sub(start) < len {
            return Ok((pad != 0).then_some(pad));
        }
    }
    Ok(None)
}
