//! Encodes feature sections.

use std::collections::BTreeMap;

use super::encode::{PATH_ROOM, pair, push_record, push_string, push_words};
use crate::perf_data::event::PerfEvent;
use crate::perf_data::features::Feature;
use crate::perf_data::record::BuildIdRecord;

/// The feature sections that a [`PerfWriter`] is to write. It adds the descriptions of the events itself.
#[derive(Clone, Debug, Default)]
pub struct NewFeatures(pub(super) BTreeMap<Feature, Vec<u8>>);

impl NewFeatures {
    /// Sets a section from its bytes.
    pub fn set(&mut self, feature: Feature, section: &[u8]) {
        self.0.insert(feature, section.to_vec());
    }

    pub fn set_cpu_counts(&mut self, available: u32, online: u32) {
        self.set(Feature::NR_CPUS, &pair(available, online).to_le_bytes());
    }

    pub fn add_build_id(&mut self, record: &BuildIdRecord<'_>) {
        push_record(self.0.entry(Feature::BUILD_ID).or_default(), record);
    }

    pub fn clear_build_ids(&mut self) {
        self.0.remove(&Feature::BUILD_ID);
    }

    /// Sets a section that holds one string.
    pub fn set_text(&mut self, feature: Feature, text: &[u8]) {
        self.0.insert(feature, counted_string(text));
    }

    pub fn set_command_line(&mut self, arguments: &[Vec<u8>]) {
        let strings = arguments.iter().flat_map(|argument| counted_string(argument));
        self.0.insert(Feature::CMDLINE, (arguments.len() as u32).to_le_bytes().into_iter().chain(strings).collect());
    }

    /// Names the one PMU whose number is not fixed.
    pub fn set_pmu_name(&mut self, pmu_type: u32, name: &[u8]) {
        self.0.insert(Feature::PMU_MAPPINGS, [&pair(1, pmu_type).to_le_bytes(), &counted_string(name)[..]].concat());
    }

    /// Adds the place of an AUXTRACE record to their index, which starts with the number of its entries.
    pub(super) fn add_to_index(&mut self, offset: u64, size: u64) {
        let index = self.0.entry(Feature::AUXTRACE_INDEX).or_insert_with(|| vec![0; 8]);
        push_words(index, [offset, size]);
        let count = (index.len() / 16) as u64;
        index[..8].copy_from_slice(&count.to_le_bytes());
    }

    pub(super) fn describe_events(&mut self, events: &[PerfEvent], attr_size: usize) {
        let mut section = Vec::new();
        push_words(&mut section, [pair(events.len() as u32, attr_size as u32)]);
        for event in events {
            section.extend(event.encode_attr(attr_size));
            section.extend((event.ids.len() as u32).to_le_bytes());
            section.extend(counted_string(event.name.as_deref().unwrap_or_default()));
            section.extend(id_bytes(event));
        }
        self.0.insert(Feature::EVENT_DESC, section);
    }
}

pub(super) fn id_bytes(event: &PerfEvent) -> impl Iterator<Item = u8> {
    event.ids.iter().flat_map(|id| id.to_le_bytes())
}

/// A string after its padded length.
fn counted_string(text: &[u8]) -> Vec<u8> {
    let mut padded = Vec::new();
    push_string(&mut padded, text, PATH_ROOM);
    [&(padded.len() as u32).to_le_bytes(), &padded[..]].concat()
}
