//! `csdecode dump`, and `csdecode script -D`.

use std::ops::RangeInclusive;

use anyhow::{Result, bail};

use super::input::InputArgs;
use super::outcome::{announce, conclude, require_trace};
use super::search::SearchArgs;
use super::values::cpu_range;
use crate::base::{TraceId, text_file};
use crate::diagnostics::Conclusion;
use crate::input::Recording;
use crate::output::Destination;
use crate::output::dump::{self, DecodedListing, Selection};

/// List the records and the trace packets; needs no binaries
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode dump -i perf.data --cpu 2 | grep CID=")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Only the packets of these trace IDs, such as 0x10,0x12 or 16,18
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = trace_id)]
    trace_id: Vec<TraceId>,

    /// Only the packets of these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "LIST", value_delimiter = ',', value_parser = cpu_range)]
    cpu: Vec<RangeInclusive<u32>>,

    /// List what the packets decode to: ranges, exceptions, contexts and losses; needs the binaries
    #[arg(long)]
    decoded: bool,
}

fn trace_id(text: &str) -> Result<TraceId, &'static str> {
    let id = text_file::number(text).filter(|&id| id < 0x80);
    id.map(|id| TraceId(id as u8)).ok_or("a trace ID is a number from 0 to 127, or from 0x0 to 0x7f")
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    let recording = args.input.open()?;
    let selection = select(&recording, &args.trace_id, &args.cpu)?;
    if !args.decoded {
        return list(&recording, &selection, args.input.run.strict);
    }
    require_trace(&recording)?;
    let session = args.input.run.session(recording, search);
    let mut listing = DecodedListing::new(session.recording(), session.program(), &selection);
    let mut out = Destination::stdout()?;
    let outcome = session.for_each_slice(|slice| listing.write(slice, &mut out))?;
    out.finish()?;
    conclude(&outcome, args.input.run.strict)
}

/// Fails if the lists leave no trace unit.
pub fn select(recording: &Recording, trace_ids: &[TraceId], cpus: &[RangeInclusive<u32>]) -> Result<Selection> {
    let traced = recording.units.iter().map(|unit| unit.cpu);
    let chosen = traced.filter(|cpu| cpus.iter().any(|range| range.contains(&cpu.0))).collect();
    let selection = Selection { trace_ids: trace_ids.to_vec(), cpus: chosen };
    let is_empty = !selection.is_everything() && !recording.units.iter().any(|unit| selection.has(unit));
    if is_empty || selection.cpus.is_empty() && !cpus.is_empty() {
        require_trace(recording)?;
        bail!("no trace unit is selected: {}", units(recording));
    }
    Ok(selection)
}

/// Lists the records and packets, and reports what is wrong with the file.
pub fn list(recording: &Recording, selection: &Selection, strict: bool) -> Result<()> {
    let mut out = Destination::stdout()?;
    let holes = dump::write(recording, selection, &mut out)?;
    out.finish()?;
    announce(Conclusion::of_listing(recording, holes), strict)
}

fn units(recording: &Recording) -> String {
    const MOST_NAMED: usize = 8;
    let named = recording.units.iter().take(MOST_NAMED).map(|unit| match unit.trace_id {
        Some(id) => format!("CPU {} (trace ID {:#x})", unit.cpu.0, id.0),
        None => format!("CPU {}", unit.cpu.0),
    });
    let more = if recording.units.len() > MOST_NAMED { " and more" } else { "" };
    format!("the recording has {}{more}", named.collect::<Vec<_>>().join(", "))
}
