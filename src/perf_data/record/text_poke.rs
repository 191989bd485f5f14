//! The TEXT_POKE record, by which the kernel tells how it changed its own code.

use super::raw::RawRecord;
use super::sample_id::SampleId;
use crate::base::Address;

/// The fields of a TEXT_POKE record. Code that is new has no `old` bytes, and code that is freed has no `new` ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextPokeRecord<'a> {
    pub address: Address,
    pub old: &'a [u8],
    pub new: &'a [u8],
}

impl<'a> TextPokeRecord<'a> {
    /// `None` if its lengths are damaged: they reach into the sample ID, or differ though neither is 0.
    pub fn parse(record: &RawRecord<'a>, sample_id: &SampleId) -> Option<Self> {
        let mut fields = record.fields();
        let (address, old_len, new_len) = (Address(fields.u64()?), fields.u16()?, fields.u16()?);
        let (old, new) = (fields.take(old_len.into())?, fields.take(new_len.into())?);
        let lengths_agree = old_len == new_len || old_len == 0 || new_len == 0;
        (lengths_agree && fields.0.len() >= sample_id.size).then_some(Self { address, old, new })
    }
}
