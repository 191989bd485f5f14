//! What a recording says was mapped into memory.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Address, SharedBytes};

/// What perf calls the kernel. The path of its mapping is this, followed by the name of a symbol.
pub const KERNEL_NAME: &str = "[kernel.kallsyms]";

/// A file, or anonymous memory, at a range of addresses.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub start: Address,
    pub len: u64,
    /// The offset in the file of `start`. For the kernel it is the address of the symbol that
    /// the path names, such as `_text`, or 0.
    pub file_offset: u64,
    /// The path as recorded: not escaped, and not always UTF-8.
    pub path: Arc<[u8]>,
    /// From the mapping's own record, or else from the recording's list of build IDs.
    pub build_id: Option<BuildId>,
    pub executable: bool,
    pub kind: MappingKind,
}

/// Whose memory a mapping is, which decides where its code is looked for.
#[derive(Clone, Debug)]
pub enum MappingKind {
    User,
    Kernel,
    Module,
    /// Code that the kernel made while it ran, such as a BPF program. The path is its symbol.
    Generated,
    /// A snapshot's memory dump, or `None` if its file could not be read.
    Dump(Option<SharedBytes>),
    /// Memory of a bare-metal core that an ELF file describes. The code is the file's own, or a dump of what ran.
    Firmware {
        elf: SharedBytes,
        code: SharedBytes,
    },
}

impl Mapping {
    /// The addresses that it covers, cut off at the top of memory.
    pub fn addresses(&self) -> Range<Address> {
        self.start..Address(self.start.0.saturating_add(self.len))
    }

    /// Whether it is memory with no file, which perf names after its process's list of JIT symbols.
    pub fn is_process_memory(&self) -> bool {
        const PREFIXES: [&str; 6] = ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[heap]", "[stack"];
        matches!(self.kind, MappingKind::User) && PREFIXES.iter().any(|prefix| self.path.starts_with(prefix.as_bytes()))
    }

    /// Whether it has no file that could be opened.
    pub fn is_anonymous(&self) -> bool {
        const PREFIXES: [&str; 3] = ["/memfd:", "/dev/ashmem", "[anon"];
        self.is_process_memory()
            || self.path.is_empty()
            || PREFIXES.iter().any(|prefix| self.path.starts_with(prefix.as_bytes()))
    }

    /// The last part of the path.
    pub fn file_name(&self) -> &[u8] {
        self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub fn contains(&self, address: Address) -> bool {
        address.offset_from(self.start) < self.len
    }
}

/// A GNU build ID, padded with zeros to 20 bytes as recorders pad it.
#[derive(Clone, Copy, Debug)]
pub struct BuildId {
    padded: [u8; 20],
    len: u8,
}

impl BuildId {
    /// Takes the first 20 bytes. All zeros mean that there is no ID.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let len = bytes.len().min(20);
        let mut padded = [0; 20];
        padded[..len].copy_from_slice(&bytes[..len]);
        (padded != [0; 20]).then_some(Self { padded, len: len as u8 })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.padded[..usize::from(self.len)]
    }

    pub fn padded(&self) -> &[u8; 20] {
        &self.padded
    }
}

/// The length is left out, since older recorders do not write it.
impl PartialEq for BuildId {
    fn eq(&self, other: &Self) -> bool {
        self.padded == other.padded
    }
}

impl Eq for BuildId {}

impl std::hash::Hash for BuildId {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.padded.hash(state);
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes().iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
