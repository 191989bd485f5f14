//! Picks from a recording what helps to find its code.

use std::sync::Arc;

use crate::base::MappingKind;
use crate::image::RecordedHints;
use crate::input::{Change, ModuleLayout, Recording};

pub fn hints(recording: &Recording) -> RecordedHints {
    let mappings = || {
        recording.side_band.iter().filter_map(|record| match &record.change {
            Change::Map(mapping) => Some((mapping, record.pid)),
            _ => None,
        })
    };
    let kernel =
        mappings().map(|(mapping, _)| mapping).find(|mapping| matches!(mapping.kind, MappingKind::Kernel)).cloned();
    let text_offset = |(path, layout): (&Vec<u8>, &ModuleLayout)| {
        (Arc::from(&path[..]), layout.memory_offset.wrapping_sub(layout.lowest_address))
    };
    RecordedHints {
        kcore_dir: recording.kcore_dir.clone(),
        kallsyms: recording.kallsyms.clone(),
        kernel,
        module_text_offsets: recording.modules.iter().map(text_offset).collect(),
        owners: mappings().map(|(mapping, pid)| (Arc::clone(mapping), pid)).collect(),
        any_architecture: recording.units.is_empty(),
    }
}
