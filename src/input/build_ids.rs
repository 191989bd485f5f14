//! All the build IDs that a recording has.

use rustc_hash::FxHashSet;

use super::{Change, Recording};
use crate::base::{BuildId, KERNEL_NAME, MappingKind};
use crate::perf_data::{BuildIdRecord, Feature, FieldReader};

/// A binary whose build ID was recorded.
pub struct RecordedBinary {
    pub path: Vec<u8>,
    pub id: BuildId,
}

/// Those in the file's own list and those in its mappings, sorted by path as perf sorts them.
pub fn listed_binaries(recording: &Recording) -> Vec<RecordedBinary> {
    let section = recording.perf.as_ref().and_then(|perf| perf.features.get(Feature::BUILD_ID));
    let mut list = FieldReader(section.unwrap_or_default());
    let in_list = std::iter::from_fn(|| BuildIdRecord::read(&mut list));
    let in_list = in_list.filter_map(|record| Some((record.path, record.id?)));
    let in_mappings = recording.side_band.iter().filter_map(|record| {
        let Change::Map(mapping) = &record.change else { return None };
        let is_kernel = matches!(mapping.kind, MappingKind::Kernel);
        Some((if is_kernel { KERNEL_NAME.as_bytes() } else { &mapping.path[..] }, mapping.build_id?))
    });
    let distinct: FxHashSet<_> = in_list.chain(in_mappings).collect();
    let mut binaries: Vec<_> =
        distinct.into_iter().map(|(path, id)| RecordedBinary { path: path.to_vec(), id }).collect();
    binaries.sort_by(|a, b| (&a.path, a.id.padded()).cmp(&(&b.path, b.id.padded())));
    binaries
}
