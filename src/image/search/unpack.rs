//! Compressed binaries: kernel modules as distributions ship them, and MiniDebugInfo.

use std::io::{self, Read};

use crate::base::SharedBytes;

/// The most that one compressed binary may hold.
const LARGEST: u64 = 1 << 29;

/// Unpacks xz, zstd or gzip.
pub fn unpack(mut packed: &[u8]) -> io::Result<SharedBytes> {
    let reader: Box<dyn Read> = match packed {
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(lzma_rust2::XzReader::new(&mut packed, true)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(packed)?),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::GzDecoder::new(packed)),
        _ => return Err(io::Error::other("it is not compressed with xz, zstd or gzip")),
    };
    let mut plain = Vec::new();
    if reader.take(LARGEST + 1).read_to_end(&mut plain)? as u64 > LARGEST {
        return Err(io::Error::other(format!("it unpacks to more than {} MiB", LARGEST >> 20)));
    }
    Ok(SharedBytes::new(plain))
}
