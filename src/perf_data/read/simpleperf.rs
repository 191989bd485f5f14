//! What only simpleperf writes: split records, and the layout of kernel modules.

use prost::Message;

use super::error::MAX_RECORD_SIZE;
use crate::base::until_nul;
use crate::perf_data::abi::RECORD_HEADER_SIZE;
use crate::perf_data::features::{Feature, Features};
use crate::perf_data::field_reader::FieldReader;
use crate::perf_data::record::RawRecord;

const KERNEL_MODULE: u32 = 1;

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
    #[prost(message, optional, tag = "7")]
    module: Option<ModuleMessage>,
}

#[derive(Message)]
struct ModuleMessage {
    #[prost(uint64, tag = "1")]
    memory_offset: u64,
}

/// An entry of the older list, whose fields follow one another.
fn plain_entry(entry: &[u8]) -> Option<FileMessage> {
    let mut fields = FieldReader(entry);
    let mut text = |skipped| {
        fields.take(skipped)?;
        let text = until_nul(fields.0);
        fields.take(text.len() as u64 + 1).map(|_| (text, fields))
    };
    let (path, mut rest) = text(0)?;
    let (kind, lowest_address, symbols) = (rest.u32()?, rest.u64()?, rest.u32()?);
    // Each symbol is an address, a length and a name; the first also follows the three fields above.
    let mut skipped = 16;
    for _ in 0..symbols {
        (_, rest) = text(std::mem::take(&mut skipped) + 12)?;
    }
    let module = rest.u64().map(|memory_offset| ModuleMessage { memory_offset });
    Some(FileMessage { path: path.to_vec(), kind, lowest_address, module })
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

/// Calls `found` with each module in the two lists of files. `None` if a list is damaged.
pub fn read_modules(features: &Features, mut found: impl FnMut(ListedModule)) -> Option<()> {
    for feature in [Feature::SIMPLEPERF_FILES_1, Feature::SIMPLEPERF_FILES_2] {
        let mut entries = FieldReader(features.get(feature).unwrap_or_default());
        while !entries.0.is_empty() {
            let entry = entries.counted()?;
            let file = if feature == Feature::SIMPLEPERF_FILES_1 {
                plain_entry(entry)?
            } else {
                FileMessage::decode(entry).ok()?
            };
            if let (KERNEL_MODULE, Some(ModuleMessage { memory_offset })) = (file.kind, file.module) {
                found(ListedModule { path: file.path, lowest_address: file.lowest_address, memory_offset });
            }
        }
    }
    Some(())
}
