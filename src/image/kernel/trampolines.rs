//! The entry trampolines of KPTI, the kernel's page table isolation.
//!
//! With KPTI, every entry from user space and every return to it runs a few pages of the kernel's code at a second
//! address. That alias is in no record or symbol, and it depends on the kernel's version and configuration. But the
//! code that returns to user space has to jump there, so it holds the address as a constant.

use super::Kernel;
use crate::base::Address;
use crate::image::Code;

/// How much of `ret_to_user` is searched for the constant.
const SEARCHED_BYTES: u64 = 1024;
/// Where the kernel's half of memory starts, with addresses of 48 bits.
const LOWEST_ALIAS: u64 = 0xffff_0000_0000_0000;
/// The alias is in the fixmap, below a window of 2 MiB for the device tree.
const HIGHEST_ALIAS: u64 = 0xffff_ffff_ffe0_0000;
/// The trampolines take three pages at most, of at most 64 KiB.
const LARGEST: u64 = 3 << 16;

/// Where the trampolines lie in the kernel's image, and where they run.
#[derive(Clone, Copy)]
pub struct Trampolines {
    start: Address,
    len: u64,
    alias: Address,
}

impl Trampolines {
    pub fn find(kernel: &Kernel) -> Option<Self> {
        let start = kernel.address_of(b"__entry_tramp_text_start")?;
        let len = kernel.address_of(b"__entry_tramp_text_end")?.offset_from(start);
        let exit_path = kernel.address_of(b"ret_to_user")?;
        let code = kernel.unaliased_code(exit_path)?;
        let exit_path = code.bytes.at_most(exit_path.offset_from(code.start), SEARCHED_BYTES)?;
        // Since Linux 6.4 the constant is the alias of `tramp_exit`. Before, it was that of the first trampoline.
        let into_trampolines = kernel.address_of(b"tramp_exit").map_or(0, |exit| exit.offset_from(start));
        // Masks are built in the same way, but they are no kernel address, or they lie in the last pages of memory.
        let is_alias = |alias: &u64| (LOWEST_ALIAS..=HIGHEST_ALIAS).contains(alias) && alias.is_multiple_of(4096);
        let alias =
            wide_constants(&exit_path).map(|constant| constant.wrapping_sub(into_trampolines)).find(is_alias)?;
        (len <= LARGEST).then_some(Self { start, len, alias: Address(alias) })
    }

    /// The address in the kernel's image of the bytes at an alias.
    pub fn original(&self, address: Address) -> Option<Address> {
        let offset = address.offset_from(self.alias);
        (offset < self.len).then(|| self.start.plus(offset))
    }

    /// The trampolines at their alias, out of the `code` around them.
    pub fn at_alias(&self, code: &Code) -> Option<Code> {
        Some(Code { start: self.alias, bytes: code.bytes.at_most(self.start.offset_from(code.start), self.len)? })
    }
}

/// The values that A64 code builds with a MOVN or MOVZ and the MOVKs that follow it.
fn wide_constants(code: &[u8]) -> impl Iterator<Item = u64> {
    const OPCODE: u32 = 0xff80_0000;
    const MOVN: u32 = 0x9280_0000;
    const MOVZ: u32 = 0xd280_0000;
    const MOVK: u32 = 0xf280_0000;
    let shift = |word: u32| 16 * (word >> 21 & 3);
    let field = move |word: u32| u64::from(word >> 5 & 0xffff) << shift(word);
    let mut words = code.as_chunks().0.iter().copied().map(u32::from_le_bytes).peekable();
    std::iter::from_fn(move || {
        let first = words.find(|word| matches!(word & OPCODE, MOVN | MOVZ))?;
        let mut value = if first & OPCODE == MOVN { !field(first) } else { field(first) };
        while let Some(word) = words.next_if(|word| word & OPCODE == MOVK && word & 31 == first & 31) {
            value = value & !(0xffff << shift(word)) | field(word);
        }
        Some(value)
    })
}
