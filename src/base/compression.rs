//! Reads what was compressed with zstd, xz, gzip or bzip2.

use std::io::{self, BufReader, Cursor, Read};

/// A way of compressing a whole file.
#[derive(Clone, Copy)]
pub enum Compression {
    Zstd,
    Xz,
    Gzip,
    Bzip2,
}

impl Compression {
    /// How many bytes tell them apart.
    const MAGIC_LEN: u64 = 6;

    /// The one that a file's first bytes announce.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            // The second is a skippable frame, with which `pzstd` starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [b'B', b'Z', b'h', ..] => Some(Self::Bzip2),
            _ => None,
        }
    }

    pub fn decoder<'a>(self, packed: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
        /// As much as `zstd --long` can ask for on any host.
        const LARGEST_WINDOW_LOG: u32 = 30;
        let packed = BufReader::new(packed);
        Ok(match self {
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?;
                decoder.window_log_max(LARGEST_WINDOW_LOG)?;
                Box::new(decoder)
            }
            Self::Xz => Box::new(lzma_rust2::XzReader::new(packed, true)),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
        })
    }
}

/// The contents of a stream, whether or not it is compressed. One that was cut short ends with what is left of it.
pub fn decompressed<'a>(mut stream: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
    let mut start = Vec::new();
    (&mut stream).take(Compression::MAGIC_LEN).read_to_end(&mut start)?;
    let compression = Compression::of(&start);
    let whole = Cursor::new(start).chain(stream);
    Ok(match compression {
        Some(compression) => Box::new(UntilCut { decoder: compression.decoder(whole)?, has_data: false }),
        None => Box::new(whole),
    })
}

/// A decoder that takes a cut after some data for the end, and says of other errors that they are its own.
struct UntilCut<R> {
    decoder: R,
    has_data: bool,
}

impl<R: Read> Read for UntilCut<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.decoder.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && self.has_data => Ok(0),
            Err(error) => Err(io::Error::new(error.kind(), format!("it cannot be decompressed: {error}"))),
            Ok(len) => {
                self.has_data |= len > 0;
                Ok(len)
            }
        }
    }
}
