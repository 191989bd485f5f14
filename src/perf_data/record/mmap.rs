//! The MMAP and MMAP2 records, which say what file lies at which addresses.

use super::kind::RecordKind;
use super::raw::RawRecord;
use crate::base::{Address, BuildId, Mapping, MappingKind, Pid, Tid, until_nul};
use crate::perf_data::abi::{CpuMode, misc_flag};
use crate::perf_data::field_reader::FieldReader;

/// Whether a name in kernel space is the kernel's own, and not a module's or a BPF program's.
pub fn names_the_kernel(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    let is_module = name.ends_with(b".ko") || memchr::memmem::find(name, b".ko.").is_some();
    path.starts_with(b"[kernel.kallsyms") || (!is_module && (path.starts_with(b"/") || name.starts_with(b"vmlinu")))
}

/// Every field of an MMAP or MMAP2 record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapRecord<'a> {
    pub mode: CpuMode,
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

/// The fields that MMAP2 adds to MMAP. `protection` and `flags` are the arguments of `mmap`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapDetails {
    pub file: FileIdentity,
    pub protection: u32,
    pub flags: u32,
}

/// How an MMAP2 record identifies its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileIdentity {
    Inode { major: u32, minor: u32, inode: u64, generation: u64 },
    BuildId(Option<BuildId>),
}

impl MapDetails {
    // The bits of `protection`.
    pub const READ: u32 = 1;
    pub const WRITE: u32 = 2;
    pub const EXECUTE: u32 = 4;
    // The bits of `flags`.
    pub const SHARED: u32 = 1;
    pub const PRIVATE: u32 = 2;

    fn read(fields: &mut FieldReader<'_>, misc: u16) -> Option<Self> {
        let file = if misc & misc_flag::MMAP_HAS_BUILD_ID == 0 {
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
        let mut fields = record.fields();
        let (pid, tid) = fields.thread()?;
        let (start, len, file_offset) = (Address(fields.u64()?), fields.u64()?, fields.u64()?);
        let details = match record.kind {
            RecordKind::MMAP => None,
            RecordKind::MMAP2 => Some(MapDetails::read(&mut fields, record.misc)?),
            _ => return None,
        };
        let executable = details
            .map_or(record.misc & misc_flag::MMAP_IS_DATA == 0, |more| more.protection & MapDetails::EXECUTE != 0);
        Some(Self {
            mode: CpuMode::of(record.misc),
            pid,
            tid,
            start,
            len,
            file_offset,
            details,
            executable,
            path: until_nul(fields.0),
        })
    }

    /// The mapping that it describes.
    pub fn mapping(&self) -> Mapping {
        let kind = match self.mode {
            CpuMode::Kernel if names_the_kernel(self.path) => MappingKind::Kernel,
            // simpleperf lays this under all of memory, to catch the samples in BPF programs.
            CpuMode::Kernel if self.path == b"[bpf]" => MappingKind::Generated,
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
            executable: self.executable || self.mode == CpuMode::Kernel,
            kind,
        }
    }
}
