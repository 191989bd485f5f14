//! Maps files into memory.

use std::fs::File;
use std::io;

use super::fatal::{is_command, out_of_memory};
use super::note_input;
use crate::base::SharedBytes;

/// Maps a whole file for reading, which keeps a recording of any size out of anonymous memory.
#[expect(unsafe_code)]
pub fn map_file(file: &File) -> io::Result<SharedBytes> {
    let metadata = file.metadata()?;
    note_input(&metadata);
    // SAFETY: the mapping is only read, and all that reads it takes any bytes as input. If the file is
    // cut short meanwhile, a read raises SIGBUS, which the command turns into a message.
    match unsafe { memmap2::Mmap::map(file) } {
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory && is_command() => out_of_memory(metadata.len()),
        mapped => mapped.map(SharedBytes::new),
    }
}
