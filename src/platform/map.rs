//! Maps files into memory.

use std::fs::File;
use std::io;

use crate::base::SharedBytes;

/// Maps a whole file for reading.
#[expect(unsafe_code)]
pub fn map_file(file: &File) -> io::Result<SharedBytes> {
    // SAFETY: the mapping is only read, and all that reads it takes any bytes as input. As with
    // every mapped file, it must not be shortened while we run. Mapping keeps a recording of any
    // size out of anonymous memory.
    let mapped = unsafe { memmap2::Mmap::map(file)? };
    Ok(SharedBytes::new(mapped))
}
