//! A function's source and disassembly with their counts, as a listing and as JSON.

use super::fields::disasm;
use super::{OutBuf, json};
use crate::analysis::annotation::Annotation;
use crate::analysis::executions::{CountedInstruction, InstructionCounts};
use crate::analysis::source::Sources;
use crate::code::{InstructionRef, Location};

/// The address that `objdump` shows, where there is a file.
fn shown_address(site: &InstructionRef<'_>) -> u64 {
    site.view.loaded_image.elf_address(site.address()).unwrap_or(site.address().0)
}

impl Annotation<'_> {
    /// Only the lines of instructions start with a number.
    pub fn write_listing(&self, out: &mut OutBuf, sources: &Sources) {
        let InstructionCounts { executed, entered, .. } = self.total();
        writeln!(out, "# {} in {}: {executed} instructions, entered {entered} times", self.function, self.binary);
        let most = self.instructions.iter().map(|instruction| instruction.counts.executed).max().unwrap_or(0);
        let width = most.to_string().len().max("# count".len());
        let digits = self.instructions.last().map_or(0, |last| format!("{:x}", shown_address(&last.site)).len());
        let digits = digits.max("address".len());
        writeln!(out, "#{:>1$}  {2:>width$}  {3:>digits$}  instruction", "count", width - 1, "taken", "address");
        let mut last_line = None;
        for CountedInstruction { site, counts } in &self.instructions {
            let line = Location::from(*site).source_line().filter(|line| line.line > 0);
            if let Some(new) = line.as_ref().filter(|_| line != last_line) {
                let text = sources.text(new).map(|text| format!("  {}", text.trim())).unwrap_or_default();
                writeln!(out, "{:1$}{2}{text}", "", 2 * width + 4, sources.name(new));
                last_line = line;
            }
            let taken = if site.is_conditional_branch() { counts.taken.to_string() } else { String::new() };
            let (address, assembly) = (shown_address(site), disasm::with_named_target(site));
            writeln!(out, "{:width$}  {taken:>width$}  {address:digits$x}    {assembly}", counts.executed);
        }
    }

    /// An object for each instruction, one a line.
    pub fn write_json(&self, out: &mut OutBuf, sources: &Sources) {
        for CountedInstruction { site, counts } in &self.instructions {
            json::start_line(out, "instruction");
            json::value(out, "sym", self.function);
            json::value(out, "dso", self.binary);
            json::hex(out, "address", shown_address(site));
            json::number(out, "count", counts.executed);
            json::optional(out, "taken", site.branch().map(|_| counts.taken));
            json::value(out, "disasm", disasm::with_named_target(site));
            json::optional(out, "srcline", Location::from(*site).source_line().map(|line| sources.name(&line)));
            json::end_line(out);
        }
    }
}
