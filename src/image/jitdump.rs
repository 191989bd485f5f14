//! The jitdump file, in which a JIT compiler logs the code that it generates.
//!
//! The compiler maps the file, which is how a recording comes to name it. Its format is in Linux's
//! `tools/perf/Documentation/jitdump-specification.txt`.

use rustc_hash::FxHashMap;

use crate::base::{Address, Mapping, MappingKind, SharedBytes, until_nul};
use crate::perf_data::FieldReader;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE: u64 = 40;
/// The header's flag for timestamps that are readings of the CPU's counter.
const COUNTER_TIME: u64 = 1;

const RECORD_HEADER_SIZE: u64 = 16;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;

/// Whether a mapping is the one by which a JIT compiler announces its jitdump file, `jit-PID.dump`.
pub fn announces_jitdump(mapping: &Mapping) -> bool {
    let name = mapping.file_name();
    matches!(mapping.kind, MappingKind::User) && name.starts_with(b"jit-") && name.ends_with(b".dump")
}

/// A jitdump file whose header has been read.
pub struct JitDump {
    bytes: SharedBytes,
    first_record: u64,
    /// When the file was started.
    pub time: u64,
    /// Whether times are readings of the CPU's counter, rather than of the monotonic clock.
    pub has_counter_time: bool,
}

/// A function at the address where the compiler put it, or to which it moved it.
#[derive(Clone)]
pub struct JitFunction {
    pub time: u64,
    pub start: Address,
    pub len: u64,
    /// Where its code is in the jitdump file.
    pub file_offset: u64,
    pub name: SharedBytes,
}

impl JitDump {
    pub fn parse(bytes: &SharedBytes) -> Option<Self> {
        let mut fields = FieldReader(bytes);
        let (magic, _version, header_size) = (fields.u32()?, fields.u32()?, fields.u32()?);
        // The machine, padding and the process ID.
        fields.take(12)?;
        let (time, flags) = (fields.u64()?, fields.u64()?);
        (magic == MAGIC).then(|| Self {
            bytes: bytes.clone(),
            first_record: u64::from(header_size).max(HEADER_SIZE),
            time,
            has_counter_time: flags & COUNTER_TIME != 0,
        })
    }

    /// In the order of the file, up to where it is cut or damaged.
    pub fn functions(&self) -> Vec<JitFunction> {
        let mut functions: Vec<JitFunction> = Vec::new();
        // The place in `functions` of each function's number.
        let mut loaded = FxHashMap::default();
        let mut records = FieldReader::at(&self.bytes, self.first_record as usize);
        while let Some((kind, time, body)) = next_record(&mut records) {
            let end = (self.bytes.len() - records.0.len()) as u64;
            if kind == CODE_LOAD
                && let Some((number, function)) = self.load(time, body, end)
            {
                loaded.insert(number, functions.len());
                functions.push(function);
            } else if kind == CODE_MOVE
                && let Some((number, start)) = moved(body)
                && let Some(&place) = loaded.get(&number)
            {
                functions.push(JitFunction { time, start, ..functions[place].clone() });
            }
        }
        functions
    }

    /// The number and the function in a record that ends at the file offset `end`.
    fn load(&self, time: u64, mut body: FieldReader<'_>, end: u64) -> Option<(u64, JitFunction)> {
        // The process, the thread and an address that repeats the next one.
        body.take(16)?;
        let (start, len, number) = (Address(body.u64()?), body.u64()?, body.u64()?);
        let (name_offset, name_len) = (end - body.0.len() as u64, until_nul(body.0).len() as u64);
        body.take(name_len + 1)?;
        body.take(len)?;
        let name = self.bytes.at_most(name_offset, name_len)?;
        (len > 0).then_some((number, JitFunction { time, start, len, file_offset: name_offset + name_len + 1, name }))
    }
}

/// The kind, the time and the body of the next whole record.
fn next_record<'a>(records: &mut FieldReader<'a>) -> Option<(u32, u64, FieldReader<'a>)> {
    let (kind, size, time) = (records.u32()?, records.u32()?, records.u64()?);
    Some((kind, time, FieldReader(records.take(u64::from(size).checked_sub(RECORD_HEADER_SIZE)?)?)))
}

/// The number of the function that a record moves, and its new address.
fn moved(mut body: FieldReader<'_>) -> Option<(u64, Address)> {
    // The process, the thread, an address that repeats the new one, and the old one.
    body.take(24)?;
    let (start, _len, number) = (body.u64()?, body.u64()?, body.u64()?);
    Some((number, Address(start)))
}
