//! Records out of the zstd stream that compressed records carry.

use zstd::stream::raw::{Decoder, Operation};

use crate::input::limits::{MAX_DECOMPRESSED_BASE, MAX_DECOMPRESSED_RATIO, MAX_RECORD_SIZE};
use crate::input::{Defect, InputError};
use crate::perf_data::{RECORD_HEADER_SIZE, RawRecord, RecordHeader, RecordKind};

pub(super) const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
pub(super) const STEP: usize = 1 << 16;

/// How much more the compressed bytes so far may grow to.
#[derive(Debug)]
pub(super) struct ExpansionLimit(u64);

impl ExpansionLimit {
    pub fn earn(&mut self, compressed: usize) {
        self.0 = self.0.saturating_add((compressed as u64).saturating_mul(MAX_DECOMPRESSED_RATIO));
    }

    pub fn spend(&mut self, decompressed: usize) -> Result<(), InputError> {
        self.0 = self.0.checked_sub(decompressed as u64).ok_or(InputError::DecompressedSize)?;
        Ok(())
    }
}

/// One stream runs through all compressed records, and a record may span several of them.
pub(super) struct Inflater {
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
    pub fn feed(&mut self, record: &RawRecord<'_>) -> Result<(), InputError> {
        let mut fields = record.body();
        let data = match record.kind {
            RecordKind::COMPRESSED2 => fields.u64().and_then(|size| fields.take(size)),
            _ => Some(fields.0),
        };
        self.offset = record.offset;
        if self.decoder.is_none() && data.is_some_and(|data| ZSTD_MAGIC.starts_with(&data[..data.len().min(4)])) {
            self.decoder = Some(Decoder::new()?);
        }
        match data.filter(|_| self.decoder.is_some()) {
            Some(data) => {
                self.limit.earn(data.len());
                data.clone_into(&mut self.input);
                (self.input_read, self.is_busy) = (0, true);
            }
            None => self.give_up(),
        }
        Ok(())
    }

    /// Drops the stream, whose later bytes all depend on the damaged ones.
    pub fn give_up(&mut self) {
        self.first_damage.get_or_insert(self.offset);
        self.output.truncate(self.output_read);
        (self.decoder, self.is_busy) = (None, false);
    }

    /// The next whole record, or `None` until more is fed.
    pub fn next_record(&mut self) -> Result<Option<&[u8]>, InputError> {
        loop {
            let waiting = &self.output[self.output_read..];
            match RecordHeader::parse(waiting).filter(|header| header.can_be_compressed()) {
                Some(header) if header.size > MAX_RECORD_SIZE => return Err(InputError::RecordSize),
                Some(header) if header.size <= waiting.len() => {
                    self.output_read += header.size;
                    return Ok(Some(&self.output[self.output_read - header.size..self.output_read]));
                }
                None if waiting.len() >= RECORD_HEADER_SIZE => self.give_up(),
                _ if self.is_busy => self.step()?,
                _ => return Ok(None),
            }
        }
    }

    fn step(&mut self) -> Result<(), InputError> {
        self.output.drain(..std::mem::take(&mut self.output_read));
        let start = self.output.len();
        self.output.resize(start + STEP, 0);
        let (input, room) = (&self.input[self.input_read..], &mut self.output[start..]);
        let Some(Ok(status)) = self.decoder.as_mut().map(|decoder| decoder.run_on_buffers(input, room)) else {
            self.give_up();
            return Ok(());
        };
        self.output.truncate(start + status.bytes_written);
        self.input_read += status.bytes_read;
        self.is_busy = self.input_read < self.input.len() || status.bytes_written == STEP;
        self.limit.spend(status.bytes_written)
    }

    /// Ends a stream, and says whether any of it was lost.
    pub fn end(&mut self) -> Option<Defect> {
        if self.output_read < self.output.len() {
            self.give_up();
        }
        self.decoder = None;
        self.first_damage.take().map(|offset| Defect::Compression { offset })
    }
}
