//! Lists what a recording holds: its records and trace packets, or the queue packets made of them.

mod decoded;
pub mod perf_layout;
mod records;

use std::io::{self, Write};

pub use self::decoded::DecodedListing;
pub use self::records::describe_record;
use crate::base::{Cpu, Escaped, Protocol, TraceId};
use crate::decode::listing::{self, ListingItem, PacketLine};
use crate::input::{Fragment, Framing, Recording, TraceUnit};

/// The trace units to list. An empty list allows all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub trace_ids: Vec<TraceId>,
    pub cpus: Vec<Cpu>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.trace_ids.is_empty() && self.cpus.is_empty()
    }

    pub fn has(&self, unit: &TraceUnit) -> bool {
        self.allows(unit.trace_id.unwrap_or_default(), Some(unit.cpu))
    }

    fn allows(&self, trace_id: TraceId, cpu: Option<Cpu>) -> bool {
        (self.trace_ids.is_empty() || self.trace_ids.contains(&trace_id))
            && (self.cpus.is_empty() || cpu.is_some_and(|cpu| self.cpus.contains(&cpu)))
    }
}

/// Writes the records, then the trace units, then each fragment's packets. A selection leaves out
/// all that is not about its units. Returns how many places of lost trace it wrote of.
pub fn write(recording: &Recording, selection: &Selection, out: &mut impl Write) -> io::Result<u64> {
    if let Some(perf) = recording.perf.as_ref().filter(|_| selection.is_everything()) {
        records::write(perf, out)?;
    }
    for unit in recording.units.iter().filter(|unit| selection.has(unit)) {
        write_unit(unit, out)?;
    }
    (0..recording.fragments.len()).map(|number| write_fragment(recording, number, selection, out)).sum()
}

fn write_fragment(
    recording: &Recording,
    number: usize,
    selection: &Selection,
    out: &mut impl Write,
) -> io::Result<u64> {
    let fragment = &recording.fragments[number];
    // Under a selection, the heading waits for the first packet.
    let (mut heading, mut holes) = (Some(heading(recording, number, fragment)), 0);
    if let Some(heading) = heading.take_if(|_| selection.is_everything()) {
        out.write_all(heading.as_bytes())?;
    }
    let visit = |item: ListingItem| match item {
        ListingItem::Packet(id, entry) => {
            out.write_all(heading.take().unwrap_or_default().as_bytes())?;
            holes += u64::from(entry.is_loss);
            write_packet(entry.offset, id, &entry, out)
        }
        ListingItem::Barrier(offset) if heading.is_none() => {
            holes += 1;
            writeln!(out, "Barrier at {offset}: trace was lost")
        }
        ListingItem::Skipped { id, bytes } if selection.is_everything() => {
            let name = Escaped(source_name(recording, fragment, id).as_bytes());
            writeln!(out, "Skipped {bytes} bytes of trace ID {:#x} ({name})", id.0)
        }
        _ => Ok(()),
    };
    listing::list(recording, fragment, |unit| selection.has(unit), visit)?;
    Ok(holes + if heading.is_none() { u64::from(fragment.gap_before) + u64::from(fragment.gap_after) } else { 0 })
}

fn write_packet(index: u64, id: TraceId, packet: &PacketLine<'_>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "Idx:{index}; ID:{:x};\t{} : {}", id.0, packet.name, packet.description)
}

fn write_unit(unit: &TraceUnit, out: &mut impl Write) -> io::Result<()> {
    write!(out, "Trace unit of CPU {}: ", unit.cpu.0)?;
    if let Some(id) = unit.trace_id {
        write!(out, "trace ID {:#x}, ", id.0)?;
    }
    let (name, registers): (_, &[_]) = match unit.protocol {
        Protocol::Etm3(unit) | Protocol::Ptm(unit) => {
            ("ETM", &[("CR", unit.cr), ("CCER", unit.ccer), ("IDR", unit.idr)])
        }
        Protocol::Etm4(unit) | Protocol::Ete(unit) => (
            "TRC",
            &[
                ("CONFIGR", unit.configr),
                ("IDR0", unit.idr0),
                ("IDR1", unit.idr1),
                ("IDR2", unit.idr2),
                ("IDR8", unit.idr8),
            ],
        ),
        Protocol::IntelPt(unit) => (
            "",
            &[
                ("tsc", unit.has_tsc.into()),
                ("mtc", unit.mtc_period.is_some().into()),
                ("mtc_period", unit.mtc_period.unwrap_or(0).into()),
                ("cyc", unit.has_cyc.into()),
                ("noretcomp", unit.has_uncompressed_returns.into()),
                ("psb_period", unit.psb_period.into()),
            ],
        ),
    };
    write!(out, "{}", unit.protocol.name())?;
    registers.iter().try_for_each(|(register, value)| write!(out, " {name}{register}={value:#x}"))?;
    writeln!(out)
}

fn heading(recording: &Recording, number: usize, fragment: &Fragment) -> String {
    let form = match fragment.framing {
        Framing::Frames => "in frames".to_owned(),
        Framing::Raw(unit) => {
            recording.units.get(unit.0 as usize).map_or_else(String::new, |unit| format!("of CPU {}", unit.cpu.0))
        }
    };
    let before = if fragment.gap_before { ", after lost trace" } else { "" };
    let after = if fragment.gap_after { ", cut short" } else { "" };
    let (len, offset, ring) = (fragment.len(), fragment.offset, fragment.ring.0);
    format!("\nFragment {number}: {len} bytes {form}, at {offset:#x} in buffer {ring}{before}{after}\n")
}

fn source_name<'a>(recording: &'a Recording, fragment: &Fragment, id: TraceId) -> &'a str {
    let mut sources = recording.sinks.get(fragment.sink.0 as usize).into_iter().flat_map(|sink| &sink.other_sources);
    sources.find(|(source, _)| *source == id).map_or("an undeclared source", |(_, name)| name)
}
