//! What only simpleperf writes: split records, and the list of files with their symbols.

use prost::Message;

use super::error::MAX_RECORD_SIZE;
use crate::base::until_nul;
use crate::perf_data::abi::RECORD_HEADER_SIZE;
use crate::perf_data::features::{Feature, Features};
use crate::perf_data::field_reader::FieldReader;
use crate::perf_data::record::RawRecord;

// The kinds of file. The others have symbols at their run-time addresses.
const KERNEL_MODULE: u32 = 1;
const ELF_FILE: u32 = 2;
const DEX_FILE: u32 = 3;

/// Puts together a record that was too large for the 16 bits of a size.
#[derive(Debug, Default)]
pub struct SplitRecordJoiner(Vec<u8>);

impl SplitRecordJoiner {
    /// `None` if the record grows past the limit.
    pub fn add(&mut self, part: &RawRecord<'_>) -> Option<()> {
        (self.0.len() + part.bytes.len() <= MAX_RECORD_SIZE).then(|| self.0.extend(&part.bytes[RECORD_HEADER_SIZE..]))
    }

    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }
}

/// The fields that matter of an entry in the newer list of files.
#[derive(Message)]
struct FileMessage {
    #[prost(bytes = "vec", tag = "1")]
    path: Vec<u8>,
    #[prost(uint32, tag = "2")]
    kind: u32,
    #[prost(uint64, tag = "3")]
    lowest_address: u64,
    #[prost(message, repeated, tag = "4")]
    symbols: Vec<ListedSymbol>,
    /// The offset of the lowest address in an ELF file.
    #[prost(message, optional, tag = "6")]
    in_file: Option<OffsetMessage>,
    /// The offset of the lowest address in a module's mapping.
    #[prost(message, optional, tag = "7")]
    in_memory: Option<OffsetMessage>,
}

#[derive(Clone, Copy, Message)]
struct OffsetMessage {
    #[prost(uint64, tag = "1")]
    offset: u64,
}

/// A symbol that simpleperf stored.
#[derive(Message)]
pub struct ListedSymbol {
    #[prost(uint64, tag = "1")]
    pub address: u64,
    #[prost(uint32, tag = "2")]
    pub len: u32,
    #[prost(bytes = "vec", tag = "3")]
    pub name: Vec<u8>,
}

/// An entry of the older list, whose fields follow one another.
fn plain_entry(entry: &[u8]) -> Option<FileMessage> {
    fn text(fields: &mut FieldReader<'_>) -> Option<Vec<u8>> {
        let text = until_nul(fields.0);
        fields.take(text.len() as u64 + 1).map(|_| text.to_vec())
    }
    let mut fields = FieldReader(entry);
    let (path, kind, lowest_address, count) = (text(&mut fields)?, fields.u32()?, fields.u64()?, fields.u32()?);
    let symbol = |_| Some(ListedSymbol { address: fields.u64()?, len: fields.u32()?, name: text(&mut fields)? });
    let symbols = (0..count).map(symbol).collect::<Option<_>>()?;
    let offset = fields.u64().map(|offset| OffsetMessage { offset });
    Some(FileMessage { path, kind, lowest_address, symbols, in_file: offset, in_memory: offset })
}

/// A binary in simpleperf's list of files.
pub struct ListedFile {
    pub path: Vec<u8>,
    /// The lowest address of its code, as its symbols count addresses.
    pub lowest_address: u64,
    pub origin: SymbolOrigin,
    pub symbols: Vec<ListedSymbol>,
}

/// Where the lowest address of a listed file lies, which ties its symbols to run-time addresses.
#[derive(Clone, Copy)]
pub enum SymbolOrigin {
    /// The symbols have their run-time addresses.
    Memory,
    /// At this offset in the file.
    File(u64),
    /// This far past the start of the mapping.
    Mapping(u64),
}

impl From<FileMessage> for ListedFile {
    fn from(file: FileMessage) -> Self {
        let origin = match (file.kind, file.in_file) {
            (KERNEL_MODULE, _) => SymbolOrigin::Mapping(file.in_memory.map_or(0, |stored| stored.offset)),
            (ELF_FILE, Some(OffsetMessage { offset })) if offset != u64::MAX => SymbolOrigin::File(offset),
            // Older versions store no offset, since they take the mapping to start at the lowest address.
            (ELF_FILE, _) => SymbolOrigin::Mapping(0),
            (DEX_FILE, _) => SymbolOrigin::File(file.lowest_address),
            _ => SymbolOrigin::Memory,
        };
        Self { path: file.path, lowest_address: file.lowest_address, origin, symbols: file.symbols }
    }
}

/// Calls `found` with each entry of the two lists of files. `None` if a list is damaged.
fn read_entries(features: &Features, mut found: impl FnMut(FileMessage)) -> Option<()> {
    for feature in [Feature::SIMPLEPERF_FILES_1, Feature::SIMPLEPERF_FILES_2] {
        let mut entries = FieldReader(features.get(feature).unwrap_or_default());
        while !entries.0.is_empty() {
            let entry = entries.counted()?;
            let is_plain = feature == Feature::SIMPLEPERF_FILES_1;
            found(if is_plain { plain_entry(entry)? } else { FileMessage::decode(entry).ok()? });
        }
    }
    Some(())
}

/// The files that have symbols stored, up to any damage in their list.
pub fn files_with_symbols(features: &Features) -> Vec<ListedFile> {
    let mut files = Vec::new();
    read_entries(features, |file| files.extend((!file.symbols.is_empty()).then(|| file.into())));
    files
}

/// Where a kernel module's code lies, as simpleperf lists it.
#[derive(Clone, Debug)]
pub struct ListedModule {
    pub path: Vec<u8>,
    /// An address in the file's `.text`: the lowest that has a symbol.
    pub lowest_address: u64,
    /// How far past the start of the module's mapping that address lies.
    pub memory_offset: u64,
}

/// Calls `found` with each module whose place is listed. `None` if a list is damaged.
pub fn read_modules(features: &Features, mut found: impl FnMut(ListedModule)) -> Option<()> {
    read_entries(features, |FileMessage { path, kind, lowest_address, in_memory, .. }| {
        // simpleperf writes two zeros for a module whose file it could not open.
        if let (KERNEL_MODULE, Some(OffsetMessage { offset })) = (kind, in_memory)
            && (lowest_address, offset) != (0, 0)
        {
            found(ListedModule { path, lowest_address, memory_offset: offset });
        }
    })
}
