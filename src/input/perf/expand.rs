//! Rewrites compressed records as plain ones, so that all that follows reads one format.

use std::io::Read;

use crate::base::SharedBytes;
use crate::input::InputError;
use crate::input::spool::Spool;
use crate::perf_data::{
    FileDefect, INFLATE_STEP, Inflater, RECORD_HEADER_SIZE, RawRecord, RecordKind, RecordWalker, WalkDamage, ZSTD_MAGIC,
};

/// Copies records into a temporary file, and decompresses those that are compressed.
pub(super) struct Expander {
    spool: Spool,
    inflater: Inflater,
    /// What was wrong with the records as they are in the file.
    pub damage: WalkDamage,
    pub defect: Option<FileDefect>,
}

impl Expander {
    /// Starts with `prefix`, so that records keep their offsets up to the first compressed one.
    pub fn new(prefix: &[u8]) -> Result<Self, InputError> {
        let mut spool = Spool::new();
        spool.append(prefix)?;
        Ok(Self { spool, inflater: Inflater::new(), damage: WalkDamage::default(), defect: None })
    }

    /// Adds records that have a compressed stream to themselves.
    pub fn add(&mut self, mut records: RecordWalker<'_>) -> Result<(), InputError> {
        for record in &mut records {
            if record.kind.is_compressed() {
                self.inflater.feed(&record)?;
                while let Some(bytes) = self.inflater.next_record()? {
                    self.spool.append(bytes)?;
                }
            } else if record.kind == RecordKind::AUXTRACE && record.payload.starts_with(&ZSTD_MAGIC) {
                self.add_compressed_trace(&record)?;
            } else {
                self.spool.append(&record.with_true_sizes(record.payload.len() as u64))?;
                self.spool.append(record.payload)?;
            }
        }
        self.damage.merge(records.damage);
        let defect = self.inflater.end();
        self.defect = self.defect.take().or(defect);
        Ok(())
    }

    /// simpleperf compresses each buffer of trace by itself.
    fn add_compressed_trace(&mut self, record: &RawRecord<'_>) -> Result<(), InputError> {
        let size_field = self.spool.len() + RECORD_HEADER_SIZE as u64;
        self.spool.append(&record.with_true_sizes(0))?;
        self.inflater.limit.add_input(record.payload.len());
        let mut decoder = zstd::Decoder::with_buffer(record.payload)?.single_frame();
        let (start, mut chunk) = (self.spool.len(), vec![0; INFLATE_STEP]);
        loop {
            let len = decoder.read(&mut chunk).unwrap_or_else(|_| {
                self.defect.get_or_insert(FileDefect::Compression { offset: record.offset });
                0
            });
            if len == 0 {
                return self.spool.overwrite(size_field, &(self.spool.len() - start).to_le_bytes());
            }
            self.inflater.limit.add_output(len)?;
            self.spool.append(&chunk[..len])?;
        }
    }

    pub fn finish(self) -> Result<SharedBytes, InputError> {
        self.spool.into_bytes()
    }
}
