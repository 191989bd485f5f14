//! Sections that are stored compressed.

use std::io::Read;

use object::read::elf::{CompressionHeader, FileHeader};
use object::{CompressedData, CompressionFormat, elf, pod};

use super::{Elf, ElfSection, Header32, Header64};
use crate::base::SharedBytes;

/// The most that zlib can compress by. Debug information comes nowhere near it with any method.
const GREATEST_RATIO: u64 = 1032;

impl Elf {
    /// The contents of a section, decompressed if need be. `None` if it is damaged or its method is unknown.
    pub fn plain_data(&self, section: &ElfSection) -> Option<SharedBytes> {
        let stored = self.data(section)?;
        let compressed = if section.flags & elf::SHF_COMPRESSED.0 != 0 {
            let read = if self.is_64 { Self::compression_as::<Header64> } else { Self::compression_as::<Header32> };
            read(self.endian, &stored)?
        } else if section.name().starts_with(b".zdebug") {
            let (size, data) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
            CompressedData { format: CompressionFormat::Zlib, data, uncompressed_size: u64::from_be_bytes(*size) }
        } else {
            return Some(stored);
        };
        decompress(compressed).map(SharedBytes::new)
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

/// `None` unless the data decompresses to just the size that its header states.
fn decompress(CompressedData { format, data, uncompressed_size }: CompressedData) -> Option<Vec<u8>> {
    if uncompressed_size / GREATEST_RATIO > data.len() as u64 {
        return None;
    }
    let reader: Box<dyn Read> = match format {
        CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(data)),
        CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(data).ok()?),
        _ => return None,
    };
    let mut plain = Vec::new();
    plain.try_reserve_exact(uncompressed_size.try_into().ok()?).ok()?;
    reader.take(uncompressed_size + 1).read_to_end(&mut plain).ok()?;
    (plain.len() as u64 == uncompressed_size).then_some(plain)
}
