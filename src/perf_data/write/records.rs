//! The fields of each type of record that can be written, other than samples.

use super::encode::{PATH_ROOM, WritableRecord, pair, push_string, push_words, thread_word};
use crate::base::BuildId;
use crate::perf_data::abi::misc_flag;
use crate::perf_data::record::{
    AuxTraceErrorRecord, AuxTraceInfoRecord, AuxTraceRecord, BuildIdRecord, CommRecord, FileIdentity, MapRecord,
    RecordKind, TaskRecord, TimeConvRecord,
};

/// The kernel keeps a thread's name in this many bytes, with its NUL.
const NAME_ROOM: usize = 16;
/// An AUXTRACE_ERROR record has this many bytes for its message, with its NUL.
const MESSAGE_SIZE: usize = 64;

fn flag_if(is_set: bool, flag: u16) -> u16 {
    if is_set { flag } else { 0 }
}

/// The 20 bytes that records have for a build ID, and how many of them it uses.
fn build_id_field(id: Option<BuildId>) -> ([u8; 20], u8) {
    id.map_or(([0; 20], 0), |id| (*id.padded(), id.bytes().len() as u8))
}

/// A record of any type whose fields are already bytes, such as one that is copied from another file.
#[derive(Clone, Copy, Debug)]
pub struct UntypedRecord<'a> {
    pub kind: RecordKind,
    pub misc: u16,
    /// The fields, in parts that are written one after another.
    pub parts: &'a [&'a [u8]],
}

impl WritableRecord for UntypedRecord<'_> {
    fn kind(&self) -> RecordKind {
        self.kind
    }

    fn misc(&self) -> u16 {
        self.misc
    }

    fn push_fields(&self, out: &mut Vec<u8>) {
        for part in self.parts {
            out.extend_from_slice(part);
        }
    }
}

impl WritableRecord for CommRecord<'_> {
    fn kind(&self) -> RecordKind {
        RecordKind::COMM
    }

    fn misc(&self) -> u16 {
        self.mode.misc() | flag_if(self.is_exec, misc_flag::COMM_IS_EXEC)
    }

    fn push_fields(&self, out: &mut Vec<u8>) {
        push_words(out, [thread_word(self.pid, self.tid)]);
        push_string(out, self.name, NAME_ROOM);
    }
}

impl WritableRecord for MapRecord<'_> {
    fn kind(&self) -> RecordKind {
        if self.details.is_some() { RecordKind::MMAP2 } else { RecordKind::MMAP }
    }

    fn misc(&self) -> u16 {
        let has_build_id = self.details.is_some_and(|details| matches!(details.file, FileIdentity::BuildId(_)));
        self.mode.misc()
            | flag_if(!self.executable, misc_flag::MMAP_IS_DATA)
            | flag_if(has_build_id, misc_flag::MMAP_HAS_BUILD_ID)
    }

    fn push_fields(&self, out: &mut Vec<u8>) {
        push_words(out, [thread_word(self.pid, self.tid), self.start.0, self.len, self.file_offset]);
        if let Some(details) = self.details {
            match details.file {
                FileIdentity::Inode { major, minor, inode, generation } => {
                    push_words(out, [pair(major, minor), inode, generation]);
                }
                FileIdentity::BuildId(id) => {
                    let (bytes, len) = build_id_field(id);
                    out.extend([len, 0, 0, 0]);
                    out.extend(bytes);
                }
            }
            push_words(out, [pair(details.protection, details.flags)]);
        }
        push_string(out, self.path, PATH_ROOM);
    }
}

impl WritableRecord for BuildIdRecord<'_> {
    fn kind(&self) -> RecordKind {
        RecordKind::BUILD_ID
    }

    fn misc(&self) -> u16 {
        let (bytes, len) = build_id_field(self.id);
        self.mode.misc() | flag_if(usize::from(len) < bytes.len(), misc_flag::BUILD_ID_HAS_SIZE)
    }

    fn push_fields(&self, out: &mut Vec<u8>) {
        const HOST: i32 = -1;
        let (bytes, len) = build_id_field(self.id);
        out.extend(HOST.to_le_bytes());
        out.extend(bytes);
        out.extend([len, 0, 0, 0]);
        push_string(out, self.path, PATH_ROOM);
    }
}

impl WritableRecord for AuxTraceErrorRecord<'_> {
    fn kind(&self) -> RecordKind {
        RecordKind::AUXTRACE_ERROR
    }

    fn push_fields(&self, out: &mut Vec<u8>) {
        const INSTRUCTION_TRACE: u32 = 1;
        const NO_ERROR_CODE: u32 = 0;
        const FORM_WITH_TIME: u32 = 1;
        push_words(out, [pair(INSTRUCTION_TRACE, NO_ERROR_CODE)]);
        push_words(out, [pair(self.cpu.0, self.pid.0.cast_unsigned())]);
        push_words(out, [pair(self.tid.0.cast_unsigned(), FORM_WITH_TIME), self.address.0, self.time]);
        let end = out.len() + MESSAGE_SIZE;
        push_string(out, self.message.as_bytes(), MESSAGE_SIZE);
        out.resize(end, 0);
    }
}

/// It is written as a FORK record.
impl WritableRecord for TaskRecord {
    fn kind(&self) -> RecordKind {
        RecordKind::FORK
    }

    fn misc(&self) -> u16 {
        flag_if(self.is_synthesised, misc_flag::FORK_IS_SYNTHESISED)
    }

    fn push_fields(&self, out: &mut Vec<u8>) {
        let no_time = 0;
        let pids = pair(self.pid.0.cast_unsigned(), self.parent_pid.0.cast_unsigned());
        push_words(out, [pids, pair(self.tid.0.cast_unsigned(), self.parent_tid.0.cast_unsigned()), no_time]);
    }
}

impl WritableRecord for AuxTraceInfoRecord<'_> {
    fn kind(&self) -> RecordKind {
        RecordKind::AUXTRACE_INFO
    }

    fn push_fields(&self, out: &mut Vec<u8>) {
        push_words(out, [self.kind.0.into()]);
        out.extend(self.settings);
    }
}

impl WritableRecord for AuxTraceRecord {
    fn kind(&self) -> RecordKind {
        RecordKind::AUXTRACE
    }

    fn push_fields(&self, out: &mut Vec<u8>) {
        push_words(out, [self.size, self.offset, self.reference]);
        push_words(out, [pair(self.index.cast_unsigned(), self.tid.0.cast_unsigned())]);
        push_words(out, [self.cpu.map_or(u32::MAX, |cpu| cpu.0).into()]);
    }
}

impl WritableRecord for TimeConvRecord {
    fn kind(&self) -> RecordKind {
        RecordKind::TIME_CONV
    }

    fn push_fields(&self, out: &mut Vec<u8>) {
        let (recent, mask) = self.short_counter.unwrap_or_default();
        push_words(out, [self.shift, self.multiplier, self.zero, recent, mask]);
        out.extend([true, self.short_counter.is_some()].map(u8::from));
    }
}
