//! The BUILD_ID record. The feature section of build IDs is a run of the same records.

use crate::base::{BuildId, until_nul};
use crate::perf_data::abi::{CpuMode, RECORD_HEADER_SIZE, misc_flag};
use crate::perf_data::field_reader::FieldReader;

/// The build ID of the file at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BuildIdRecord<'a> {
    pub mode: CpuMode,
    /// `None` if it is all zeros.
    pub id: Option<BuildId>,
    pub path: &'a [u8],
}

impl<'a> BuildIdRecord<'a> {
    /// Reads the next record with its header, whose type recorders leave at 0 in a section.
    pub fn read(records: &mut FieldReader<'a>) -> Option<Self> {
        let _kind = records.u32()?;
        let misc = records.u16()?;
        let size = u64::from(records.u16()?).checked_sub(RECORD_HEADER_SIZE as u64)?;
        let mut fields = FieldReader(records.take(size)?);
        let _pid = fields.i32()?;
        let id = fields.take(24)?;
        let len = if misc & misc_flag::BUILD_ID_HAS_SIZE == 0 { 20 } else { id[20].min(20) };
        Some(Self { mode: CpuMode::of(misc), id: BuildId::new(&id[..len.into()]), path: until_nul(fields.0) })
    }
}
