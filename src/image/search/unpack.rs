//! Compressed binaries: kernel modules as distributions ship them, and MiniDebugInfo.

use std::io::{self, Read};

use crate::base::SharedBytes;
use crate::base::compression::Compression;

/// The most that one compressed binary may hold.
const LARGEST: u64 = 1 << 29;

/// Unpacks xz, zstd or gzip.
pub fn unpack(packed: &[u8]) -> io::Result<SharedBytes> {
    let compression =
        Compression::of(packed).ok_or_else(|| io::Error::other("it is not compressed with xz, zstd or gzip"))?;
    let reader = compression.decoder(packed)?;
    let mut plain = Vec::new();
    if reader.take(LARGEST + 1).read_to_end(&mut plain)? as u64 > LARGEST {
        return Err(io::Error::other(format!("it unpacks to more than {} MiB", LARGEST >> 20)));
    }
    Ok(SharedBytes::new(plain))
}
