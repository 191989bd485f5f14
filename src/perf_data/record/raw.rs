//! A record as bytes, and its header.

use std::borrow::Cow;

use super::kind::RecordKind;
use crate::base::until_nul;
use crate::perf_data::abi::RECORD_HEADER_SIZE;
use crate::perf_data::field_reader::FieldReader;

const AUXTRACE_SIZE: usize = 48;
/// The most that perf's record has, whose data follows it.
pub(super) const TRACING_DATA_SIZE: usize = 16;

/// One record, not yet parsed.
#[derive(Clone, Copy, Debug)]
pub struct RawRecord<'a> {
    /// Its place in the file. In a compressed file, its place after decompression.
    pub offset: u64,
    pub kind: RecordKind,
    pub misc: u16,
    /// The record with its 8-byte header.
    pub bytes: &'a [u8],
    /// What follows the record and belongs to it: AUXTRACE's trace, or TRACING_DATA's formats.
    pub payload: &'a [u8],
}

impl<'a> RawRecord<'a> {
    /// The record that starts `whole`, with all that follows as its payload.
    pub fn parse(offset: u64, whole: &'a [u8]) -> Option<Self> {
        let RecordHeader { kind, misc, size } = RecordHeader::parse(whole)?;
        let (bytes, payload) = whole.split_at_checked(size)?;
        Some(Self { offset, kind, misc, bytes, payload })
    }

    /// Its bytes for writing out before a payload of `payload_size`, with damaged sizes mended.
    pub fn with_true_sizes(&self, payload_size: u64) -> Cow<'a, [u8]> {
        let mut bytes = Cow::Borrowed(self.bytes);
        let mut mend = |at: usize, value: &[u8]| {
            if bytes.get(at..at + value.len()).is_some_and(|field| field != value) {
                bytes.to_mut()[at..at + value.len()].copy_from_slice(value);
            }
        };
        mend(6, &(self.bytes.len() as u16).to_le_bytes());
        match self.kind {
            RecordKind::AUXTRACE => mend(RECORD_HEADER_SIZE, &payload_size.to_le_bytes()),
            RecordKind::TRACING_DATA if self.bytes.len() <= TRACING_DATA_SIZE => {
                mend(RECORD_HEADER_SIZE, &(payload_size as u32).to_le_bytes())
            }
            kind if kind.is_from_simpleperf() => mend(4, &((self.bytes.len() >> 16) as u16).to_le_bytes()),
            _ => {}
        }
        bytes
    }

    /// The ID and the path in a CGROUP record.
    pub fn cgroup(&self) -> Option<(u64, &'a [u8])> {
        let mut fields = Some(self.fields()).filter(|_| self.kind == RecordKind::CGROUP)?;
        Some((fields.u64()?, until_nul(fields.0)))
    }

    /// Whether its `misc` field has this [flag](crate::perf_data::misc_flag).
    pub(super) fn has(&self, flag: u16) -> bool {
        self.misc & flag != 0
    }

    /// The bytes after its header.
    pub(in crate::perf_data) fn fields(&self) -> FieldReader<'a> {
        FieldReader::at(self.bytes, RECORD_HEADER_SIZE)
    }
}

/// The type and size that the first bytes of a record give, which may be damaged.
#[derive(Clone, Copy, Debug)]
pub struct RecordHeader {
    pub kind: RecordKind,
    pub misc: u16,
    pub size: usize,
}

impl RecordHeader {
    /// `None` unless `bytes` start with a header that could be a record's.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = FieldReader(bytes);
        let (kind, misc, mut size) = (RecordKind(fields.u32()?), fields.u16()?, usize::from(fields.u16()?));
        if kind.is_from_simpleperf() {
            size |= usize::from(misc) << 16;
        } else if kind == RecordKind::AUXTRACE && misc == 0 {
            // Its size never varies, and a wrong one would shift all of its trace.
            size = AUXTRACE_SIZE;
        }
        (kind.is_conceivable() && size >= kind.least_size()).then_some(Self { kind, misc, size })
    }

    /// How many bytes follow the record that starts `bytes`.
    pub fn payload_size(&self, bytes: &[u8]) -> u64 {
        let mut body = FieldReader::at(bytes, RECORD_HEADER_SIZE);
        match self.kind {
            RecordKind::AUXTRACE => body.u64(),
            // Older simpleperf keeps the data inside the record.
            RecordKind::TRACING_DATA => body.u32().map(u64::from).filter(|&len| !self.holds_tracing_data(len)),
            _ => None,
        }
        .unwrap_or(0)
    }

    fn holds_tracing_data(&self, len: u64) -> bool {
        self.size > TRACING_DATA_SIZE && len <= (self.size - RECORD_HEADER_SIZE - 4) as u64
    }

    /// Records with a payload are never put into a compressed stream, nor is one stream into another.
    pub fn can_be_compressed(&self) -> bool {
        !self.kind.is_compressed() && self.kind != RecordKind::AUXTRACE && self.kind != RecordKind::TRACING_DATA
    }

    /// A stricter test than [`Self::parse`], for use after damage.
    pub fn is_typical(&self) -> bool {
        let sized_well = match self.kind {
            RecordKind::FINISHED_ROUND | RecordKind::FINISHED_INIT => self.size == RECORD_HEADER_SIZE,
            RecordKind::COMPRESSED | RecordKind::FEATURE | RecordKind::TRACING_DATA => true,
            _ => self.size.is_multiple_of(8),
        };
        sized_well && self.kind.name().is_some()
    }
}
