//! Chooses the quickest writer that has the fields, and has a session feed it.

use std::io::{self, Write};

use super::{Lines, ScriptLayout, TableLines};
use crate::frontend::SampleConsumer;
use crate::output::events::{EventOptions, EventPrinter, WithEvents};
use crate::output::fields::{Field, Needs};
use crate::output::{OutBuf, TextOutput};
use crate::session::{Outcome, SampleRequest, Session};

/// Prints the samples of a session's trace, and its recording's own events between them.
///
/// `selection` has the skip, the count of `--last` and the length of call chains. The layout decides the rest.
pub fn print_samples<'s>(
    session: &'s Session,
    layout: &'s ScriptLayout,
    selection: SampleRequest,
    events: &EventOptions,
    out: &mut TextOutput<impl Write>,
) -> io::Result<Outcome<'s>> {
    let program = session.program();
    let of_times = if layout.style.time_origin.is_some() { Needs::Sequence } else { Needs::FastPath };
    let needs = layout.style.fields.needs().max(of_times);
    let request = SampleRequest {
        sampling: layout.sampling,
        time: layout.time,
        call_chain: selection.call_chain.filter(|_| layout.style.has_call_chain),
        needs_depth: needs >= Needs::Stacks,
        needs_ipc: layout.style.fields.has(Field::Ipc),
        needs_sequence: needs >= Needs::Sequence,
        ..selection
    };
    if Lines::can_write(layout) {
        print_with(session, request, || Lines::new(program, layout.clone()), events, out)
    } else {
        print_with(session, request, || TableLines::new(program, layout), events, out)
    }
}

fn print_with<'s, C: SampleConsumer<'s> + AsMut<OutBuf> + Send + 's>(
    session: &'s Session,
    request: SampleRequest,
    new_lines: impl Fn() -> C,
    events: &EventOptions,
    out: &mut TextOutput<impl Write>,
) -> io::Result<Outcome<'s>> {
    let recording = session.recording();
    let write = |text: &mut OutBuf| out.write(text);
    let Some(perf) = recording.perf.as_ref().filter(|_| events.shows_anything_of(recording)) else {
        return session.sample(request, new_lines, write);
    };
    let printer = EventPrinter::new(perf, session.filter(), events);
    session.sample_serially(request, WithEvents::new(new_lines(), printer, session.program()), write)
}
