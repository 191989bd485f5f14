//! Sections that are stored compressed.

use object::read::elf::{CompressionHeader, FileHeader};
use object::{CompressedData, CompressionFormat, elf, pod};

use super::{Elf, Header32, Header64, Section};

/// A compressed section names an unknown method, or a size that cannot be true.
pub struct BadHeader;

/// The most that zlib can compress by. Debug information comes nowhere near it with any method.
const GREATEST_RATIO: u64 = 1032;

impl Elf {
    /// How `stored`, the data of `section`, is compressed. `None` if it is not.
    pub fn compression<'a>(
        &self,
        section: &Section,
        stored: &'a [u8],
    ) -> Option<Result<CompressedData<'a>, BadHeader>> {
        let compressed = if section.flags & elf::SHF_COMPRESSED.0 != 0 {
            let read = if self.is_64 { Self::compression_as::<Header64> } else { Self::compression_as::<Header32> };
            read(self.endian, stored)
        } else if section.name().starts_with(b".zdebug") {
            stored.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk).map(|(size, data)| CompressedData {
                format: CompressionFormat::Zlib,
                data,
                uncompressed_size: u64::from_be_bytes(*size),
            })
        } else {
            return None;
        };
        let is_credible = |found: &CompressedData| found.uncompressed_size / GREATEST_RATIO <= found.data.len() as u64;
        Some(compressed.filter(is_credible).ok_or(BadHeader))
    }

    fn compression_as<H: FileHeader>(endian: H::Endian, stored: &[u8]) -> Option<CompressedData<'_>> {
        let (header, data) = pod::from_bytes::<H::CompressionHeader>(stored).ok()?;
        let format = match header.ch_type(endian) {
            elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
            elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
            _ => return None,
        };
        Some(CompressedData { format, data, uncompressed_size: header.ch_size(endian).into() })
    }
}
