//! vmlinux or a module's file together with the addresses where it ran, for reading the kernel's own tables.

use super::LoadedImage;
use super::elf::Elf;
use super::kernel::Kernel;
use super::module::Module;
use super::resolve::AddressLayout;
use crate::base::Address;

/// The ELF file of the kernel or of one module.
pub struct KernelBinary<'a> {
    pub elf: &'a Elf,
    /// The file that has its symbols: the same one, or a debug file.
    pub symbol_file: &'a Elf,
    /// Whether its code is read from kcore instead, and so has the kernel's patches already.
    pub is_from_kcore: bool,
    kernel: &'a Kernel,
    module: Option<&'a Module>,
}

impl KernelBinary<'_> {
    /// The run-time address of the section with this number. Of a module, only the code has one.
    pub fn section_address(&self, index: usize) -> Option<Address> {
        match self.module {
            Some(module) => module.section_start(index),
            None => Some(Address(self.elf.sections.get(index)?.address).plus(self.kernel.slide())),
        }
    }

    /// The run-time address of a symbol of the kernel itself. It takes a pass over all symbols.
    pub fn symbol_address(&self, name: &[u8]) -> Option<Address> {
        self.kernel.address_of(name)
    }

    /// The run-time address of a global symbol of the kernel, or of a module that kallsyms lists.
    pub fn export(&self, name: &[u8]) -> Option<Address> {
        self.kernel.export(name)
    }

    /// Whether the code at `address` is read from kcore.
    pub fn is_in_kcore(&self, address: Address) -> bool {
        self.kernel.running_code(self.kernel.unaliased(address)).is_some()
    }
}

impl LoadedImage {
    /// `None` for other code than the kernel's or a module's, and if the file is missing.
    pub fn kernel_binary(&self) -> Option<KernelBinary<'_>> {
        let resolved = self.resolved();
        let (kernel, module) = match &resolved.layout {
            AddressLayout::Kernel(kernel) => (kernel, None),
            AddressLayout::Module(kernel, module) => (kernel, Some(module.as_ref()?)),
            _ => return None,
        };
        let image = resolved.finding.code.as_ref().ok()?;
        let elf = image.elf()?;
        let symbol_file = image.symbol_file().unwrap_or(elf);
        Some(KernelBinary { elf, symbol_file, is_from_kcore: self.is_in_kcore(), kernel, module })
    }

    /// The run-time address in the kernel's image of the bytes at `address`. Only KPTI's trampolines have two.
    pub fn unaliased(&self, address: Address) -> Address {
        match &self.resolved().layout {
            AddressLayout::Kernel(kernel) => kernel.unaliased(address),
            _ => address,
        }
    }
}
