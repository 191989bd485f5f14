//! Folded stacks, and the flame graph that they make.

use std::io::{self, Write};

use inferno::flamegraph;

use crate::analysis::call_tree::{CallTree, PlaceDetail, Symbolizer, Visit};
use crate::code::Program;

/// Each line repeats its callers, so with no limit the text would grow with the square of the depth.
const DEEPEST_LINE: usize = 1024;
/// A box of less than this share of all instructions would be far narrower than a pixel.
const NARROWEST_BOX: u64 = 10_000;

/// Instructions by the thread's name and the chain of functions.
pub struct Flames<'p> {
    pub tree: CallTree<'p, String>,
}

/// Escapes whatever a reader of folded text or of XML would take for more than a name. Control
/// characters are escaped already.
fn as_frame(name: &str) -> String {
    // A number after a space is read as a count, and `_[k]` at the end as an annotation.
    let count_at = name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.').len();
    let mut frame = String::new();
    for (at, character) in name.char_indices() {
        let (is_first, after) = (at == 0, at + character.len_utf8());
        let is_special = match character {
            ';' | '\u{fffe}' | '\u{ffff}' => true,
            '#' => is_first,
            '_' => matches!(name.as_bytes()[after..], [b'[', _, b']']),
            _ => character.is_whitespace() && (is_first || after == count_at),
        };
        if is_special {
            frame.extend(name[at..after].bytes().map(|byte| format!("\\x{byte:02x}")));
        } else {
            frame.push(character);
        }
    }
    if frame.is_empty() { "[unnamed]".to_owned() } else { frame }
}

impl<'p> Flames<'p> {
    pub fn new(program: &'p Program, shows_inlining: bool) -> Self {
        let symbolizer = Symbolizer::new(program, PlaceDetail::Function).with_inlining(shows_inlining);
        Self { tree: CallTree::new(symbolizer, |context| as_frame(&program.history.name(&context.thread))) }
    }

    pub fn write_folded(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.fold(1, out)
    }

    /// Writes nothing if nothing ran.
    pub fn write_svg(&mut self, out: &mut impl Write) -> io::Result<()> {
        let instructions = self.tree.instructions();
        if instructions == 0 {
            return Ok(());
        }
        let mut folded = Vec::new();
        self.fold(instructions.div_ceil(NARROWEST_BOX), &mut folded)?;
        let mut options = flamegraph::Options::default();
        options.title = "Instructions by call stack".into();
        options.count_name = "instructions".into();
        options.deterministic = true;
        options.text_truncate_direction = flamegraph::TextTruncateDirection::Right;
        // This takes the lines unsorted, last first. Sorted as text, `f.cold` would cut `f` in two.
        options.flame_chart = true;
        flamegraph::from_lines(&mut options, String::from_utf8_lossy(&folded).lines().rev(), out)
    }

    /// Calls that total less than `least` instructions, or lie too deep, count as their caller's own.
    fn fold(&mut self, least: u64, out: &mut impl Write) -> io::Result<()> {
        let names: Vec<String> =
            self.tree.symbolizer.all().iter().map(|place| as_frame(&place.function_name())).collect();
        let mut sorted: Vec<&String> = names.iter().collect();
        sorted.sort_unstable();
        let ranks: Vec<usize> = names.iter().map(|name| sorted.partition_point(|&other| other < name)).collect();
        self.tree.walk(
            |place| ranks[place.index()],
            |thread, visits| {
                let is_shown = |visit: &&Visit| {
                    visit.depth == 0 || visit.depth < DEEPEST_LINE && visit.total.run.instructions >= least
                };
                let shown: Vec<&Visit> = visits.iter().filter(is_shown).collect();
                let (mut line, mut ends) = (thread.clone(), vec![thread.len()]);
                for (visit, weight) in shown.iter().zip(weights(&shown)) {
                    ends.truncate(visit.depth + 1);
                    line.truncate(ends[visit.depth]);
                    line.extend([";", &names[visit.place.index()]]);
                    ends.push(line.len());
                    if weight > 0 {
                        writeln!(out, "{line} {weight}")?;
                    }
                }
                Ok(())
            },
        )
    }
}

/// What is left of each node's total once its children among `shown` have had theirs.
fn weights(shown: &[&Visit]) -> Vec<u64> {
    let mut weights: Vec<u64> = shown.iter().map(|visit| visit.total.run.instructions).collect();
    let mut callers = Vec::new();
    for (index, visit) in shown.iter().enumerate() {
        callers.truncate(visit.depth);
        if let Some(&caller) = callers.last() {
            weights[caller] -= visit.total.run.instructions;
        }
        callers.push(index);
    }
    weights
}

#[cfg(test)]
mod tests {
    use super::as_frame;

    #[test]
    fn only_what_folded_text_would_misread_is_escaped() {
        for (name, frame) in [
            ("operator<<(std::ostream&, char const*)", "operator<<(std::ostream&, char const*)"),
            ("<[u8; 8]>::len", "<[u8\\x3b 8]>::len"),
            ("worker 12", "worker\\x2012"),
            ("# x#", "\\x23 x#"),
            (" a b ", "\\x20a b\\x20"),
            ("f_[k]", "f\\x5f[k]"),
            ("\u{ffff}", "\\xef\\xbf\\xbf"),
            ("", "[unnamed]"),
        ] {
            assert_eq!(as_frame(name), frame);
        }
    }
}
