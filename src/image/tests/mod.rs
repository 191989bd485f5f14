//! Stories told with files in a temporary folder.

#[path = "../../../tests/support/elf.rs"]
mod builder;
mod finding;
mod kernel;
mod lines;
mod naming;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use super::{Images, LoadedImage, RecordedHints, SearchOptions};
use crate::base::{Address, BuildId, Mapping, MappingKind};

/// Where user programs are mapped, from their first byte.
const START: u64 = 0x7000_0000;
/// The run-time address of their `.text`.
const ENTRY: u64 = START + builder::CODE_OFFSET;

/// A machine that decodes, with the traced machine's files under `root` and perf's cache in `cache`.
struct Host {
    folder: TempDir,
    options: SearchOptions,
    hints: RecordedHints,
}

impl Host {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let (symfs, build_id_dir) = (Some(folder.path().join("root")), Some(folder.path().join("cache")));
        Self { folder, options: SearchOptions { symfs, build_id_dir, ..Default::default() }, hints: Default::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn put(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    fn images(&self) -> Images {
        Images::new(self.options.clone(), self.hints.clone())
    }

    fn place(&self, mapping: Mapping) -> LoadedImage {
        self.images().place(&Arc::new(mapping))
    }

    /// Puts `file` at its recorded path, and maps it.
    fn run(&self, file: impl AsRef<[u8]>) -> LoadedImage {
        self.put("root/bin/a", file);
        self.place(user("/bin/a", None))
    }
}

/// A mapping of a file whose build ID is one byte, repeated.
fn user(path: &str, build_id: Option<u8>) -> Mapping {
    Mapping {
        start: Address(START),
        len: 0x4000,
        file_offset: 0,
        path: path.as_bytes().into(),
        build_id: build_id.and_then(|byte| BuildId::new(&[byte; 20])),
        executable: true,
        kind: MappingKind::User,
    }
}

/// The path, within a folder of such entries, for a build ID that is one byte repeated.
fn by_id(byte: u8) -> String {
    format!(".build-id/{byte:02x}/{}", format!("{byte:02x}").repeat(19))
}

fn word_at(loaded_image: &LoadedImage, address: u64) -> Option<u32> {
    let code = loaded_image.code_at(Address(address))?;
    Some(u32::from_le_bytes(*code.bytes[(address - code.start.0) as usize..].first_chunk()?))
}

fn byte_at(loaded_image: &LoadedImage, address: u64) -> Option<u8> {
    word_at(loaded_image, address).map(|word| word as u8)
}

/// `name+offset`, or `?`.
fn name_at(loaded_image: &LoadedImage, address: u64) -> String {
    let symbol = loaded_image.symbol(Address(address));
    symbol.map_or("?".into(), |symbol| format!("{}+{}", symbol.name, address - symbol.start.0))
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    std::io::copy(&mut flate2::bufread::GzEncoder::new(plain, Default::default()), &mut packed).unwrap();
    packed
}
