//! An ELF file at the addresses where a bare-metal core ran it.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use object::read::elf::AttributesSection;
use object::{Endianness, elf};

use crate::base::{Address, Architecture, CoreProfile, Mapping, MappingKind, SharedBytes, until_nul};
use crate::image::elf::{Elf, Segment};
use crate::image::search::open;
use crate::input::DumpedElf;

/// How many bytes of a dump are compared with the file, to tell whether they are the same program.
const COMPARED_LEN: usize = 1 << 14;

/// An ELF file for Arm, and how far its code ran from the addresses that it was linked for.
#[derive(Clone, Debug)]
pub struct FirmwareElf {
    path: Arc<[u8]>,
    elf: Arc<Elf>,
    /// Those that hold code.
    segments: Vec<Segment>,
    shift: u64,
}

impl FirmwareElf {
    /// The error says why the file is of no use.
    pub fn open(path: &Path, shift: u64) -> Result<Self, String> {
        let file = open(path).map_err(|missing| missing.to_string())?;
        let elf = file.elf.ok_or("it is no ELF file; give a plain image of memory with --memory FILE@ADDRESS")?;
        Self::new(path, elf, shift)
    }

    fn new(path: &Path, elf: Arc<Elf>, shift: u64) -> Result<Self, String> {
        if !elf.is_for(Architecture::Arm) {
            return Err("it is not built for Arm".into());
        } else if elf.is_relocatable {
            return Err("it is an object file, whose calls have no targets yet; give the linked program".into());
        }
        // A linker script may leave the flag off a segment that has code, such as functions that are copied to RAM.
        let starts: Vec<_> =
            elf.sections.iter().filter(|it| it.is_code() && it.size > 0).map(|it| it.address).collect();
        let has_code = |segment: &Segment| segment.executable || starts.iter().any(|&at| segment.holds_address(at));
        let segments: Vec<_> = elf.segments.iter().copied().filter(|it| it.file_size > 0 && has_code(it)).collect();
        if segments.is_empty() || elf.is_debug_only() {
            return Err("it holds no code".into());
        }
        Ok(Self { path: path.as_os_str().as_encoded_bytes().into(), elf, segments, shift })
    }

    /// The file of a dump that a snapshot puts at `start`. `None` if it is rather an image of a program in memory.
    pub(super) fn of_dump(dumped: &DumpedElf, start: Address) -> Option<Self> {
        let elf = Elf::parse(&dumped.file).filter(|elf| elf.sections.iter().any(|section| section.is_code()))?;
        let file = Self::new(&dumped.path, Arc::new(elf), 0).ok()?;
        let offset = dumped.offset.unwrap_or(0);
        let segment = file.segments.iter().find(|it| it.file_offset.saturating_add(it.file_size) > offset)?;
        // The shift that lays the file's bytes out from `start`, as any other dump's are.
        let as_dump = start.0.wrapping_sub(offset).wrapping_add(segment.file_offset).wrapping_sub(segment.address);
        let is_as_linked = file.has_fixed_address() && file.elf.segments.iter().any(|it| it.holds_address(start.0));
        let shift = match dumped.offset {
            Some(_) => as_dump,
            None if start.0 == 0 || as_dump == 0 || is_as_linked => 0,
            None => start.0.wrapping_sub(file.elf.segments.iter().map(|segment| segment.address).min()?),
        };
        Some(Self { shift, ..file })
    }

    pub(super) fn path(&self) -> &[u8] {
        &self.path
    }

    /// Whether it is linked for the place where it runs. A kernel is, though it could run elsewhere.
    pub(super) fn has_fixed_address(&self) -> bool {
        let is_executable = self.elf.bytes.get(16..18).is_some_and(|kind| kind == [2, 0] || kind == [0, 2]);
        is_executable || self.elf.segments.iter().all(|segment| segment.address != 0)
    }

    /// The address of a symbol in the file.
    pub(super) fn linked_address(&self, name: &[u8]) -> Option<u64> {
        let table = self.elf.static_symbols();
        let is_named = |symbol: &&_| table.name(symbol).is_some_and(|stored| until_nul(&stored) == name);
        table.symbols.iter().find(is_named).map(|symbol| symbol.value)
    }

    #[must_use]
    pub(super) fn shifted_by(self, shift: u64) -> Self {
        Self { shift, ..self }
    }

    /// The profile that its build attributes name, if it has them.
    pub fn profile(&self) -> Option<CoreProfile> {
        const RAW_CPU_NAME: u64 = 4;
        const CPU_NAME: u64 = 5;
        const PROFILE: u64 = 7;
        const CONFORMANCE: u64 = 67;
        let data = self.elf.data(self.elf.section(".ARM.attributes")?)?;
        let endian = if self.elf.is_big_endian() { Endianness::Big } else { Endianness::Little };
        let section = AttributesSection::<elf::FileHeader32<Endianness>>::new(endian, &data).ok()?;
        let standard = section.subsections().ok()?.map_while(Result::ok).find(|part| part.vendor() == b"aeabi")?;
        let mut attributes = standard.subsubsections().next().ok()??.attributes();
        loop {
            match attributes.read_tag().ok()?? {
                RAW_CPU_NAME | CPU_NAME | CONFORMANCE => _ = attributes.read_string().ok()?,
                PROFILE if attributes.read_integer().ok()? == u64::from(b'M') => {
                    return Some(CoreProfile::Microcontroller);
                }
                PROFILE => return Some(CoreProfile::Application),
                _ => _ = attributes.read_integer().ok()?,
            }
        }
    }

    /// The addresses of its code as it ran, with the segment that each span is.
    fn spans(&self) -> impl Iterator<Item = (Range<u64>, &Segment)> {
        self.segments.iter().map(|segment| {
            let start = segment.address.wrapping_add(self.shift);
            (start..start.saturating_add(segment.file_size), segment)
        })
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.spans().any(|(own, _)| other.spans().any(|(span, _)| own.start < span.end && span.start < own.end))
    }

    /// Whether both have the same code at the same addresses, as a program and its stripped copy do.
    pub(super) fn has_code_of(&self, other: &Self) -> bool {
        let own = self.spans().map(|(span, segment)| (span, self.bytes(segment.file_offset, segment.file_size)));
        let others = other.spans().map(|(span, segment)| (span, other.bytes(segment.file_offset, segment.file_size)));
        own.eq(others)
    }

    pub(super) fn file_len(&self) -> usize {
        self.elf.bytes.len()
    }

    fn bytes(&self, offset: u64, len: u64) -> &[u8] {
        let rest = usize::try_from(offset).ok().and_then(|offset| self.elf.bytes.get(offset..)).unwrap_or_default();
        &rest[..len.min(rest.len() as u64) as usize]
    }

    fn mapping(&self, start: u64, file_offset: u64, code: SharedBytes) -> Mapping {
        Mapping {
            start: Address(start),
            len: (code.len() as u64).min(u64::MAX - start),
            file_offset,
            path: Arc::clone(&self.path),
            build_id: self.elf.build_id,
            executable: true,
            kind: MappingKind::Firmware { elf: self.elf.bytes.clone(), code },
        }
    }

    /// A mapping of each segment of code, as far as the file holds it.
    pub(super) fn mappings(&self) -> impl Iterator<Item = Mapping> {
        self.spans().filter_map(|(span, segment)| {
            let code = self.elf.bytes.at_most(segment.file_offset, segment.file_size)?;
            Some(self.mapping(span.start, segment.file_offset, code))
        })
    }

    /// The parts of a dump that lie where this file's code does, as mappings that have the dump's bytes and the file's
    /// names. Each comes with whether the two are the same program. They need not be equal, since code patches itself.
    pub(super) fn over_dump(&self, start: Address, dump: &SharedBytes) -> impl Iterator<Item = (Mapping, bool)> {
        self.spans().filter_map(move |(span, segment)| {
            let first = span.start.max(start.0);
            let dumped = dump.at_most(first - start.0, span.end.checked_sub(first)?).filter(|it| !it.is_empty())?;
            let file_offset = segment.file_offset.saturating_add(first - span.start);
            let pairs = dumped.chunks(4).zip(self.bytes(file_offset, COMPARED_LEN as u64).chunks(4));
            let is_same = 2 * pairs.clone().filter(|(dumped, own)| own.starts_with(dumped)).count() >= pairs.count();
            Some((self.mapping(first, file_offset, dumped), is_same))
        })
    }
}
