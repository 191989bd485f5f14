//! The pieces of text that the table of fields shares with the fast path.

use super::{Field, Fields};
use crate::base::Cpu;
use crate::code::{Location, Program};
use crate::frontend::{BranchFlags, BranchHistory};
use crate::output::OutBuf;
use crate::process::{History, Thread};
use crate::queue::{Context, Loss};

/// What the name of a thread is padded to.
pub const NAME_WIDTH: usize = 16;

/// The columns `comm`, `pid`, `tid` and `cpu`.
pub fn thread(text: &mut OutBuf, fields: Fields, history: &History, thread: &Thread, cpu: Cpu) {
    if fields.has(Field::Comm) {
        text.push_right(history.name(thread), NAME_WIDTH, b' ');
        text.push(" ");
    }
    ids(text, fields, thread, cpu);
}

/// The columns `pid`, `tid` and `cpu`.
pub fn ids(text: &mut OutBuf, fields: Fields, thread: &Thread, cpu: Cpu) {
    match (fields.has(Field::Pid), fields.has(Field::Tid)) {
        (true, true) => write!(text, "{:7}/{:<7} ", thread.pid.0, thread.tid.0),
        (true, false) => write!(text, "{:7} ", thread.pid.0),
        (false, true) => write!(text, "{:7} ", thread.tid.0),
        (false, false) => {}
    }
    if fields.has(Field::Cpu) {
        write!(text, "[{:03}] ", cpu.0);
    }
}

#[inline]
pub fn time(text: &mut OutBuf, time: u64, nanoseconds: bool) {
    let fraction = time % 1_000_000_000;
    text.push_decimal(time / 1_000_000_000, 5, b' ');
    text.push(".");
    if nanoseconds {
        text.push_decimal(fraction, 9, b'0');
    } else {
        text.push_decimal(fraction / 1000, 6, b'0');
    }
    text.push(": ");
}

/// The columns `period` and `event`.
pub fn period_and_event(text: &mut OutBuf, fields: Fields, period: u64, event: &str, name_width: usize) {
    if fields.has(Field::Period) {
        text.push_decimal(period, 10, b' ');
        text.push(" ");
    }
    if fields.has(Field::Event) {
        text.push_right(event, name_width, b' ');
        text.push(": ");
    }
}

pub fn flags(text: &mut OutBuf, flags: Option<BranchFlags>) {
    let start = text.len();
    text.push("  ");
    if let Some(flags) = flags {
        text.push(flags.edge.prefix());
        text.push(flags.kind.name());
    }
    text.fill(b' ', (start + 24).saturating_sub(text.len()));
}

/// The columns `sym`, `symoff`, `dso` and `dsoff`. They are the same wherever a binary is loaded.
pub fn description(text: &mut OutBuf, fields: Fields, location: Location<'_>) {
    if fields.has(Field::Sym) {
        text.push(" ");
        symbol(text, location, fields.has(Field::Symoff));
    }
    binary(text, fields, location);
}

fn symbol(text: &mut OutBuf, Location { address, loaded_image }: Location<'_>, with_offset: bool) {
    let Some(symbol) = loaded_image.and_then(|loaded_image| loaded_image.symbol(address)) else {
        return text.push("[unknown]");
    };
    text.push(symbol.name);
    if with_offset {
        text.push("+0x");
        text.push_hex(address.offset_from(symbol.start));
    }
}

fn binary(text: &mut OutBuf, fields: Fields, Location { address, loaded_image }: Location<'_>) {
    if !fields.has(Field::Dso) {
        return;
    }
    text.push(" (");
    match loaded_image {
        Some(loaded_image) => {
            if fields.has(Field::Dsoff)
                && let Some(name) = loaded_image.name_before_offset()
            {
                write!(text, "{name}+{:#x}", loaded_image.dso_offset(address));
            } else {
                text.push(loaded_image.name());
            }
        }
        None => text.push("[unknown]"),
    }
    text.push(")");
}

/// The `brstack` column of a sample of trace, which knows none of a branch's flags.
pub fn branch_history(text: &mut OutBuf, fields: Fields, history: &BranchHistory<'_>) {
    for branch in history.newest_first() {
        let [from, to] = [branch.from, branch.to].map(|end| end.map_or(Location::NOWHERE, Location::from));
        stack_entry(text, fields, from, to);
        text.push("/-/-/-/0//- ");
    }
}

/// One entry of `brstack`, `brstacksym` or `brstackoff`, without its flags.
pub fn stack_entry(text: &mut OutBuf, fields: Fields, from: Location<'_>, to: Location<'_>) {
    let as_symbols = !fields.has(Field::Brstack) && fields.has(Field::Brstacksym);
    for (separator, end) in [(if as_symbols { "" } else { " " }, from), ("/", to)] {
        text.push(separator);
        if as_symbols {
            symbol(text, end, true);
        } else {
            let loaded_image = end.loaded_image.filter(|_| !fields.has(Field::Brstack));
            text.push("0x");
            text.push_hex(loaded_image.map_or(end.address.0, |loaded_image| loaded_image.dso_offset(end.address)));
        }
        binary(text, fields, end);
    }
}

/// The columns `insnlen` and `insn`.
pub fn opcode(text: &mut OutBuf, fields: Fields, bytes: &[u8]) {
    if fields.has(Field::Insnlen) {
        text.push(" ilen: ");
        text.push_decimal(bytes.len(), 0, b' ');
    }
    if fields.has(Field::Insn) && !bytes.is_empty() {
        text.push(" insn:");
        for byte in bytes {
            let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
            text.push([b' ', digit(byte >> 4), digit(byte & 15)]);
        }
    }
}

/// The column `disasm`.
pub fn assembly(text: &mut OutBuf, assembly: &str) {
    text.push("\t\t");
    text.push(assembly);
}

/// A whole line, in the layout of perf's own for errors in trace.
pub fn loss(text: &mut OutBuf, program: &Program, context: &Context, time: Option<u64>, loss: &Loss) {
    text.push(" instruction trace error type 1");
    // A queue's time is 0 until its first timestamp.
    if let Some(time) = time.filter(|&time| time > 0) {
        write!(text, " time {}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
    }
    let (Context { thread, cpu, .. }, Loss { address, cause, .. }) = (context, loss);
    write!(text, " cpu {} pid {} tid {}", cpu.0, thread.pid.0, thread.tid.0);
    write!(text, " ip {:#x} code {}: {cause}", address.unwrap_or_default(), cause.name());
    if let Some(mapping) = loss.mapping {
        write!(text, " ({})", program.loaded_image(mapping).name());
    }
    text.push("\n");
}
