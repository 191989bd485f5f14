//! The records of a perf.data file, a line each. Their words are perf's, for those who search.

use std::fmt::{self, Formatter};
use std::io::{self, Write};

use crate::base::Escaped;
use crate::input::PerfData;
use crate::perf_data::{
    AuxRecord, AuxTraceRecord, FileIdentity, MapDetails, MapRecord, RawRecord, RecordBody, SwitchRecord, TimedRecord,
    aux_flag,
};

const AUX_LETTERS: [(u64, char); 4] =
    [(aux_flag::TRUNCATED, 'T'), (aux_flag::OVERWRITE, 'O'), (aux_flag::PARTIAL, 'P'), (aux_flag::COLLISION, 'C')];

pub fn write(perf: &PerfData, out: &mut impl Write) -> io::Result<()> {
    for TimedRecord { raw: record, sample_id, .. } in perf.records() {
        if let Some(cpu) = sample_id.cpu {
            write!(out, "{} ", cpu.0)?;
        }
        if let Some(time) = sample_id.time {
            write!(out, "{time} ")?;
        }
        write_line(&record, out)?;
    }
    Ok(())
}

/// A record's line from its offset on.
pub(super) fn write_line(record: &RawRecord, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{:#x} [{:#x}]: {}", record.offset, record.bytes.len(), describe_record(record))
}

/// A record's type and its main fields.
pub fn describe_record(record: &RawRecord) -> impl fmt::Display {
    fmt::from_fn(|f| match record.kind.name() {
        Some(name) => write!(f, "PERF_RECORD_{name}").and_then(|()| details(record, f)),
        None => write!(f, "PERF_RECORD_UNKNOWN type: {}", record.kind.0),
    })
}

fn details(record: &RawRecord, f: &mut Formatter) -> fmt::Result {
    let Some(body) = record.body() else { return Ok(()) };
    match body {
        RecordBody::Map(map) => mapping(&map, f),
        RecordBody::Comm(comm) => {
            let exec = if comm.is_exec { " exec" } else { "" };
            write!(f, "{exec}: {}:{}/{}", Escaped(comm.name), comm.pid.0, comm.tid.0)
        }
        RecordBody::Fork(task) | RecordBody::Exit(task) => {
            write!(f, "({}:{}):({}:{})", task.pid.0, task.tid.0, task.parent_pid.0, task.parent_tid.0)
        }
        RecordBody::ItraceStart { pid, tid } => write!(f, " pid: {} tid: {}", pid.0, tid.0),
        RecordBody::Switch(record) => switch(record, f),
        RecordBody::Lost { id, count } => write!(f, ": id:{id}: lost:{count}"),
        RecordBody::LostSamples { count, .. } => write!(f, ": lost samples: {count}"),
        RecordBody::Aux(AuxRecord { offset, size, flags }) => {
            let letters: String =
                AUX_LETTERS.iter().filter(|(flag, _)| flags & flag != 0).map(|(_, letter)| letter).collect();
            write!(f, " offset: {offset:#x} size: {size:#x} flags: {flags:#x} [{letters}]")
        }
        RecordBody::AuxOutputHwId(id) => write!(f, " hw_id: {id:#x}"),
        RecordBody::AuxTraceInfo(info) => write!(f, " type: {}", info.kind.0.cast_signed()),
        RecordBody::AuxTrace(AuxTraceRecord { size, offset, reference, index, tid, cpu }) => {
            write!(f, " size: {size:#x}  offset: {offset:#x}  ref: {reference:#x}")?;
            write!(f, "  idx: {index}  tid: {}  cpu: {}", tid.0, cpu.map_or(-1, |cpu| cpu.0.cast_signed()))
        }
        RecordBody::TimeConv(time) => write!(f, " shift: {} mult: {} zero: {}", time.shift, time.multiplier, time.zero),
        _ => Ok(()),
    }
}

fn switch(record: SwitchRecord, f: &mut Formatter) -> fmt::Result {
    let direction = match (record.is_out, record.is_preempted) {
        (true, true) => "OUT preempt",
        (true, false) => "OUT",
        (false, _) => "IN",
    };
    write!(f, " {direction:11}")?;
    let Some((pid, tid)) = record.other else { return Ok(()) };
    write!(f, "  {} pid/tid: {:5}/{:<5}", if record.is_out { "next" } else { "prev" }, pid.0, tid.0)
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
    let allows = |bit: u32, letter| if details.protection & bit != 0 { letter } else { '-' };
    let sharing = if details.flags & MapDetails::SHARED != 0 { 's' } else { 'p' };
    write!(
        f,
        "]: {}{}{}{sharing} {}",
        allows(MapDetails::READ, 'r'),
        allows(MapDetails::WRITE, 'w'),
        allows(MapDetails::EXECUTE, 'x'),
        Escaped(map.path)
    )
}
