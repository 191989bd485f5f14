//! Picks from a recording what helps to find its code.

use std::sync::Arc;

use crate::base::{MappingKind, Protocol};
use crate::image::RecordedHints;
use crate::input::{Change, ModuleLayout, Recording, TraceUnit};

pub fn hints(recording: &Recording) -> RecordedHints {
    let mappings = || {
        recording.side_band.iter().filter_map(|record| match &record.change {
            Change::Map(mapping) => Some((mapping, record.pid)),
            _ => None,
        })
    };
    let in_kernel =
        || mappings().map(|(mapping, _)| mapping).filter(|mapping| !matches!(mapping.kind, MappingKind::User));
    let text_offset = |(path, layout): (&Vec<u8>, &ModuleLayout)| {
        (Arc::from(&path[..]), layout.memory_offset.wrapping_sub(layout.lowest_address))
    };
    let anonymous = mappings().filter(|(mapping, _)| mapping.is_process_memory());
    RecordedHints {
        folder: recording.folder.clone(),
        features: recording.perf.as_ref().map(|perf| perf.features.clone()).unwrap_or_default(),
        kcore_dir: recording.kcore_dir.clone(),
        kallsyms: recording.kallsyms.clone(),
        kernel: in_kernel().find(|mapping| matches!(mapping.kind, MappingKind::Kernel)).cloned(),
        modules: in_kernel().filter(|mapping| matches!(mapping.kind, MappingKind::Module)).cloned().collect(),
        may_have_cortex_a53: recording.units.is_empty() || recording.units.iter().any(is_etm_4_0),
        module_text_offsets: recording.modules.iter().map(text_offset).collect(),
        owners: anonymous.map(|(mapping, pid)| (Arc::clone(mapping), pid)).collect(),
        has_text_pokes: !recording.text_pokes.is_empty(),
        is_bare_metal: recording.recorder.is_bare_metal(),
        architecture: recording.architecture(),
        any_architecture: recording.units.is_empty(),
    }
}

/// The trace unit of a Cortex-A53 has this version, as do those of a few other cores of its time.
fn is_etm_4_0(unit: &TraceUnit) -> bool {
    matches!(unit.protocol, Protocol::Etm4(registers) if registers.idr1 >> 4 & 0xff == 0x40)
}
