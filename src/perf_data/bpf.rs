//! Code that the kernel generates: the KSYMBOL record that announces it, and the feature section with BPF programs.

use super::features::{Feature, Features};
use super::field_reader::{FieldReader, words};
use super::record::RawRecord;
use crate::base::{Address, Mapping, MappingKind, SharedBytes, until_nul};

/// The flag of a KSYMBOL record whose code was freed.
const UNREGISTER: u16 = 1;

/// The places of fields in the kernel's `bpf_prog_info`. perf turns each pointer into an offset in the data after it.
mod info_offset {
    pub const CODE_LEN: usize = 16;
    pub const CODE: usize = 24;
    pub const FUNCTION_COUNT: usize = 104;
    pub const ADDRESSES: usize = 112;
    pub const LENGTHS: usize = 120;
    pub const TAG_COUNT: usize = 180;
    pub const TAGS: usize = 184;
}

/// The bits that say which arrays perf saved: the code, its functions' addresses and their lengths.
const NEEDED_ARRAYS: u64 = 1 | 1 << 3 | 1 << 4;
const TAG_ARRAY: u64 = 1 << 8;
const TAG_SIZE: usize = 8;

impl RawRecord<'_> {
    /// Where the code started that a KSYMBOL record says was freed, if that is what it says.
    pub fn freed_code(&self) -> Option<Address> {
        let mut fields = self.fields();
        let (start, _len, _kind, flags) = (fields.u64()?, fields.u32()?, fields.u16()?, fields.u16()?);
        (flags & UNREGISTER != 0).then_some(Address(start))
    }

    /// The code that a KSYMBOL record announces. `None` if it says that the code was freed, or is too short.
    pub fn generated_code(&self) -> Option<Mapping> {
        let mut fields = self.fields();
        let (start, len, _kind, flags) = (fields.u64()?, fields.u32()?, fields.u16()?, fields.u16()?);
        (flags & UNREGISTER == 0).then(|| Mapping {
            start: Address(start),
            len: len.into(),
            file_offset: 0,
            path: until_nul(fields.0).into(),
            build_id: None,
            executable: true,
            kind: MappingKind::Generated,
        })
    }
}

/// One function of a BPF program, as the kernel compiled it.
pub struct BpfFunction {
    pub start: Address,
    pub code: SharedBytes,
    /// A hash of the function, which its name holds in hexadecimal.
    pub tag: Option<[u8; TAG_SIZE]>,
}

impl Features {
    /// The functions of all saved BPF programs, up to any damage.
    pub fn bpf_functions(&self) -> Vec<BpfFunction> {
        let mut functions = Vec::new();
        let Some(section) = self.0.get(&Feature::BPF_PROG_INFO) else { return functions };
        let mut fields = FieldReader(section);
        let count = fields.u32().unwrap_or(0);
        let mut next_program = |_| {
            let (info_len, data_len, arrays) = (fields.u32()?, fields.u32()?, fields.u64()?);
            let info = fields.take(info_len.into())?;
            let data = section.at_most((section.len() - fields.0.len()) as u64, data_len.into())?;
            fields.take(data_len.into())?;
            Some(functions_of(info, &data, arrays).unwrap_or_default())
        };
        functions.extend((0..count).map_while(&mut next_program).flatten());
        functions
    }
}

fn functions_of(info: &[u8], data: &SharedBytes, arrays: u64) -> Option<Vec<BpfFunction>> {
    if arrays & NEEDED_ARRAYS != NEEDED_ARRAYS {
        return None;
    }
    let array = |pointer_at, count_at, item_size: u64| {
        let count = FieldReader::at(info, count_at).u32()?;
        data.at_most(FieldReader::at(info, pointer_at).u64()?, u64::from(count) * item_size)
    };
    let code = array(info_offset::CODE, info_offset::CODE_LEN, 1)?;
    let addresses = array(info_offset::ADDRESSES, info_offset::FUNCTION_COUNT, 8)?;
    let lengths = array(info_offset::LENGTHS, info_offset::FUNCTION_COUNT, 4)?;
    let tags = array(info_offset::TAGS, info_offset::TAG_COUNT, TAG_SIZE as u64).filter(|_| arrays & TAG_ARRAY != 0);
    let mut tags = tags.as_deref().unwrap_or_default().as_chunks().0.iter().copied();
    let (mut lengths, mut offset) = (FieldReader(&lengths), 0);
    let function = |start| {
        let len = u64::from(lengths.u32()?);
        offset += len;
        Some(BpfFunction { start: Address(start), code: code.at_most(offset - len, len)?, tag: tags.next() })
    };
    Some(words(&addresses).map_while(function).collect())
}
