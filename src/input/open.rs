//! Tells the forms of input apart: a file, a pipe, or one of two kinds of folder.

use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read, Seek};
use std::path::Path;

use super::perf::{self, Input, LivePipe};
use super::{ArchiveFolder, InputError, Recording, snapshot};
use crate::base::SharedBytes;
use crate::base::compression::{self, Compression};
use crate::perf_data::{FileForm, PIPE_HEADER_SIZE, PerfDataError};
use crate::platform;

/// Reads a whole recording; `-` is standard input. The text of an error leaves the path for the
/// caller to add.
pub fn open(path: &Path) -> Result<Recording, InputError> {
    match Opened::at(path)? {
        Opened::Whole(recording) => Ok(*recording),
        Opened::Pipe(pipe) => Ok(found_at(path, perf::read_pipe(compression::decompressed(pipe)?)?)),
    }
}

/// Like [`open`], but does not wait for the end of a pipe that has only ordinary samples.
pub fn open_live(path: &Path) -> Result<Input, InputError> {
    match Opened::at(path)? {
        Opened::Whole(recording) => Ok(Input { recording: *recording, rest: None }),
        Opened::Pipe(pipe) => {
            let Input { recording, rest } = LivePipe::start(compression::decompressed(pipe)?)?;
            Ok(Input { recording: found_at(path, recording), rest })
        }
    }
}

/// The bytes of a recording that comes through a pipe. Input of another kind, which may never end, is refused at once.
pub fn checked_stream(pipe: File) -> io::Result<impl Read> {
    if pipe.is_terminal() {
        return Err(io::Error::other(InputError::Terminal));
    }
    let mut plain = compression::decompressed(pipe)?;
    let mut header = Vec::new();
    (&mut plain).take(PIPE_HEADER_SIZE as u64).read_to_end(&mut header)?;
    FileForm::of(&header).map_err(io::Error::other)?;
    Ok(Cursor::new(header).chain(plain))
}

fn found_at(path: &Path, recording: Recording) -> Recording {
    Recording { folder: path.parent().filter(|_| path != Path::new("-")).map(Into::into), ..recording }
}

enum Opened {
    Whole(Box<Recording>),
    Pipe(File),
}

impl Opened {
    fn at(path: &Path) -> Result<Self, InputError> {
        let path = snapshot::folder_of(path).unwrap_or(path);
        let whole = |recording| Self::Whole(found_at(path, recording).into());
        let is_stdin = path == Path::new("-");
        if !is_stdin && path.is_dir() {
            return Ok(whole(read_folder(path)?));
        }
        let mut file = if is_stdin { platform::raw_stdin()? } else { File::open(path)? };
        if file.is_terminal() {
            return Err(InputError::Terminal);
        }
        if file.metadata()?.is_file() && file.stream_position()? == 0 {
            // What is compressed, or what a file system cannot map, is read like a pipe.
            if let Some(bytes) = platform::map_file(&file).ok().filter(|bytes| Compression::of(bytes).is_none()) {
                return Ok(whole(perf::read(&bytes, &[])?));
            }
        }
        Ok(Self::Pipe(file))
    }
}

fn map(path: &Path) -> Result<SharedBytes, InputError> {
    Ok(platform::map_file(&File::open(path)?)?)
}

fn read_folder(path: &Path) -> Result<Recording, InputError> {
    if snapshot::is_snapshot(path) {
        return snapshot::read(path);
    }
    if !path.join("data").is_file() {
        return Err(InputError::Directory);
    }
    // `perf record --threads` leaves the records of each of its threads in a file of their own.
    let numbered = (0..).map(|number| path.join(format!("data.{number}"))).take_while(|file| file.is_file());
    let more_records = numbered.map(|file| map(&file)).collect::<Result<Vec<_>, _>>()?;
    match perf::read(&map(&path.join("data"))?, &more_records) {
        Ok(recording) => {
            let kcore_dir = Some(path.join("kcore_dir")).filter(|dir| dir.is_dir());
            Ok(Recording { kcore_dir, archive: ArchiveFolder::at(path), ..recording })
        }
        Err(InputError::PerfData(PerfDataError::NotPerfData | PerfDataError::Empty)) => Err(InputError::Directory),
        Err(error) => Err(error),
    }
}
