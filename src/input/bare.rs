//! A recording of nothing but one buffer of trace.

use std::sync::Arc;

use super::{Dump, Fragment, Framing, MemorySpace, Recorder, Recording, Sink, SinkId, TraceUnit, UnitId};
use crate::base::{Address, Cpu, Mapping, MappingKind, Protocol, SharedBytes, TraceId};

impl Recording {
    /// The units are CPUs from 0. Each has one dump, without bytes, that spans all memory.
    pub fn bare(units: &[(Option<TraceId>, Protocol)], framing: Framing, trace: SharedBytes) -> Self {
        let units = (0..).map(Cpu).zip(units).map(|(cpu, &(trace_id, protocol))| TraceUnit {
            cpu,
            protocol,
            trace_id,
            counts_kernel_time: false,
        });
        let units: Vec<_> = units.collect();
        let mapping = Arc::new(Mapping {
            start: Address(0),
            len: u64::MAX,
            file_offset: 0,
            path: b"[memory]"[..].into(),
            build_id: None,
            executable: true,
            kind: MappingKind::Dump(Some(SharedBytes::new([]))),
        });
        let space = MemorySpace::ALL;
        Self {
            recorder: Recorder::Snapshot,
            sinks: vec![Sink { units: (0..units.len() as u32).map(UnitId).collect(), ..Sink::default() }],
            fragments: vec![Fragment::of_buffer(SinkId(0), framing, trace)],
            dumps: units
                .iter()
                .map(|unit| Dump { cpu: unit.cpu, space, mapping: Arc::clone(&mapping), elf: None })
                .collect(),
            units,
            ..Self::default()
        }
    }
}
