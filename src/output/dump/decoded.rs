//! The packets that pass from decoder to frontend, a line each.

use std::io::{self, Write};

use super::Selection;
use crate::base::{Cpu, Escaped};
use crate::code::Program;
use crate::input::Recording;
use crate::queue::{Chunk, Context, MergeSlice, Packet, Range};

/// Writes the packets of the selected units.
pub struct DecodedListing<'a> {
    program: &'a Program,
    selection: &'a Selection,
    /// The CPU of each queue, once it is known.
    cpus: Vec<Option<Cpu>>,
}

impl<'a> DecodedListing<'a> {
    pub fn new(recording: &Recording, program: &'a Program, selection: &'a Selection) -> Self {
        // A unit's queue has the unit's number. A thread's queue moves, so only its contexts tell its CPU.
        let is_per_thread = recording.fragments.iter().any(|fragment| fragment.per_thread);
        let cpus = recording.units.iter().map(|unit| (!is_per_thread).then_some(unit.cpu)).collect();
        Self { program, selection, cpus }
    }

    pub fn write(&mut self, slice: &mut MergeSlice<'_>, out: &mut impl Write) -> io::Result<()> {
        let chunk = slice.chunk;
        self.cpus.resize(self.cpus.len().max(chunk.queue.index() + 1), None);
        let cpu = &mut self.cpus[chunk.queue.index()];
        for packet in slice {
            if let Packet::Context(context) = packet {
                *cpu = Some(context.cpu);
            }
            if self.selection.allows(chunk.trace_id, *cpu) {
                write_packet(self.program, chunk, packet, out)?;
            }
        }
        Ok(())
    }
}

fn write_packet(program: &Program, chunk: &Chunk, packet: &Packet, out: &mut impl Write) -> io::Result<()> {
    let mut line =
        |text: std::fmt::Arguments| writeln!(out, "Queue:{}; ID:{:x};\t{text}", chunk.queue.0, chunk.trace_id.0);
    let mut range_line = |range: Range| {
        let (first, last, isa) = (range.first().address(), range.last().address(), range.view.table.isa());
        let path = Escaped(&program.history.mapping(range.view.mapping).path);
        let outcome = if range.ends_in_taken_branch() { " taken" } else { "" };
        let (count, kind) = (range.instructions, range.ending().kind);
        line(format_args!("RANGE : {first:#x} to {last:#x}; {count} {isa:?}; ends {kind:?}{outcome}; {path}"))
    };
    match *packet {
        Packet::Path(path) => path.ranges(program).try_for_each(range_line),
        Packet::Partial(part) => range_line(part.range(program)),
        Packet::Exception(exception) => {
            let place = exception.return_address.map(|address| format!("; returns to {address:#x}"));
            line(format_args!(
                "EXCEPTION : {:?} ({:#x}){}",
                exception.class,
                exception.number,
                place.unwrap_or_default()
            ))
        }
        Packet::Arrival(arrival) => line(format_args!("ARRIVAL : at {:#x}; {:?}", arrival.address, arrival.route)),
        Packet::ExceptionReturn => line(format_args!("EXCEPTION_RETURN")),
        Packet::Pause => line(format_args!("PAUSE")),
        Packet::Loss(loss) => line(format_args!("LOSS : {}; at {:#x}", loss.cause, loss.address.unwrap_or_default())),
        Packet::Context(Context { thread, cpu, level }) => {
            let name = program.history.name(&thread);
            line(format_args!("CONTEXT : {name} {}/{}; CPU {}; EL{}", thread.pid.0, thread.tid.0, cpu.0, level as u8))
        }
        Packet::Timestamp(time) => line(format_args!("TIMESTAMP : {time}")),
        Packet::Cycles(cycles) => line(format_args!("CYCLES : {cycles}")),
    }
}
