//! The records of a perf.data file, a line each. Their words are perf's, for those who search.

use std::fmt::{self, Formatter};
use std::io::{self, Write};

use byteorder::{ByteOrder, LittleEndian};

use crate::base::{Escaped, until_nul};
use crate::input::PerfData;
use crate::perf_data::{FileIdentity, MapRecord, RECORD_HEADER_SIZE, RawRecord, RecordKind, TimedRecord};

pub fn write(perf: &PerfData, out: &mut impl Write) -> io::Result<()> {
    for TimedRecord { raw: record, sample_id, .. } in perf.records() {
        if let Some(cpu) = sample_id.cpu {
            write!(out, "{} ", cpu.0)?;
        }
        if let Some(time) = sample_id.time {
            write!(out, "{time} ")?;
        }
        writeln!(out, "{:#x} [{:#x}]: {}", record.offset, record.bytes.len(), describe_record(&record))?;
    }
    Ok(())
}

/// A record's type and its main fields.
pub fn describe_record(record: &RawRecord) -> impl fmt::Display {
    fmt::from_fn(|f| match record.kind.name() {
        Some(name) => write!(f, "PERF_RECORD_{name}").and_then(|()| details(record, f)),
        None => write!(f, "PERF_RECORD_UNKNOWN type: {}", record.kind.0),
    })
}

fn details(record: &RawRecord, f: &mut Formatter) -> fmt::Result {
    let body = |offset: usize| record.bytes.get(RECORD_HEADER_SIZE + offset..).unwrap_or_default();
    let int = |offset| body(offset).get(..4).map_or(0, LittleEndian::read_i32);
    let word = |offset| body(offset).get(..8).map_or(0, LittleEndian::read_u64);
    let if_misc = |bit: u32, text| if record.misc >> bit & 1 == 1 { text } else { "" };
    let is_out = record.misc >> 13 & 1 == 1;
    let direction =
        fmt::from_fn(|f| if is_out { write!(f, "OUT {:7}", if_misc(14, "preempt")) } else { write!(f, "{:11}", "IN") });
    match record.kind {
        RecordKind::MMAP | RecordKind::MMAP2 => MapRecord::parse(record).map_or(Ok(()), |map| mapping(&map, f)),
        RecordKind::COMM => {
            let name = until_nul(body(8));
            write!(f, "{}: {}:{}/{}", if_misc(13, " exec"), Escaped(name), int(0), int(4))
        }
        RecordKind::FORK | RecordKind::EXIT => write!(f, "({}:{}):({}:{})", int(0), int(8), int(4), int(12)),
        RecordKind::ITRACE_START => write!(f, " pid: {} tid: {}", int(0), int(4)),
        RecordKind::SWITCH => write!(f, " {direction}"),
        RecordKind::SWITCH_CPU_WIDE => {
            write!(f, " {direction}  {} pid/tid: {:5}/{:<5}", if is_out { "next" } else { "prev" }, int(0), int(4))
        }
        RecordKind::LOST => write!(f, ": id:{}: lost:{}", word(0), word(8)),
        RecordKind::LOST_SAMPLES => write!(f, ": lost samples: {}", word(0)),
        RecordKind::AUX => {
            let flags = word(16);
            let letters = "TOPC".chars().enumerate().filter(|(bit, _)| flags >> bit & 1 == 1).map(|(_, letter)| letter);
            write!(f, " offset: {:#x} size: {:#x} flags: {flags:#x} [{}]", word(0), word(8), String::from_iter(letters))
        }
        RecordKind::AUX_OUTPUT_HW_ID => write!(f, " hw_id: {:#x}", word(0)),
        RecordKind::AUXTRACE_INFO => write!(f, " type: {}", int(0)),
        RecordKind::AUXTRACE => {
            write!(f, " size: {:#x}  offset: {:#x}  ref: {:#x}", word(0), word(8), word(16))?;
            write!(f, "  idx: {}  tid: {}  cpu: {}", int(24), int(28), int(32))
        }
        RecordKind::TIME_CONV => write!(f, " shift: {} mult: {} zero: {}", word(0), word(8), word(16)),
        _ => Ok(()),
    }
}

fn mapping(map: &MapRecord, f: &mut Formatter) -> fmt::Result {
    let hex = |value: u64| fmt::from_fn(move |f| if value == 0 { f.write_str("0") } else { write!(f, "{value:#x}") });
    write!(f, " {}/{}: [{}({}) @ {}", map.pid.0, map.tid.0, hex(map.start.0), hex(map.len), hex(map.file_offset))?;
    let Some(details) = map.details else {
        return write!(f, "]: {} {}", if map.executable { 'x' } else { 'r' }, Escaped(map.path));
    };
    match details.file {
        FileIdentity::Inode { major, minor, inode, generation } => {
            write!(f, " {major:02x}:{minor:02x} {inode} {generation}")?;
        }
        FileIdentity::BuildId(Some(id)) => write!(f, " <{id}>")?,
        FileIdentity::BuildId(None) => {}
    }
    let allows = |bit: u32, letter| if details.protection >> bit & 1 == 1 { letter } else { '-' };
    let sharing = if details.flags & 1 == 1 { 's' } else { 'p' };
    write!(f, "]: {}{}{}{sharing} {}", allows(0, 'r'), allows(1, 'w'), allows(2, 'x'), Escaped(map.path))
}
