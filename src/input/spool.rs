//! Holds input that cannot be mapped as it is, without using memory for it.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use super::InputError;
use crate::base::SharedBytes;
use crate::platform;

/// An unnamed temporary file, which is gone when its last byte is let go of.
pub struct Spool {
    file: BufWriter<File>,
    len: u64,
}

impl Spool {
    pub fn new() -> Result<Self, InputError> {
        let file = tempfile::tempfile().map_err(InputError::Spool)?;
        Ok(Self { file: BufWriter::with_capacity(1 << 18, file), len: 0 })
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
        file.and_then(|file| platform::map_file(&file)).map_err(InputError::Spool)
    }
}
