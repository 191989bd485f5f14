//! Writes small perf.data files word by word, so that a test of the reader can make any field wrong.
//!
//! The builder in `tests/support` makes only what a sound recorder writes.

use std::io::Write;

use crate::base::SharedBytes;
use crate::input::perf::{self};
use crate::input::{InputError, Recording};
use crate::perf_data::{RecordKind, SampleType};

pub const ETM4: u64 = 0x4040_4040_4040_4040;
pub const ETE: u64 = 0x5050_5050_5050_5050;
pub const TID: i32 = 77;
const EVENT_ID: u64 = 100;
const ATTR_SIZE: usize = 128;
/// Where the records start in a file with one event.
pub const RECORDS_AT: usize = 104 + 8 + ATTR_SIZE + 16;

pub fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn pair(low: i32, high: i32) -> u64 {
    u64::from(low as u32) | u64::from(high as u32) << 32
}

fn padded(bytes: &[u8]) -> Vec<u8> {
    [bytes, &[0; 8][..bytes.len().wrapping_neg() % 8]].concat()
}

pub fn record(kind: RecordKind, misc: u16, body: &[u8]) -> Vec<u8> {
    [&kind.0.to_le_bytes()[..], &misc.to_le_bytes(), &(body.len() as u16 + 8).to_le_bytes(), body].concat()
}

/// Made-up trace, whose bytes depend on their offset in the ring.
pub fn trace(range: std::ops::Range<u64>) -> Vec<u8> {
    range.map(|offset| (offset % 101) as u8 | 0x80).collect()
}

pub fn read(file: Vec<u8>) -> Result<Recording, InputError> {
    perf::read(&SharedBytes::new(file), &[])
}

#[derive(Clone)]
pub struct Builder {
    /// Each event's `perf_event_attr`, as words.
    pub attrs: Vec<[u64; ATTR_SIZE / 8]>,
    pub features: Vec<(u64, Vec<u8>)>,
    pub records: Vec<Vec<u8>>,
    /// What the next record's trailer says.
    pub time: u64,
    pub cpu: i32,
}

impl Builder {
    /// One event for user space, and no records.
    pub fn new() -> Self {
        use SampleType as S;
        let mut attr = [0; ATTR_SIZE / 8];
        attr[0] = pair(9, ATTR_SIZE as i32);
        attr[3] = S::IP.0 | S::TID.0 | S::TIME.0 | S::CPU.0 | S::IDENTIFIER.0;
        attr[5] = 1 << 18 | 1 << 5 | 1 << 6;
        let hostname = [&8u32.to_le_bytes()[..], b"board\0\0\0"].concat();
        Self { attrs: vec![attr], features: vec![(3, hostname)], records: Vec::new(), time: 1, cpu: 0 }
    }

    /// With ETMv4 units on CPUs 0 and 2.
    pub fn tracing() -> Self {
        let mut builder = Self::new();
        builder.info(2, ETM4, false);
        builder
    }

    pub fn info(&mut self, version: u64, magic: u64, is_snapshot: bool) -> &mut Self {
        let mut body = vec![3, version, pair(2, 9), is_snapshot.into()];
        for cpu in [0, 2] {
            let mut registers = vec![0x40, 0x10 + 2 * cpu, 1, 2, 3, 4, 5];
            registers.extend((magic == ETE).then_some(0x4770_5a13));
            registers.extend((version == 2).then_some(1));
            body.extend(
                [magic, cpu].into_iter().chain((version > 0).then_some(registers.len() as u64)).chain(registers),
            );
        }
        self.plain(RecordKind::AUXTRACE_INFO, &words(&body))
    }

    pub fn plain(&mut self, kind: RecordKind, body: &[u8]) -> &mut Self {
        self.records.push(record(kind, 0, body));
        self
    }

    pub fn at(&mut self, time: u64) -> &mut Self {
        self.time = time;
        self
    }

    pub fn on(&mut self, cpu: i32) -> &mut Self {
        self.cpu = cpu;
        self
    }

    /// A record with a trailer, and `text` after its fields.
    pub fn kernel(&mut self, kind: RecordKind, misc: u16, fields: &[u64], text: &str) -> &mut Self {
        let text = if text.is_empty() { Vec::new() } else { padded(format!("{text}\0").as_bytes()) };
        let sample_id = words(&[pair(TID, TID), self.time, pair(self.cpu, 0), EVENT_ID]);
        self.records.push(record(kind, misc, &[words(fields), text, sample_id].concat()));
        self
    }

    pub fn name(&mut self, name: &str) -> &mut Self {
        self.kernel(RecordKind::COMM, 0, &[pair(TID, TID)], name)
    }

    pub fn map(&mut self, misc: u16, path: &str) -> &mut Self {
        self.kernel(RecordKind::MMAP2, misc, &[pair(TID, TID), 0x1000, 0x2000, 0, 0, 0, 0, pair(5, 2)], path)
    }

    pub fn sample(&mut self, ip: u64) -> &mut Self {
        self.plain(RecordKind::SAMPLE, &words(&[EVENT_ID, ip, pair(TID, TID), self.time, pair(self.cpu, 0)]))
    }

    pub fn aux(&mut self, offset: u64, size: u64, flags: u64) -> &mut Self {
        self.kernel(RecordKind::AUX, 0, &[offset, size, flags], "")
    }

    /// An AUXTRACE record of the current CPU's ring with exactly these bytes.
    pub fn buffer_of(&mut self, offset: u64, bytes: &[u8]) -> &mut Self {
        let body = words(&[bytes.len() as u64, offset, 0, pair(0, TID), pair(self.cpu, 0)]);
        self.records.push([&record(RecordKind::AUXTRACE, 0, &body), bytes].concat());
        self
    }

    pub fn buffer(&mut self, range: std::ops::Range<u64>) -> &mut Self {
        self.buffer_of(range.start, &padded(&trace(range)))
    }

    /// Turns all records but AUXTRACE into one zstd stream, cut into records of `kind` at every
    /// 40th byte.
    pub fn compress(&mut self, kind: RecordKind) -> &mut Self {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        for bytes in std::mem::take(&mut self.records) {
            if bytes.starts_with(&RecordKind::AUXTRACE.0.to_le_bytes()) {
                self.records.push(bytes);
                continue;
            }
            encoder.write_all(&bytes).and_then(|()| encoder.flush()).unwrap();
            for part in std::mem::take(encoder.get_mut()).chunks(40) {
                let sized = [words(&[part.len() as u64]), padded(part)].concat();
                self.plain(kind, if kind == RecordKind::COMPRESSED { part } else { &sized });
            }
        }
        self
    }

    pub fn file(&self) -> Vec<u8> {
        let count = self.attrs.len() as u64;
        let (attrs_at, entry_size, data) = (104 + 8 * count, ATTR_SIZE as u64 + 16, self.records.concat());
        let mut bits = [0; 4];
        self.features.iter().for_each(|(bit, _)| bits[*bit as usize / 64] |= 1 << (bit % 64));
        let records_at = attrs_at + count * entry_size;
        let header = words(&[104, entry_size, attrs_at, count * entry_size, records_at, data.len() as u64, 0, 0]);
        let mut file = [b"PERFILE2".to_vec(), header, words(&bits)].concat();
        file.extend((0..count).flat_map(|index| words(&[EVENT_ID + index])));
        file.extend(
            self.attrs.iter().zip(0..).flat_map(|(attr, index)| words(&[&attr[..], &[104 + 8 * index, 8]].concat())),
        );
        file.extend(data);
        let mut features = self.features.clone();
        features.sort();
        let mut at = (file.len() + 16 * features.len()) as u64;
        for (_, section) in &features {
            file.extend(words(&[at, section.len() as u64]));
            at += section.len() as u64;
        }
        file.extend(features.into_iter().flat_map(|(_, section)| section));
        file
    }

    pub fn pipe(&self) -> Vec<u8> {
        let mut pipe = [&b"PERFILE2"[..], &words(&[16])].concat();
        for (attr, id) in self.attrs.iter().zip(EVENT_ID..) {
            pipe.extend(record(RecordKind::ATTR, 0, &words(&[&attr[..], &[id]].concat())));
        }
        for (bit, section) in &self.features {
            pipe.extend(record(RecordKind::FEATURE, 0, &[words(&[*bit]), padded(section)].concat()));
        }
        [pipe, self.records.concat()].concat()
    }

    pub fn read(&self) -> Recording {
        read(self.file()).unwrap()
    }
}
