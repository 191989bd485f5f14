//! Makes records for the threads and mappings that were there before the recording started.

use std::fs;
use std::path::Path;

use super::pmu::names_in;
use crate::base::{Address, Pid, Tid, text_file};
use crate::perf_data::{CommRecord, CpuMode, FileIdentity, MapDetails, MapRecord, PerfEvent, RecordOrigin, TaskRecord};

fn numbers_in(folder: &str) -> Vec<i32> {
    let mut numbers: Vec<_> = names_in(Path::new(folder)).iter().filter_map(|name| name.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

pub fn all_processes() -> Vec<Pid> {
    numbers_in("/proc").into_iter().map(Pid).collect()
}

pub fn threads_of(pid: Pid) -> Vec<Tid> {
    numbers_in(&format!("/proc/{}/task", pid.0)).into_iter().map(Tid).collect()
}

/// The process that a thread belongs to. `/proc` lists only processes, but answers to any thread's ID.
pub fn process_of(tid: Tid) -> Option<Pid> {
    let status = fs::read(format!("/proc/{}/status", tid.0)).ok()?;
    let number = text_file::lines(&status).find_map(|line| line.strip_prefix(b"Tgid:"))?;
    str::from_utf8(number).ok()?.trim().parse().ok().map(Pid)
}

/// Where a record that the recorder makes up is from. Its time is before all others.
pub fn made_up(pid: Pid, tid: Tid) -> RecordOrigin {
    RecordOrigin { pid, tid, time: 0, cpu: None }
}

/// Appends the records of a running process, in the form of `event`'s own. It is no error if the process has exited.
pub fn describe_process(pid: Pid, event: &PerfEvent, out: &mut Vec<u8>) {
    for tid in threads_of(pid) {
        let Ok(name) = fs::read(format!("/proc/{}/task/{}/comm", pid.0, tid.0)) else { continue };
        if tid.0 != pid.0 {
            let fork = TaskRecord { pid, parent_pid: pid, tid, parent_tid: Tid(pid.0), is_synthesised: true };
            event.push_record(out, &fork, &made_up(pid, tid));
        }
        let name = name.strip_suffix(b"\n").unwrap_or(&name);
        event.push_record(out, &CommRecord { mode: CpuMode::User, pid, tid, name, is_exec: false }, &made_up(pid, tid));
    }
    let maps = fs::read(format!("/proc/{}/maps", pid.0)).unwrap_or_default();
    for mapping in code_mappings(pid, &maps) {
        event.push_record(out, &mapping, &made_up(pid, mapping.tid));
    }
}

/// The executable mappings in the text of `/proc/PID/maps`.
pub fn code_mappings(pid: Pid, maps: &[u8]) -> impl Iterator<Item = MapRecord<'_>> {
    maps.split(|&byte| byte == b'\n').filter_map(move |line| {
        let mut columns = line.splitn(6, |&byte| byte == b' ');
        let mut column = || str::from_utf8(columns.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = column()?.split_once('-')?;
        let permissions = column().filter(|permissions| permissions.contains('x'))?;
        let file_offset = hex(column()?)?;
        let (major, minor) = column()?.split_once(':')?;
        let inode = column()?.parse().ok()?;
        let path = columns.next().map(<[u8]>::trim_ascii_start).filter(|path| !path.is_empty());
        let bit_if = |letter, bit| if permissions.contains(letter) { bit } else { 0 };
        Some(MapRecord {
            mode: CpuMode::User,
            pid,
            tid: Tid(pid.0),
            start: Address(hex(start)?),
            len: hex(end)?.checked_sub(hex(start)?)?,
            file_offset,
            details: Some(MapDetails {
                file: FileIdentity::Inode {
                    major: hex(major)? as u32,
                    minor: hex(minor)? as u32,
                    inode,
                    generation: 0,
                },
                protection: bit_if('r', MapDetails::READ) | bit_if('w', MapDetails::WRITE) | MapDetails::EXECUTE,
                flags: bit_if('s', MapDetails::SHARED) | bit_if('p', MapDetails::PRIVATE),
            }),
            executable: true,
            path: path.unwrap_or(b"//anon"),
        })
    })
}
