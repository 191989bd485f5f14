//! How much room the arm64 kernel gives to each part of a module as it loads it.
//!
//! The sections of code go one after another, in the order of the file. Two of them are empty in the file, and the
//! kernel sizes them: `.plt`, with room for a veneer for each function that might be out of reach, and
//! `.text.ftrace_trampoline`. If these come first, everything else depends on their sizes.

use object::elf;
use rustc_hash::FxHashMap;

use super::module_info;
use crate::base::Address;
use crate::image::RecordedHints;
use crate::image::elf::{Elf, ElfSection, RawSymbols, Relocation};
use crate::image::kernel::Kernel;

/// A veneer is an ADRP, an ADD and a BR.
pub const VENEER_SIZE: u64 = 12;
pub const PAGE_SIZE: u64 = 4096;
/// `.plt` starts on a line of the cache.
const PLT_ALIGNMENT: u64 = 64;

/// The kernel sizes these while it loads the module, so the file does not say where they end.
pub fn is_resized(section: &ElfSection) -> bool {
    matches!(section.name(), b".plt" | b".text.ftrace_trampoline")
}

/// Whether it is code of the file's own that the kernel keeps after the module has started.
pub fn is_lasting_code(section: &ElfSection) -> bool {
    section.is_code() && !is_resized(section) && !section.name().starts_with(b".init")
}

pub fn is_adrp(relocation: &Relocation) -> bool {
    matches!(relocation.kind, elf::R_AARCH64_ADR_PREL_PG_HI21 | elf::R_AARCH64_ADR_PREL_PG_HI21_NC)
}

/// The jumps and calls out of the section numbered `section`, in the order in which the kernel gives them veneers.
pub fn outward_branches(relocations: &[Relocation], table: &RawSymbols, section: usize) -> Vec<Relocation> {
    let is_outward = |relocation: &&Relocation| {
        matches!(relocation.kind, elf::R_AARCH64_JUMP26 | elf::R_AARCH64_CALL26)
            && table.symbols.get(relocation.symbol).is_none_or(|symbol| symbol.section != Some(section))
    };
    let mut branches: Vec<_> = relocations.iter().filter(is_outward).copied().collect();
    // If a section has no other relocations, the kernel leaves the last one where it is.
    let sorted = branches.len().min(relocations.len().saturating_sub(1));
    branches[..sorted].sort_by_key(|branch| (branch.kind.0, branch.symbol, branch.addend));
    branches
}

/// What a kernel's version and configuration, and the CPU, decide about a module's layout.
#[derive(Clone, Copy)]
pub struct LoaderRules {
    /// Before Linux 6.5, only a kernel that was built for KASLR had veneers for branches.
    has_branch_veneers: bool,
    ftrace_veneers: u64,
    /// On a Cortex-A53, erratum 843419 forbids an ADRP in the last two instructions of a page.
    pub avoids_erratum: bool,
}

/// The room that one section of code needs.
struct SectionNeeds {
    alignment: u64,
    veneers: u64,
}

/// The major and minor version of the kernel that a module was built for.
fn kernel_version(file: &Elf) -> Option<(u32, u32)> {
    let magic = String::from_utf8(module_info(file, "vermagic")?).ok()?;
    let mut numbers = magic.split(|letter: char| !letter.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

impl LoaderRules {
    /// All the rules that may have held for a module. There are none for other kernels than arm64's since Linux 5.4.
    pub fn possible(file: &Elf, kernel: &Kernel, hints: &RecordedHints) -> Vec<Self> {
        let version = kernel_version(file).filter(|&version| file.machine == elf::EM_AARCH64 && version >= (5, 4));
        let Some(version) = version else { return Vec::new() };
        let saves_registers =
            ((5, 5)..(6, 2)).contains(&version) && file.section("__patchable_function_entries").is_some();
        let ftrace_veneers = 1 + u64::from(saves_registers);
        let mut possible = vec![Self { has_branch_veneers: true, ftrace_veneers, avoids_erratum: false }];
        if version < (6, 5) && kernel.slide() == 0 && kernel.export(b"kaslr_early_init").is_none() {
            possible.push(Self { has_branch_veneers: false, ..possible[0] });
        }
        if hints.may_have_cortex_a53 {
            let avoiding: Vec<_> = possible.iter().map(|&rules| Self { avoids_erratum: true, ..rules }).collect();
            possible.extend(avoiding);
        }
        possible
    }

    fn needs(self, file: &Elf, table: &RawSymbols, index: usize) -> SectionNeeds {
        let relocations = file.relocations_of(index);
        let mut needs = SectionNeeds { alignment: file.sections[index].alignment.max(1), veneers: 0 };
        if self.has_branch_veneers {
            let share = |a: &Relocation, b: &Relocation| {
                (a.kind, a.symbol) == (b.kind, b.symbol) && a.addend == Some(0) && b.addend == Some(0)
            };
            needs.veneers = outward_branches(&relocations, table, index).chunk_by(share).count() as u64;
        }
        if self.avoids_erratum {
            // An ADRP is safe once the section is aligned so far that some 0 in bits 3 to 11 of its offset stays 0.
            for adrp in relocations.iter().filter(|relocation| is_adrp(relocation)) {
                match (3..12).find(|bit| adrp.offset >> bit & 1 == 0) {
                    Some(bit) => needs.alignment = needs.alignment.max(2 << bit),
                    None => needs.veneers += 1,
                }
            }
            // A veneer starts with an ADRP too, so one in each page may have to be left unused.
            needs.veneers += needs.veneers.div_ceil(PAGE_SIZE / VENEER_SIZE);
        }
        needs
    }

    /// The start of each section of code, by its number, in a module at `base`. `None` if the file is damaged.
    pub fn lay_out(self, file: &Elf, table: &RawSymbols, base: Address) -> Option<FxHashMap<usize, Address>> {
        let numbered = || file.sections.iter().enumerate();
        let code = numbered().filter(|(_, section)| is_lasting_code(section));
        let needs: FxHashMap<_, _> = code.map(|(index, _)| (index, self.needs(file, table, index))).collect();
        let veneers: u64 = needs.values().map(|needs| needs.veneers).sum();
        let (mut starts, mut offset) = (FxHashMap::default(), 0_u64);
        for (index, section) in numbered() {
            let (alignment, size) = match (section.name(), needs.get(&index)) {
                (_, Some(needs)) => (needs.alignment, section.size),
                (b".plt", _) => (PLT_ALIGNMENT, (veneers + 1) * VENEER_SIZE),
                _ if is_resized(section) => (4, self.ftrace_veneers * VENEER_SIZE),
                _ => continue,
            };
            offset = offset.checked_next_multiple_of(alignment)?;
            starts.insert(index, base.plus(offset));
            offset = offset.checked_add(size)?;
        }
        Some(starts)
    }
}
