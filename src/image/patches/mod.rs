//! Reads the tables by which an arm64 kernel or module patches its own code.
//!
//! The tables say which instructions can change, and into what. They do not say which did: that is for the trace to
//! tell. Their layouts are those of Linux 5.10 to 7.x.

mod alternatives;
mod ftrace;
mod jump_labels;
mod opcodes;
mod reader;

use std::ops::Range;

use self::reader::TableReader;
use super::LoadedImage;
use crate::base::Address;

pub(super) use self::opcodes::with_pages;
pub use self::opcodes::with_shadow_call_stack;

/// One decision of the kernel, which is on or off for all of its sites at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PatchSwitch {
    /// Whether the CPUs have a feature or an erratum. The numbers differ from one kernel version to the next.
    Capability(u16),
    /// Whether the function at this address, which writes an alternative, took its branches and barriers out.
    Callback(Address),
    /// A static key, by its address.
    Key(Address),
    /// A static key whose address is unknown, by the start of the module that uses it and a number within that.
    ModuleKey { module: Address, number: u64 },
    /// Whether a function calls ftrace, by the address of the call.
    FtraceSite(Address),
    /// Whether ftrace's entry code goes to the handler at this address.
    FtraceHandler(Address),
}

impl PatchSwitch {
    /// Whether it can change while the kernel runs. The others are decided at boot.
    pub fn can_flip(self) -> bool {
        !matches!(self, Self::Capability(_) | Self::Callback(_))
    }

    pub fn is_ftrace(self) -> bool {
        matches!(self, Self::FtraceSite(_) | Self::FtraceHandler(_))
    }
}

/// One instruction that a switch decides.
#[derive(Clone, Copy, Debug)]
pub struct PatchSite {
    pub address: Address,
    pub switch: PatchSwitch,
    /// The opcode that vmlinux, the module's file or kcore has.
    pub original: u32,
    /// The opcode while the switch is on.
    pub on: u32,
    /// The opcode while it is off, or `None` if the kernel then leaves the site alone.
    pub off: Option<u32>,
}

/// A table, or a part of one, that could not be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableProblem {
    /// The table of this name has entries of another layout than Linux 5.10 to 7.x have.
    NotUnderstood(&'static str),
    /// The kernel has alternatives, but no symbols that say where its other tables are.
    NoSymbols,
    /// Only the tables of little-endian AArch64 kernels are read.
    OtherArchitecture,
    /// So many instructions get operands that the kernel computes at boot. They do not affect the path.
    ComputedOperands(usize),
}

/// All that a kernel's or a module's file says about how its code changes. Addresses are those at run time.
#[derive(Debug, Default)]
pub struct PatchTables {
    /// By address. Of several at one address, the later overrides the earlier.
    pub sites: Vec<PatchSite>,
    /// The opcodes that are always written, by address.
    pub constants: Vec<(Address, u32)>,
    /// The code that a function calls while ftrace is on for it.
    pub ftrace_entry: Option<Range<Address>>,
    /// The capability without which the kernel turns pointer authentication into a shadow call stack.
    pub shadow_call_stack_unless: Option<PatchSwitch>,
    /// Whether the code is a copy of the running kernel's, which has what was patched at boot.
    pub is_from_kcore: bool,
    pub problems: Vec<TableProblem>,
}

impl LoadedImage {
    /// Reads the tables afresh. They are empty for anything but a kernel or a module whose file was found.
    pub fn patch_tables(&self) -> PatchTables {
        let Some(reader) = TableReader::new(self) else { return PatchTables::default() };
        let mut tables = PatchTables { is_from_kcore: reader.is_from_kcore(), ..PatchTables::default() };
        if !reader.is_little_endian_a64() {
            if reader.has_section(".alt.smp.init") || reader.has_section(alternatives::SECTION) {
                tables.problems.push(TableProblem::OtherArchitecture);
            }
            return tables;
        }
        // The kernel applies them in this order.
        alternatives::read(&reader, &mut tables);
        jump_labels::read(&reader, &mut tables);
        ftrace::read(&reader, &mut tables);
        // On arm64 a static call loads its target, so that the trace has it. Sites that are patched would be new.
        if reader.table(".static_call_sites", "__start_static_call_sites", "__stop_static_call_sites").is_some() {
            tables.problems.push(TableProblem::NotUnderstood("static call sites"));
        }
        tables.sites.sort_by_key(|site| site.address);
        tables.constants.sort_unstable();
        tables
    }

    /// The names of the kernel's variables that hold these addresses, such as those of static keys.
    pub fn variable_names(&self, addresses: &[Address]) -> Vec<Option<String>> {
        let reader = TableReader::new(self);
        addresses.iter().map(|&address| reader.as_ref()?.variable_name(address)).collect()
    }
}
