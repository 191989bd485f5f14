//! Where a command's output goes: standard output, or a file that appears whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use super::atomic_file::AtomicFile;
use crate::base::Escaped;
use crate::platform;

/// The path that stands for standard input or standard output.
pub const STANDARD_STREAM: &str = "-";

/// Larger writes are not copied.
const BUFFER_SIZE: usize = 64 << 10;

/// A buffered output whose errors name it. A file vanishes unless it is [finished](Self::finish).
pub struct Destination {
    out: BufWriter<AtomicFile>,
    name: String,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write {name}")]
struct WriteError {
    name: String,
    source: io::Error,
}

fn named(name: &str, source: io::Error) -> io::Error {
    io::Error::new(source.kind(), WriteError { name: name.to_owned(), source })
}

impl Destination {
    pub fn stdout() -> io::Result<Self> {
        Self::new("the output".into(), platform::raw_stdout().map(AtomicFile::Direct))
    }

    /// Starts to write a file, or standard output for [`STANDARD_STREAM`].
    pub fn create(path: &Path) -> io::Result<Self> {
        if path == Path::new(STANDARD_STREAM) {
            return Self::stdout();
        }
        Self::new(Escaped::path(path).to_string(), AtomicFile::create(path))
    }

    /// Has `write` fill a destination, and finishes that if all goes well.
    pub fn write_whole<T>(path: &Path, write: impl FnOnce(&mut Self) -> io::Result<T>) -> io::Result<T> {
        let mut destination = Self::create(path)?;
        let result = write(&mut destination)?;
        destination.finish().map(|()| result)
    }

    /// Writes a whole text to standard output.
    pub fn print(text: impl AsRef<[u8]>) -> io::Result<()> {
        Self::write_whole(Path::new(STANDARD_STREAM), |out| out.write_all(text.as_ref()))
    }

    fn new(name: String, file: io::Result<AtomicFile>) -> io::Result<Self> {
        let file = file.map_err(|error| named(&name, error))?;
        Ok(Self { out: BufWriter::with_capacity(BUFFER_SIZE, file), name })
    }

    /// Whether it is a new file, in which what was written can be written again.
    pub fn can_seek(&self) -> bool {
        matches!(self.out.get_ref(), AtomicFile::Temporary { .. })
    }

    /// Writes what is buffered, and gives a file its name.
    pub fn finish(self) -> io::Result<()> {
        let file = self.out.into_inner().map_err(io::IntoInnerError::into_error);
        file.and_then(AtomicFile::finish).map_err(|error| named(&self.name, error))
    }

    fn file(&self) -> &File {
        self.out.get_ref().file()
    }
}

impl Write for Destination {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).map_err(|error| named(&self.name, error))
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes).map_err(|error| named(&self.name, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush().map_err(|error| named(&self.name, error))
    }
}

impl Seek for Destination {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.flush()?;
        self.file().seek(position).map_err(|error| named(&self.name, error))
    }
}
