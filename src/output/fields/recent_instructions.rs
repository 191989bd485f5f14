//! `brstackinsn`: the instructions that ran from a sample's oldest branch up to the sample.

use super::view::{ColumnState, SampleView, Subject};
use crate::code::InstructionRef;
use crate::frontend::InstructionSample;
use crate::output::{OutBuf, json};

/// Visits them oldest first, and says of each whether it is a taken branch of the history.
fn for_each<'p>(sample: &InstructionSample<'_, 'p>, mut visit: impl FnMut(InstructionRef<'p>, bool)) {
    let mut branches: Vec<_> = sample.history.newest_first().map(|branch| (branch.from, branch.to)).collect();
    let mut start = None;
    while let Some((from, to)) = branches.pop() {
        // The start of trace has no source, and its end no target.
        if let Some(from) = from {
            start.into_iter().flat_map(|start| straight_line(start, from)).for_each(|site| visit(site, false));
            visit(from, true);
        }
        start = to;
    }
    start.into_iter().flat_map(|start| straight_line(start, sample.site)).for_each(|site| visit(site, false));
    visit(sample.site, false);
}

/// The instructions from `start` up to `end`, or none if the one cannot lead to the other without a branch.
fn straight_line<'p>(start: InstructionRef<'p>, end: InstructionRef<'p>) -> Vec<InstructionRef<'p>> {
    let mut sites = Vec::new();
    for site in InstructionRef::onwards(start.view, start.offset) {
        if site.address() == end.address() {
            return sites;
        }
        if site.address() > end.address() || site.branch().is_some_and(|branch| !branch.is_conditional) {
            break;
        }
        sites.push(site);
    }
    Vec::new()
}

/// A line for each instruction, under a label for each function.
pub fn text(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    const OPCODE_WIDTH: usize = 30;
    let Subject::Instruction(sample) = view.subject else { return };
    let mut function = None;
    out.push("\n");
    for_each(sample, |site, is_taken| {
        let address = site.address();
        if let Some(symbol) = site.view.loaded_image.symbol(address).filter(|symbol| function != Some(symbol.start)) {
            function = Some(symbol.start);
            match address.offset_from(symbol.start) {
                0 => writeln!(out, "\t{}:", symbol.name),
                offset => writeln!(out, "\t{}+{offset}:", symbol.name),
            }
        }
        let opcode: String = site.bytes().iter().map(|byte| format!("{byte:02x} ")).collect();
        write!(out, "\t{:016x}\t", address.0);
        out.push_left(format!("insn: {opcode}"), if is_taken { OPCODE_WIDTH } else { 0 });
        out.push(if is_taken { "\t#\n" } else { "\n" });
    });
}

pub fn members(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let Subject::Instruction(sample) = view.subject else { return };
    json::array(out, "brstackinsn", |out| {
        for_each(sample, |site, is_taken| {
            json::element(out);
            json::object(out, |out| {
                json::hex(out, "ip", site.address().0);
                json::value(out, "insn", site.bytes().iter().map(|byte| format!("{byte:02x}")).collect::<String>());
                json::optional(out, "taken", is_taken.then_some(true));
            });
        });
    });
}
