//! Holds input that cannot be mapped as it is, in bounded memory.

use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use tempfile::{SpooledData, SpooledTempFile};

use super::InputError;
use crate::base::SharedBytes;
use crate::platform;

/// Input up to this size needs no temporary file.
const MOST_IN_MEMORY: usize = 16 << 20;

/// Bytes in memory, or if they are many in an unnamed temporary file, which is gone when its last byte is let go of.
pub struct Spool {
    file: BufWriter<SpooledTempFile>,
    len: u64,
}

impl Spool {
    pub fn new() -> Self {
        Self { file: BufWriter::with_capacity(1 << 18, SpooledTempFile::new(MOST_IN_MEMORY)), len: 0 }
    }

    /// The bytes of `parts`, one after another.
    pub fn join(parts: &[&[u8]]) -> Result<SharedBytes, InputError> {
        let mut spool = Self::new();
        parts.iter().try_for_each(|part| spool.append(part))?;
        spool.into_bytes()
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), InputError> {
        self.len += bytes.len() as u64;
        self.file.write_all(bytes).map_err(InputError::Spool)
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Replaces bytes that were appended earlier.
    pub fn overwrite(&mut self, offset: u64, bytes: &[u8]) -> Result<(), InputError> {
        let written = self.file.seek(SeekFrom::Start(offset)).and_then(|_| self.file.write_all(bytes));
        written.and_then(|()| self.file.seek(SeekFrom::End(0))).map(drop).map_err(InputError::Spool)
    }

    pub fn into_bytes(self) -> Result<SharedBytes, InputError> {
        let file = self.file.into_inner().map_err(io::IntoInnerError::into_error);
        match file.map_err(InputError::Spool)?.into_inner() {
            SpooledData::InMemory(bytes) => Ok(SharedBytes::new(bytes.into_inner())),
            SpooledData::OnDisk(file) => platform::map_file(&file).map_err(InputError::Spool),
        }
    }
}
