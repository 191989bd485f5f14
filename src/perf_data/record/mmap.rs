//! The MMAP and MMAP2 records, which say what file lies at which addresses.

use crate::base::{Address, BuildId, Mapping, MappingKind, Pid, Tid, until_nul};
use crate::perf_data::{FieldReader, RawRecord, RecordKind, read_thread};

const MMAP_IS_DATA: u16 = 1 << 13;
const MMAP_HAS_BUILD_ID: u16 = 1 << 14;
const PROT_EXEC: u32 = 4;

/// What the CPU was running when a record was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuMode {
    Unknown,
    Kernel,
    User,
    Hypervisor,
    GuestKernel,
    GuestUser,
}

impl CpuMode {
    pub fn of(misc: u16) -> Self {
        match misc & 7 {
            1 => Self::Kernel,
            2 => Self::User,
            3 => Self::Hypervisor,
            4 => Self::GuestKernel,
            5 => Self::GuestUser,
            _ => Self::Unknown,
        }
    }

    pub fn is_guest(self) -> bool {
        matches!(self, Self::GuestKernel | Self::GuestUser)
    }
}

/// Whether a name in kernel space is the kernel's own, and not a module's or a BPF program's.
pub fn names_the_kernel(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    let is_module = name.ends_with(b".ko") || memchr::memmem::find(name, b".ko.").is_some();
    path.starts_with(b"[kernel.kallsyms") || (!is_module && (path.starts_with(b"/") || name.starts_with(b"vmlinu")))
}

/// Every field of an MMAP or MMAP2 record.
#[derive(Clone, Copy, Debug)]
pub struct MapRecord<'a> {
    pub pid: Pid,
    pub tid: Tid,
    pub start: Address,
    pub len: u64,
    pub file_offset: u64,
    /// What only MMAP2 has.
    pub details: Option<MapDetails>,
    pub executable: bool,
    pub path: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub struct MapDetails {
    pub file: FileIdentity,
    pub protection: u32,
    pub flags: u32,
}

/// How an MMAP2 record identifies its file.
#[derive(Clone, Copy, Debug)]
pub enum FileIdentity {
    Inode { major: u32, minor: u32, inode: u64, generation: u64 },
    BuildId(Option<BuildId>),
}

impl MapDetails {
    fn read(fields: &mut FieldReader<'_>, misc: u16) -> Option<Self> {
        let file = if misc & MMAP_HAS_BUILD_ID == 0 {
            let (major, minor) = (fields.u32()?, fields.u32()?);
            FileIdentity::Inode { major, minor, inode: fields.u64()?, generation: fields.u64()? }
        } else {
            let len = fields.take(4)?[0].min(20);
            FileIdentity::BuildId(BuildId::new(&fields.take(20)?[..len.into()]))
        };
        Some(Self { file, protection: fields.u32()?, flags: fields.u32()? })
    }
}

impl<'a> MapRecord<'a> {
    /// `None` for a record of another type.
    pub fn parse(record: &RawRecord<'a>) -> Option<Self> {
        let mut fields = record.body();
        let (pid, tid) = read_thread(&mut fields)?;
        let (start, len, file_offset) = (Address(fields.u64()?), fields.u64()?, fields.u64()?);
        let details = match record.kind {
            RecordKind::MMAP => None,
            RecordKind::MMAP2 => Some(MapDetails::read(&mut fields, record.misc)?),
            _ => return None,
        };
        let executable = details.map_or(record.misc & MMAP_IS_DATA == 0, |more| more.protection & PROT_EXEC != 0);
        Some(Self { pid, tid, start, len, file_offset, details, executable, path: until_nul(fields.0) })
    }

    pub fn mapping(&self, mode: CpuMode) -> Mapping {
        let kind = match mode {
            CpuMode::Kernel if names_the_kernel(self.path) => MappingKind::Kernel,
            CpuMode::Kernel => MappingKind::Module,
            _ => MappingKind::User,
        };
        let build_id = match self.details {
            Some(MapDetails { file: FileIdentity::BuildId(id), .. }) => id,
            _ => None,
        };
        Mapping {
            start: self.start,
            len: self.len,
            file_offset: self.file_offset,
            path: self.path.into(),
            build_id,
            // perf leaves the protection of the kernel's mappings at 0.
            executable: self.executable || mode == CpuMode::Kernel,
            kind,
        }
    }
}
