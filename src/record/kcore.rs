//! Saves the kernel's code as it ran, in the folder that `perf record --kcore` makes.
//!
//! The kernel, its modules and its BPF programs lie terabytes apart, so each stretch of code is a segment of its own.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::elf::{FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache, U16, U64};

use super::kernel::{KernelSymbols, loaded_modules};

const KCORE: &str = "/proc/kcore";
/// Ranges are widened to a multiple of this, which is the smallest page.
const ALIGNMENT: u64 = 4096;

/// The kernel's memory, as an ELF core file.
pub struct Kcore(File);

/// Sorts ranges, widens them to pages, and joins those that then touch.
pub fn joined(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let widened =
        ranges.filter_map(|it| Some(it.start / ALIGNMENT * ALIGNMENT..it.end.checked_next_multiple_of(ALIGNMENT)?));
    let mut ranges: Vec<_> = widened.filter(|range| !range.is_empty()).collect();
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    ranges
}

impl Kcore {
    /// Fails if the code could not be saved at the end of a recording.
    pub fn open() -> Result<Self> {
        let advice = "--kcore needs root, and a kernel that has /proc/kcore and is not locked down; \
                      without it, decode with -k VMLINUX";
        let file = File::open(KCORE).with_context(|| format!("cannot open {KCORE} ({advice})"))?;
        let are_hidden = KernelSymbols::read().text().is_empty();
        ensure!(
            !are_hidden,
            "--kcore needs the kernel's addresses, which are hidden; run `sysctl kernel.kptr_restrict=1`"
        );
        Ok(Self(file))
    }

    /// Writes `kcore`, `kallsyms` and `modules` into a folder. `more_code` is code that kallsyms may not list.
    pub fn save(&self, folder: &Path, more_code: impl Iterator<Item = Range<u64>>) -> Result<()> {
        let (symbols, modules) = (KernelSymbols::read(), fs::read_to_string("/proc/modules").unwrap_or_default());
        // The code that started the kernel has been freed.
        let freed = symbols.address_of("__init_begin").unwrap_or(0)..symbols.address_of("__init_end").unwrap_or(0);
        let functions = symbols.functions().map(|(_, range)| range).filter(|range| !freed.contains(&range.start));
        let of_modules = loaded_modules(&modules).map(|module| module.addresses);
        let ranges = joined(functions.chain([symbols.text()]).chain(of_modules).chain(more_code));

        fs::create_dir_all(folder)?;
        fs::write(folder.join("kallsyms"), &symbols.text)?;
        fs::write(folder.join("modules"), &modules)?;
        let mut out = BufWriter::new(File::create(folder.join("kcore"))?);
        copy_ranges(&self.0, &ranges, &mut out)?;
        Ok(out.flush()?)
    }
}

/// Writes a core file that has just those parts of `core`'s segments that lie in the ranges.
pub fn copy_ranges(core: &File, ranges: &[Range<u64>], out: &mut impl Write) -> Result<()> {
    let (cache, endian) = (ReadCache::new(core), LittleEndian);
    let mut header = *FileHeader64::<LittleEndian>::parse(&cache)?;
    let sources = header.program_headers(endian, &cache)?.iter().filter(|it| it.p_type(endian) == object::elf::PT_LOAD);
    let mut parts: Vec<(ProgramHeader64<LittleEndian>, u64, Vec<u8>)> = Vec::new();
    for range in ranges {
        // Segments overlap where the kernel's image lies within the area of other memory. The smaller one is exact.
        let holding = sources.clone().filter(|it| range.start.wrapping_sub(it.p_vaddr(endian)) < it.p_filesz(endian));
        let Some(source) = holding.min_by_key(|source| source.p_filesz(endian)) else { continue };
        let skipped = range.start - source.p_vaddr(endian);
        let mut bytes = vec![0; (range.end - range.start).min(source.p_filesz(endian) - skipped) as usize];
        if core.read_exact_at(&mut bytes, source.p_offset(endian) + skipped).is_ok() {
            parts.push((*source, range.start, bytes));
        }
    }
    let count = u16::try_from(parts.len()).ok().filter(|&count| count > 0 && count < u16::MAX);
    header.e_phnum = U16::new(endian, count.context("the kernel's code cannot be read from /proc/kcore")?);
    header.e_shoff = U64::default();
    header.e_phoff = U64::new(endian, size_of_val(&header) as u64);
    let mut start = object::bytes_of(&header).to_vec();
    let code_at =
        (start.len() + parts.len() * size_of::<ProgramHeader64<LittleEndian>>()).next_multiple_of(ALIGNMENT as usize);
    let mut offset = code_at as u64;
    for (source, address, bytes) in &parts {
        let size = bytes.len() as u64;
        start.extend(object::bytes_of(&ProgramHeader64 {
            p_offset: U64::new(endian, offset),
            p_vaddr: U64::new(endian, *address),
            p_paddr: U64::default(),
            p_filesz: U64::new(endian, size),
            p_memsz: U64::new(endian, size),
            ..*source
        }));
        offset += size;
    }
    start.resize(code_at, 0);
    out.write_all(&start)?;
    Ok(parts.iter().try_for_each(|(.., bytes)| out.write_all(bytes))?)
}
