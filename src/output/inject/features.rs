//! The feature sections of the output.

use std::collections::BTreeMap;

use super::events::{OutputEvent, OutputEvents};
use super::record::{MISC_KERNEL, MISC_USER, PATH_ROOM, pair, push_record, push_string, push_words};
use crate::base::{BuildId, Mapping, MappingKind};
use crate::input::{Change, PerfData, Recording};
use crate::output::OutBuf;
use crate::perf_data::{Feature, RecordKind};

const BRANCH_STACK: Feature = Feature(15);
/// What describes the machine, the command line, the PMUs and the clock. The other sections
/// describe the trace, the file's own layout, or events by their places.
const STILL_TRUE: [u32; 14] = [3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 14, 16, 23, 29];
const ENTRY_HAS_SIZE: u16 = 1 << 15;

pub type Sections = BTreeMap<Feature, Vec<u8>>;

pub fn of(recording: &Recording, perf: &PerfData, events: &OutputEvents) -> Sections {
    let copied = STILL_TRUE.map(Feature).into_iter().chain(events.keeps_samples().then_some(Feature::TRACING_DATA));
    let mut sections: Sections =
        copied.filter_map(|feature| Some((feature, perf.features.get(feature)?.to_vec()))).collect();
    sections.insert(Feature::BUILD_ID, build_id_list(recording));
    sections.retain(|_, section| !section.is_empty());
    // simpleperf does not count the CPUs, and perf warns without it.
    let cpus = recording.units.iter().map(|unit| unit.cpu.0.saturating_add(1)).max().unwrap_or(1);
    sections.entry(Feature::NR_CPUS).or_insert_with(|| pair(cpus, cpus).to_le_bytes().into());
    sections.insert(Feature::EVENT_DESC, descriptions(&events.list));
    if events.options.sampling.period.is_some() && events.options.sampling.history.is_some() {
        sections.insert(BRANCH_STACK, Vec::new());
    }
    sections
}

/// The mode and the name that a mapping has in the list of build IDs.
fn listed_as(mapping: &Mapping) -> (u16, &[u8]) {
    let path = &*mapping.path;
    match mapping.kind {
        MappingKind::Kernel => (MISC_KERNEL, path.split_inclusive(|&byte| byte == b']').next().unwrap_or(path)),
        MappingKind::Module => (MISC_KERNEL, path),
        _ => (MISC_USER, path),
    }
}

/// A record for each binary, as both a section and a pipe have them.
fn build_id_list(recording: &Recording) -> Vec<u8> {
    let mut binaries = BTreeMap::<_, BuildId>::new();
    for entry in &recording.side_band {
        if let Change::Map(mapping) = &entry.change
            && let Some(id) = mapping.build_id
        {
            binaries.entry(listed_as(mapping)).or_insert(id);
        }
    }
    let (mut list, mut entry) = (OutBuf::default(), OutBuf::default());
    for ((mode, path), id) in binaries {
        let host = -1_i32;
        entry.clear();
        entry.push(host.to_le_bytes());
        entry.push(id.padded());
        entry.push([id.bytes().len() as u8, 0, 0, 0]);
        push_string(&mut entry, path, PATH_ROOM);
        let misc = if id.bytes().len() < id.padded().len() { mode | ENTRY_HAS_SIZE } else { mode };
        push_record(&mut list, RecordKind::BUILD_ID, misc, entry.bytes());
    }
    list.bytes().to_vec()
}

fn descriptions(events: &[OutputEvent]) -> Vec<u8> {
    let (mut section, mut name) = (OutBuf::default(), OutBuf::default());
    push_words(&mut section, [pair(events.len() as u32, events[0].attr.len() as u32)]);
    for event in events {
        name.clear();
        push_string(&mut name, &event.name, PATH_ROOM);
        section.push(&event.attr);
        push_words(&mut section, [pair(event.ids.len() as u32, name.len() as u32)]);
        section.push(name.bytes());
        event.ids.iter().for_each(|&id| push_words(&mut section, [id]));
    }
    section.bytes().to_vec()
}
