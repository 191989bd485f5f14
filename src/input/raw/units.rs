//! Makes a capture's trace units from the registers that were given, the core's name and the trace IDs in the frames.

use std::collections::{BTreeMap, BTreeSet};

use super::CaptureOptions;
use super::registers::{Register, RegisterValues};
use crate::base::{CoreProfile, Cpu, Etm3Registers, Etm4Registers, Protocol, TraceId};
use crate::input::cores::{UnitKind, typical_unit};
use crate::input::framing::SyncCounts;
use crate::input::{InputError, Recording, Sink, TraceUnit, UnitId};

/// The register of options, and then the ID registers in the order of [`UsualUnit`](crate::input::cores::UsualUnit).
pub fn registers_of(kind: UnitKind) -> &'static [Register] {
    if kind.is_like_etm3() {
        &[Register::Etmcr, Register::Etmidr, Register::Etmccer]
    } else {
        &[Register::Trcconfigr, Register::Trcidr0, Register::Trcidr1, Register::Trcidr2, Register::Trcidr8]
    }
}

fn assume(assumptions: &mut Vec<String>, text: String) {
    if !assumptions.contains(&text) {
        assumptions.push(text);
    }
}

impl CaptureOptions {
    fn profile(&self, assumptions: &mut Vec<String>) -> CoreProfile {
        if let Some(core) = self.core {
            return core.profile;
        }
        let (profile, text) = match self.profile_of_code {
            Some(CoreProfile::Microcontroller) => {
                (CoreProfile::Microcontroller, "an M-profile core, which the ELF file is built for")
            }
            _ => (CoreProfile::Application, "an A- or R-profile core; --core names another"),
        };
        assume(assumptions, text.into());
        profile
    }

    /// The protocol of a unit, with the usual value for each register that is not given.
    fn protocol(&self, given: &RegisterValues, assumptions: &mut Vec<String>) -> Protocol {
        let profile = self.profile(assumptions);
        let usual = self.core.and_then(|core| core.unit).unwrap_or_else(|| typical_unit(self.kind, profile));
        let registers = registers_of(self.kind);
        let mut values = given.clone();
        if !given.contains_key(&registers[0]) {
            let name = registers[0].name();
            let options = "no context IDs, timestamps, cycle counts, return stack or data trace";
            assume(assumptions, format!("{name}=0: {options}"));
        }
        let lacking = registers[1..].iter().zip(usual.id_registers).filter(|(name, _)| !given.contains_key(name));
        values.extend(lacking.clone());
        let texts: Vec<_> = lacking.map(|(register, value)| format!("{}={value:#x}", register.name())).collect();
        if !texts.is_empty() {
            assume(assumptions, format!("{}, as for {}", texts.join(","), usual.core));
        }

        let value = |register| values.get(&register).copied().unwrap_or(0);
        if self.kind.is_like_etm3() {
            let [cr, idr, ccer] = [Register::Etmcr, Register::Etmidr, Register::Etmccer].map(value);
            return Protocol::from_etm3(Etm3Registers { cr, ccer, idr, profile });
        }
        let registers = Etm4Registers {
            configr: value(Register::Trcconfigr),
            idr0: value(Register::Trcidr0),
            idr1: value(Register::Trcidr1),
            idr2: value(Register::Trcidr2),
            idr8: value(Register::Trcidr8),
            devarch: value(Register::Trcdevarch),
            profile,
        };
        Protocol::from_etm4(registers, self.kind == UnitKind::Ete)
    }

    /// The IDs whose streams look like instruction trace.
    fn traced_ids(&self, sources: &BTreeMap<TraceId, SyncCounts>, profile: CoreProfile) -> Vec<TraceId> {
        let with = |count: fn(&SyncCounts) -> usize| -> Vec<_> {
            sources.iter().filter(|(_, syncs)| count(syncs) > 0).map(|(&id, _)| id).collect()
        };
        let likely = match (self.kind.is_like_etm3(), profile) {
            (false, _) => with(|syncs| syncs.etm4),
            (true, CoreProfile::Microcontroller) => with(|syncs| syncs.etm3),
            // An I-sync need not follow an A-sync at once, and here no ITM is likely to be taken for an ETM.
            (true, _) => Vec::new(),
        };
        if likely.is_empty() { with(|syncs| syncs.any) } else { likely }
    }

    /// Puts the units and their sink into `recording`. `sources` are those in the frames, if there are frames.
    pub(super) fn add_units(
        &self,
        sources: &BTreeMap<TraceId, SyncCounts>,
        recording: &mut Recording,
    ) -> Result<(), InputError> {
        let assumptions = &mut recording.assumptions;
        let given = self.registers.by_unit();
        let profile = self.profile(assumptions);
        let describe = |(values, number): (&RegisterValues, u32)| TraceUnit {
            cpu: Cpu(values.get(&Register::Cpu).copied().unwrap_or(number)),
            protocol: self.protocol(values, assumptions),
            trace_id: values.get(&Register::TraceId).and_then(|&value| TraceId::of_source(value.into())),
            counts_kernel_time: false,
        };
        let mut units: Vec<_> = given.iter().zip(0..).map(describe).collect();

        // An ID that was typed chooses one source. Those in files need not be all, nor still be right after a reboot.
        let template = units[0];
        let is_chosen = self.registers.typed.contains_key(&Register::TraceId) && template.trace_id.is_some();
        let traced = self.traced_ids(sources, profile);
        let is_new = |id: &TraceId| !is_chosen && units.iter().all(|unit| unit.trace_id != Some(*id));
        let found: Vec<_> = traced.iter().copied().filter(is_new).collect();
        if let (CoreProfile::Microcontroller, [one, other, ..]) = (profile, &found[..])
            && self.kind.is_like_etm3()
            && sources[one].etm3 == 0
        {
            return Err(InputError::Capture(format!(
                "trace IDs {:#x} and {:#x} both have sync packets, and one may be the ITM's; \
                 name the ETM's with --registers ETMTRACEIDR=ID",
                one.0, other.0
            )));
        }
        if !found.is_empty() {
            units.retain(|unit| unit.trace_id.is_some());
            let first_cpu = units.iter().map(|unit| unit.cpu.0.saturating_add(1)).max().unwrap_or(template.cpu.0);
            for (&id, index) in found.iter().zip(0..) {
                let cpu = Cpu(first_cpu.saturating_add(index));
                assumptions.push(format!("trace ID {:#x} is CPU {}", id.0, cpu.0));
                units.push(TraceUnit { cpu, trace_id: Some(id), ..template });
            }
        }

        let mut sink = Sink::default();
        let mut taken = BTreeSet::new();
        for (unit, number) in units.iter().zip(0..) {
            let is_first = unit.trace_id.is_none_or(|id| taken.insert(id));
            if is_first { &mut sink.units } else { &mut sink.colliding_units }.push(UnitId(number));
        }
        // A microcontroller sends its ITM's messages through the same port.
        let could_be_itm = |(id, syncs): &(&TraceId, &SyncCounts)| !taken.contains(id) && syncs.etm3 + syncs.etm4 == 0;
        let others: Vec<_> = sources.iter().filter(could_be_itm).map(|(id, _)| id).collect();
        let has_trace = taken.iter().any(|id| traced.contains(id));
        if let (CoreProfile::Microcontroller, &[&id]) = (profile, &others[..])
            && has_trace
        {
            assumptions
                .push(format!("trace ID {:#x} is the ITM, since it has no sync point of instruction trace", id.0));
            sink.other_sources.push((id, "ITM".into()));
        }
        recording.units = units;
        recording.sinks = vec![sink];
        Ok(())
    }
}
