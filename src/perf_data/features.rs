//! The feature sections: facts about the machine and the recorder, and the names of events.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::event::{PerfEvent, PerfEvents};
use super::field_reader::FieldReader;
use crate::base::SharedBytes;

/// The number of a feature section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feature(pub u32);

impl Feature {
    pub const TRACING_DATA: Self = Self(1);
    pub const BUILD_ID: Self = Self(2);
    pub const HOSTNAME: Self = Self(3);
    pub const OS_RELEASE: Self = Self(4);
    pub const VERSION: Self = Self(5);
    pub const ARCH: Self = Self(6);
    pub const NR_CPUS: Self = Self(7);
    pub const CPU_DESCRIPTION: Self = Self(8);
    pub const CPU_ID: Self = Self(9);
    pub const TOTAL_MEMORY: Self = Self(10);
    pub const CMDLINE: Self = Self(11);
    pub const EVENT_DESC: Self = Self(12);
    pub const CPU_TOPOLOGY: Self = Self(13);
    pub const NUMA_TOPOLOGY: Self = Self(14);
    pub const BRANCH_STACK: Self = Self(15);
    pub const PMU_MAPPINGS: Self = Self(16);
    pub const AUXTRACE_INDEX: Self = Self(18);
    pub const SAMPLE_TIMES: Self = Self(21);
    pub const CLOCK_ID: Self = Self(23);
    pub const BPF_PROG_INFO: Self = Self(25);
    pub const CLOCK_DATA: Self = Self(29);
    pub const SIMPLEPERF_FILES_1: Self = Self(128);
    pub const SIMPLEPERF_META: Self = Self(129);
    pub const SIMPLEPERF_FILES_2: Self = Self(132);
    pub const SIMPLEPERF_BRANCH_LISTS: Self = Self(133);
    pub const SIMPLEPERF_FIRST_MAPS: Self = Self(134);
    /// Our own section, which other readers pass over: the traced machine's vDSO.
    pub const VDSO_IMAGE: Self = Self(200);
}

/// The feature sections of a recording. Text is as recorded: not escaped.
#[derive(Clone, Debug, Default)]
pub struct Features(pub BTreeMap<Feature, SharedBytes>);

impl Features {
    pub fn get(&self, feature: Feature) -> Option<&[u8]> {
        self.0.get(&feature).map(|bytes| &**bytes)
    }

    /// A section that holds one string, such as [`Feature::HOSTNAME`].
    pub fn text(&self, feature: Feature) -> Option<&[u8]> {
        FieldReader(self.get(feature)?).string()
    }

    /// One of the numbers in a section of 64-bit numbers, such as [`Feature::TOTAL_MEMORY`].
    pub fn word(&self, feature: Feature, index: usize) -> Option<u64> {
        FieldReader::at(self.get(feature)?, 8 * index).u64()
    }

    /// The version of perf or simpleperf.
    pub fn recorder_version(&self) -> Option<&[u8]> {
        self.text(Feature::VERSION).or_else(|| self.simpleperf_value("simpleperf_version"))
    }

    /// How many CPUs were available, and how many were online.
    pub fn cpu_counts(&self) -> Option<(u32, u32)> {
        let mut fields = FieldReader(self.get(Feature::NR_CPUS)?);
        Some((fields.u32()?, fields.u32()?))
    }

    /// The recorder's arguments.
    pub fn command_line(&self) -> Vec<&[u8]> {
        let mut fields = FieldReader(self.get(Feature::CMDLINE).unwrap_or_default());
        (0..fields.u32().unwrap_or(0)).map_while(|_| fields.string()).collect()
    }

    /// A value in simpleperf's section of keys and values.
    pub fn simpleperf_value(&self, key: &str) -> Option<&[u8]> {
        let mut strings = self.get(Feature::SIMPLEPERF_META)?.split(|&byte| byte == 0);
        std::iter::from_fn(|| Some((strings.next()?, strings.next()?)))
            .find_map(|(name, value)| (name == key.as_bytes()).then_some(value))
    }

    /// Gives `events` their names, from lines of `name,type,config` if the recorder is simpleperf.
    pub(super) fn name_events(&self, events: &mut PerfEvents) {
        let lines = self.simpleperf_value("event_type_info").unwrap_or_default().split(|&byte| byte == b'\n');
        let names: FxHashMap<(u32, u64), &str> = lines
            .filter_map(|line| {
                let mut parts = str::from_utf8(line).ok()?.rsplitn(3, ',');
                let (config, pmu_type) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
                Some(((pmu_type, config), parts.next()?))
            })
            .collect();
        for index in 0..events.len() {
            let (pmu_type, config) = (events[index].pmu_type, events[index].config);
            // The options of a trace event are in its config, which the line leaves at 0.
            if let Some(name) = names.get(&(pmu_type, config)).or_else(|| names.get(&(pmu_type, 0))) {
                events.set_name(index, name.as_bytes());
            }
        }
    }
}

/// The events in the section that describes them, and then `None` if it is damaged.
pub(super) fn event_descriptions(section: &[u8]) -> impl Iterator<Item = Option<PerfEvent>> {
    let mut fields = FieldReader(section);
    let (count, attr_size) = (fields.u32().unwrap_or(1), fields.u32());
    let mut read = move || {
        let (attr, id_count, name) = (fields.take(attr_size?.into())?, fields.u32()?, fields.string()?);
        Some(PerfEvent { name: Some(name.to_vec()), ..PerfEvent::parse(attr, fields.items(id_count.into(), 8)?) })
    };
    (0..count).scan(true, move |is_sound, _| {
        let event = is_sound.then(&mut read)?;
        *is_sound = event.is_some();
        Some(event)
    })
}

/// Names `events` from the section that describes them. `None` if it is damaged.
pub(super) fn describe_events(section: &[u8], events: &mut PerfEvents) -> Option<()> {
    for (place, described) in event_descriptions(section).enumerate() {
        let PerfEvent { name, ids, .. } = described?;
        let index = ids.iter().find_map(|&id| events.index_of_id(id)).unwrap_or(place);
        events.set_name(index, &name?);
        ids.into_iter().for_each(|id| events.add_id(index, id));
    }
    Some(())
}
