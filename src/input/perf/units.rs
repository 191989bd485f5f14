//! Which trace unit each CPU has, which trace ID it uses, and which sink it sends to.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::{Cpu, Etm3Registers, Etm4Registers, Protocol, TraceId};
use crate::input::limits::MAX_CPUS;
use crate::input::{Defect, Framing, InputError, Recording, Sink, SinkId, TraceUnit, UnitId};
use crate::perf_data::{FieldReader, coresight_magic, words};

/// What CoreSight's AUXTRACE_INFO record says: the trace unit of each CPU, and how trace was collected.
#[derive(Debug, Default)]
pub(super) struct CoreSightInfo {
    pub pmu_type: u32,
    pub is_snapshot: bool,
    pub units: Vec<TraceUnit>,
    pub defect: Option<Defect>,
}

impl CoreSightInfo {
    /// Reads what follows the record's kind of trace.
    pub fn parse(settings: &[u8]) -> Self {
        let mut fields = FieldReader(settings);
        let (Some(version), Some(count), Some(pmu_type), Some(snapshot)) =
            (fields.u64(), fields.u32(), fields.u32(), fields.u64())
        else {
            return Self { defect: Some(Defect::Units("is cut short")), ..Self::default() };
        };
        // The count is only checked, so that a wrong one loses nothing.
        let units: Vec<_> = std::iter::from_fn(|| read_unit(&mut fields, version)).collect();
        let defect = if version > 2 {
            Some(Defect::Units("has an unknown version, and was read as version 2"))
        } else {
            (units.len() != count as usize).then_some(Defect::Units("is damaged"))
        };
        Self { pmu_type, is_snapshot: snapshot != 0, units, defect }
    }
}

fn read_unit(fields: &mut FieldReader<'_>, version: u64) -> Option<TraceUnit> {
    let (magic, cpu) = (fields.u64()?, fields.u64()?);
    let registers = match magic {
        coresight_magic::ETM3 => 4,
        coresight_magic::ETM4 => 7,
        coresight_magic::ETE => 8,
        _ => return None,
    };
    let count = if version == 0 { registers } else { fields.u64()? };
    let values = fields.items(count, 8)?;
    let value = |index: u64| words(values).nth(index as usize);
    let register = |index| value(index).map(|word| word as u32);
    let protocol = if magic == coresight_magic::ETM3 {
        let (cr, ccer, idr) = (register(0)?, register(2)?, register(3)?);
        Protocol::from_etm3(Etm3Registers { cr, ccer, idr, ..Etm3Registers::default() })
    } else {
        let [configr, idr0, idr1, idr2, idr8] = [register(0)?, register(2)?, register(3)?, register(4)?, register(5)?];
        let devarch = if magic == coresight_magic::ETE { register(7)? } else { 0 };
        let unit = Etm4Registers { configr, idr0, idr1, idr2, idr8, devarch, ..Etm4Registers::default() };
        Protocol::from_etm4(unit, magic == coresight_magic::ETE)
    };
    Some(TraceUnit {
        cpu: Cpu(u32::try_from(cpu).ok()?),
        protocol,
        trace_id: TraceId::of_source(value(1)?),
        // The source of timestamps follows the registers.
        counts_kernel_time: magic != coresight_magic::ETM3 && value(registers) == Some(1),
    })
}

impl TraceId {
    /// The ID in the low bits of a register, unless it is one that no source may have.
    pub(in crate::input) fn of_source(register: u64) -> Option<Self> {
        Some(Self(register as u8 & 0x7f)).filter(|id| id.can_be_a_source())
    }
}

/// An AUX_OUTPUT_HW_ID record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct HardwareId {
    pub cpu: Option<Cpu>,
    pub value: u64,
}

impl HardwareId {
    /// The trace ID and, from version 0.1 on, the kernel's number for the sink.
    fn parse(self) -> Option<(TraceId, Option<u32>)> {
        let (major, minor) = (self.value >> 60, self.value >> 56 & 0xf);
        let id = TraceId::of_source(self.value).filter(|_| major == 0)?;
        Some((id, (minor > 0).then_some((self.value >> 8) as u32)))
    }
}

/// What tells sinks apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SinkKey {
    Shared(Option<u32>),
    Own(UnitId),
}

/// The units of a recording, and the sinks that they turn out to have.
pub(super) struct Topology {
    units: Vec<TraceUnit>,
    by_cpu: FxHashMap<Cpu, UnitId>,
    /// The kernel's number for each unit's sink.
    sink_numbers: Vec<Option<u32>>,
    /// The number of the first sink that is named, which stands in where a CPU's is unknown.
    usual_sink: Option<u32>,
    sinks: FxHashMap<SinkKey, SinkId>,
    /// The units on whose CPUs trace was collected.
    collectors: FxHashSet<UnitId>,
    bad_ids: u64,
    ids_without_cpu: u64,
}

impl Topology {
    pub fn new(mut units: Vec<TraceUnit>, ids: &[HardwareId]) -> Result<Self, InputError> {
        if units.len() > MAX_CPUS {
            return Err(InputError::TooManyCpus);
        }
        let by_cpu: FxHashMap<_, _> = units.iter().zip(0..).map(|(unit, place)| (unit.cpu, UnitId(place))).collect();
        let mut assigned = vec![None; units.len()];
        let mut bad_ids = 0;
        // perf before 6.4 records no CPU with `--per-thread`. That is harmless while the header's IDs are the true ones.
        let listed: FxHashSet<_> = units.iter().filter_map(|unit| unit.trace_id).collect();
        let is_listed = |record: &HardwareId| record.parse().is_some_and(|(id, _)| listed.contains(&id));
        let ids_without_cpu = ids.iter().filter(|record| record.cpu.is_none() && !is_listed(record)).count() as u64;
        for record in ids.iter().filter(|record| record.cpu.is_some()) {
            let unit = record.cpu.and_then(|cpu| by_cpu.get(&cpu));
            let agrees = unit
                .zip(record.parse())
                .is_some_and(|(unit, said)| *assigned[unit.0 as usize].get_or_insert(said) == said);
            bad_ids += u64::from(!agrees);
        }
        // A kernel that announces IDs allocates them as it goes, so AUXTRACE_INFO only guessed.
        if assigned.iter().any(Option::is_some) {
            units.iter_mut().zip(&assigned).for_each(|(unit, said)| unit.trace_id = said.map(|(id, _)| id));
        }
        let sink_numbers: Vec<_> = assigned.iter().map(|said| said.and_then(|(_, sink)| sink)).collect();
        let usual_sink = sink_numbers.iter().find_map(|&number| number);
        let sinks = FxHashMap::default();
        let collectors = FxHashSet::default();
        Ok(Self { units, by_cpu, sink_numbers, usual_sink, sinks, collectors, bad_ids, ids_without_cpu })
    }

    fn sink(&mut self, key: SinkKey) -> SinkId {
        let next = SinkId(self.sinks.len() as u32);
        *self.sinks.entry(key).or_insert(next)
    }

    fn shared_sink(&self, unit: Option<UnitId>) -> SinkKey {
        SinkKey::Shared(unit.and_then(|unit| self.sink_numbers[unit.0 as usize]).or(self.usual_sink))
    }

    /// Where trace came from that was collected on `cpu`. `None` if no unit can have made it.
    pub fn origin(&mut self, cpu: Option<Cpu>, is_raw: bool) -> Option<(SinkId, Framing)> {
        if self.units.is_empty() {
            return None;
        }
        let unit = cpu.map_or(Some(UnitId(0)), |cpu| self.by_cpu.get(&cpu).copied());
        self.collectors.extend(cpu.and(unit));
        Some(if is_raw {
            (self.sink(SinkKey::Own(unit?)), Framing::Raw(unit?))
        } else {
            (self.sink(self.shared_sink(unit)), Framing::Frames)
        })
    }

    /// Puts the units and sinks into `recording`.
    pub fn finish(mut self, recording: &mut Recording) {
        let mut members = Vec::new();
        for unit in (0..self.units.len() as u32).map(UnitId) {
            let (own, shared) = (self.sinks.get(&SinkKey::Own(unit)).copied(), self.shared_sink(Some(unit)));
            members.extend(own.map(|sink| (sink, unit)));
            if own.is_none() || self.sinks.contains_key(&shared) {
                members.push((self.sink(shared), unit));
            }
        }
        // Of two CPUs with one trace ID, one that collected trace is the likelier to have made it.
        members.sort_by_key(|(_, unit)| !self.collectors.contains(unit));
        recording.sinks = vec![Sink::default(); self.sinks.len()];
        let mut taken = FxHashSet::default();
        for (id, unit) in members {
            let sink = &mut recording.sinks[id.0 as usize];
            if self.units[unit.0 as usize].trace_id.is_none_or(|trace_id| taken.insert((id, trace_id))) {
                sink.units.push(unit);
            } else {
                sink.colliding_units.push(unit);
            }
        }
        recording.sinks.iter_mut().for_each(|sink| sink.units.sort());
        recording.units = self.units;
        recording.defects.extend(Defect::that_happened([
            (self.bad_ids, Defect::TraceIds { count: self.bad_ids }),
            (self.ids_without_cpu, Defect::TraceIdsWithoutCpu { count: self.ids_without_cpu }),
        ]));
    }
}
