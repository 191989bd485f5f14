//! The packets that pass from decoder to frontend, a line each.

use std::io::{self, Write};

use super::Selection;
use crate::base::Escaped;
use crate::code::Program;
use crate::decode::DecodeInput;
use crate::queue::{Chunk, ChunkSource, Context, Merger, Packet, Range};

/// Writes the packets of the selected units, in the order of the drain.
pub fn write_decoded(
    trace: &DecodeInput,
    drain: &mut Merger<impl ChunkSource>,
    selection: &Selection,
    out: &mut impl Write,
) -> io::Result<()> {
    let DecodeInput { recording, program, .. } = trace;
    // A unit's queue has the unit's number. A thread's queue moves, so only its contexts tell its CPU.
    let is_per_thread = recording.fragments.iter().any(|fragment| fragment.per_thread);
    let mut cpus: Vec<_> = recording.units.iter().map(|unit| (!is_per_thread).then_some(unit.cpu)).collect();
    while let Some(written) = drain.turn(|turn| {
        let chunk = turn.chunk;
        cpus.resize(cpus.len().max(chunk.queue.index() + 1), None);
        turn.try_for_each(|packet| {
            let cpu = &mut cpus[chunk.queue.index()];
            if let Packet::Context(context) = packet {
                *cpu = Some(context.cpu);
            }
            if selection.allows(chunk.trace_id, *cpu) { write_packet(program, chunk, packet, out) } else { Ok(()) }
        })
    }) {
        written?;
    }
    Ok(())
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
        Packet::Path(run) => run.ranges(program).try_for_each(range_line),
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
        Packet::ExceptionReturn => line(format_args!("EXCEPTION_RETURN")),
        Packet::Pause => line(format_args!("PAUSE")),
        Packet::Loss(loss) => line(format_args!("LOSS : {}; at {:#x}", loss.cause, loss.address)),
        Packet::Context(Context { thread, cpu, level }) => {
            let name = program.history.name(&thread);
            line(format_args!("CONTEXT : {name} {}/{}; CPU {}; EL{}", thread.pid.0, thread.tid.0, cpu.0, level as u8))
        }
        Packet::Timestamp(time) => line(format_args!("TIMESTAMP : {time}")),
        Packet::Cycles(cycles) => line(format_args!("CYCLES : {cycles}")),
    }
}
