//! Takes records out of the zstd stream that compressed records carry.

use zstd::stream::raw::{Decoder, Operation};

use super::error::{FileDefect, MAX_DECOMPRESSED_BASE, MAX_DECOMPRESSED_RATIO, MAX_RECORD_SIZE, PerfDataError};
use crate::perf_data::abi::RECORD_HEADER_SIZE;
use crate::perf_data::record::{RawRecord, RecordHeader, RecordKind};

pub const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// How many bytes are decompressed at a time.
pub const INFLATE_STEP: usize = 1 << 16;

/// How many more bytes may be decompressed. Each compressed byte raises it, so only a decompression bomb runs out.
#[derive(Debug)]
pub struct ExpansionLimit(u64);

impl ExpansionLimit {
    pub fn add_input(&mut self, compressed: usize) {
        self.0 = self.0.saturating_add((compressed as u64).saturating_mul(MAX_DECOMPRESSED_RATIO));
    }

    pub fn add_output(&mut self, decompressed: usize) -> Result<(), PerfDataError> {
        self.0 = self.0.checked_sub(decompressed as u64).ok_or(PerfDataError::DecompressedSize)?;
        Ok(())
    }
}

/// Decompresses records. One stream runs through all compressed records, and a record may span several of them.
pub struct Inflater {
    /// `None` before the stream starts, and from damage until another starts.
    decoder: Option<Decoder<'static>>,
    input: Vec<u8>,
    input_read: usize,
    /// Whether the decoder may have more to give without more input.
    is_busy: bool,
    output: Vec<u8>,
    output_read: usize,
    /// Where the latest compressed record is in the file.
    offset: u64,
    first_damage: Option<u64>,
    pub limit: ExpansionLimit,
}

impl Inflater {
    pub fn new() -> Self {
        Self {
            decoder: None,
            input: Vec::new(),
            input_read: 0,
            is_busy: false,
            output: Vec::new(),
            output_read: 0,
            offset: 0,
            first_damage: None,
            limit: ExpansionLimit(MAX_DECOMPRESSED_BASE),
        }
    }

    /// Takes a compressed record, once [`Self::next_record`] has no more of the last.
    pub fn feed(&mut self, record: &RawRecord<'_>) -> Result<(), PerfDataError> {
        let mut fields = record.fields();
        let data = match record.kind {
            RecordKind::COMPRESSED2 => fields.u64().and_then(|size| fields.take(size)),
            _ => Some(fields.0),
        };
        self.offset = record.offset;
        if self.decoder.is_none() && data.is_some_and(|data| ZSTD_MAGIC.starts_with(&data[..data.len().min(4)])) {
            self.decoder = Some(Decoder::new().map_err(PerfDataError::Decompressor)?);
        }
        match data.filter(|_| self.decoder.is_some()) {
            Some(data) => {
                self.limit.add_input(data.len());
                data.clone_into(&mut self.input);
                self.input_read = 0;
                self.is_busy = true;
            }
            None => self.drop_stream(),
        }
        Ok(())
    }

    /// Drops the stream, whose later bytes all depend on the damaged ones.
    fn drop_stream(&mut self) {
        self.first_damage.get_or_insert(self.offset);
        self.output.truncate(self.output_read);
        self.decoder = None;
        self.is_busy = false;
    }

    /// The next whole record, or `None` until more is fed.
    pub fn next_record(&mut self) -> Result<Option<&[u8]>, PerfDataError> {
        loop {
            let waiting = &self.output[self.output_read..];
            match RecordHeader::parse(waiting).filter(|header| header.can_be_compressed()) {
                Some(header) if header.size > MAX_RECORD_SIZE => return Err(PerfDataError::RecordSize),
                Some(header) if header.size <= waiting.len() => {
                    self.output_read += header.size;
                    return Ok(Some(&self.output[self.output_read - header.size..self.output_read]));
                }
                None if waiting.len() >= RECORD_HEADER_SIZE => self.drop_stream(),
                _ if self.is_busy => self.step()?,
                _ => return Ok(None),
            }
        }
    }

    fn step(&mut self) -> Result<(), PerfDataError> {
        self.output.drain(..std::mem::take(&mut self.output_read));
        let start = self.output.len();
        self.output.resize(start + INFLATE_STEP, 0);
        let (input, room) = (&self.input[self.input_read..], &mut self.output[start..]);
        let Some(Ok(status)) = self.decoder.as_mut().map(|decoder| decoder.run_on_buffers(input, room)) else {
            self.drop_stream();
            return Ok(());
        };
        self.output.truncate(start + status.bytes_written);
        self.input_read += status.bytes_read;
        self.is_busy = self.input_read < self.input.len() || status.bytes_written == INFLATE_STEP;
        self.limit.add_output(status.bytes_written)
    }

    /// Ends a stream, and says whether any of it was lost.
    pub fn end(&mut self) -> Option<FileDefect> {
        if self.output_read < self.output.len() {
            self.drop_stream();
        }
        self.decoder = None;
        self.first_damage.take().map(|offset| FileDefect::Compression { offset })
    }
}
