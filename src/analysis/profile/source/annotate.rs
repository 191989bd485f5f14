//! Lays a binary's counts over its DWARF.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::compiler::{Compiler, Discriminators, Producer};
use super::coverage::ByteCounts;
use super::tree::{BodyProfile, LineKey, add_count};
use crate::analysis::profile::CountedBinary;
use crate::image::{FunctionBody, InstructionReader, LinePosition, SourceFunction};
use crate::isa::Kind;

/// The profile of one binary by source line, and what is known of how well it will serve.
#[derive(Debug, Default)]
pub struct SourceProfile {
    /// By the name that the compiler looks up.
    pub functions: BTreeMap<Rc<str>, BodyProfile>,
    /// How many bytes of instructions ran in the binary.
    pub bytes_run: u64,
    /// How many of them are in the profile, by the compiler that built them.
    pub bytes_by_producer: BTreeMap<Producer, u64>,
    /// How many are left out because DWARF does not say on which line their function starts.
    pub bytes_without_declaration: u64,
    /// The `.dwo` files that were not found.
    pub missing_objects: Vec<String>,
}

/// A taken branch to the start of a function.
struct CountedCall {
    from: u64,
    callee: Rc<str>,
    count: u64,
}

/// Makes the profile that `compiler` reads.
pub fn source_profile(binary: &CountedBinary, compiler: Compiler) -> SourceProfile {
    let code = InstructionReader::new(&binary.code);
    let ranges = binary.ranges.sums();
    let counts =
        ByteCounts::new(ranges.iter().map(|&((first, last), count)| (first..code.end_of_instruction(last), count)));
    let compiled = binary.described_by.compiled_functions(|addresses| counts.any_ran(addresses));
    let (entries, calls) = entries_and_calls(binary, &compiled.functions, &code, compiler);
    let of_llvm = Discriminators::of_llvm(&binary.described_by);

    let mut profile = SourceProfile {
        bytes_run: counts.heat(&(0..u64::MAX)).bytes_run,
        missing_objects: compiled.missing_objects,
        ..SourceProfile::default()
    };
    for function in &compiled.functions {
        let producer = Producer::named(&function.producer);
        let discriminators = Discriminators::between(producer, compiler, of_llvm);
        let annotator = Annotator { counts: &counts, calls: &calls, compiler, discriminators };
        let body = annotator.annotate(function);
        let Some(name) = annotator.usable_name(&function.bodies[0]) else {
            // An assembler's functions have no declarations, and need no profile.
            if producer != Producer::Other {
                add_count(&mut profile.bytes_without_declaration, body.bytes_run);
            }
            continue;
        };
        add_count(profile.bytes_by_producer.entry(producer).or_default(), body.bytes_run);
        let body = BodyProfile { entries: entries.get(&function.entry).copied().unwrap_or(0), ..body };
        // The clones of a function, and static functions of one name, share a profile.
        profile.functions.entry(name).or_default().add(body, discriminators.mask());
    }
    profile
}

/// How often each function was entered, by its address; and the calls that the compiler wants, in order of address.
fn entries_and_calls(
    binary: &CountedBinary,
    functions: &[SourceFunction],
    code: &InstructionReader<'_>,
    compiler: Compiler,
) -> (FxHashMap<u64, u64>, Vec<CountedCall>) {
    let by_entry: FxHashMap<_, _> = functions.iter().map(|function| (function.entry, function)).collect();
    let (mut entries, mut calls) = (FxHashMap::default(), Vec::new());
    for &((from, to), count) in binary.branches.sums().iter() {
        let Some(callee) = to.and_then(|to| by_entry.get(&to)) else { continue };
        let kind = from.and_then(|from| code.instruction_at(from)).map(|instruction| instruction.kind);
        // A loop may start at the function's first instruction.
        if kind == Some(Kind::Jump) && from.is_some_and(|from| holds(callee, from)) {
            continue;
        }
        add_count(entries.entry(callee.entry).or_default(), count);
        // GCC takes every target on a line for one of the line's indirect call.
        let is_wanted = compiler == Compiler::Clang || kind.is_none_or(Kind::is_indirect);
        if let (Some(from), Some(name), true) = (from, &callee.bodies[0].declaration.name, is_wanted) {
            calls.push(CountedCall { from, callee: compiler.plain_name(name).into(), count });
        }
    }
    (entries, calls)
}

fn holds(function: &SourceFunction, address: u64) -> bool {
    let first = function.spans.partition_point(|span| span.addresses.end <= address);
    function.spans.get(first).is_some_and(|span| span.addresses.contains(&address))
}

/// Makes the profile of one function.
struct Annotator<'a> {
    counts: &'a ByteCounts,
    calls: &'a [CountedCall],
    compiler: Compiler,
    discriminators: Discriminators,
}

impl Annotator<'_> {
    /// `None` for a function without a name or a first line, whose counts the compiler could not place.
    fn usable_name(&self, body: &FunctionBody) -> Option<Rc<str>> {
        let name = body.declaration.name.as_ref().filter(|_| body.declaration.line.is_some())?;
        Some(self.compiler.plain_name(name).into())
    }

    fn key(&self, body: &FunctionBody, position: LinePosition) -> LineKey {
        let offset = position.line.wrapping_sub(body.declaration.line.unwrap_or(0)) as u16;
        LineKey { offset, discriminator: self.discriminators.block(position.discriminator) }
    }

    /// Lines that never ran are given the count 0, which tells the compiler that they are cold.
    fn annotate(&self, function: &SourceFunction) -> BodyProfile {
        // Unrolling leaves several copies of one inlined call. They share a profile, as the copies of a line do.
        let mut profiles = vec![BodyProfile::default()];
        let mut call_sites = FxHashMap::default();
        let mut callers = vec![None];
        let mut profile_of_body = vec![0];
        for body in &function.bodies[1..] {
            let (caller, position) = body.call.unwrap_or_default();
            let site = (profile_of_body[caller], self.key(&function.bodies[caller], position), self.usable_name(body));
            profile_of_body.push(*call_sites.entry(site.clone()).or_insert_with(|| {
                profiles.push(BodyProfile::default());
                callers.push(Some(site));
                profiles.len() - 1
            }));
        }

        for span in &function.spans {
            let (profile, heat) = (&mut profiles[profile_of_body[span.body]], self.counts.heat(&span.addresses));
            add_count(&mut profile.bytes_run, heat.bytes_run);
            let line = profile.lines.entry(self.key(&function.bodies[span.body], span.position)).or_default();
            let duplication = self.discriminators.duplication(span.position.discriminator);
            line.count = line.count.max(heat.greatest.saturating_mul(duplication));
            let first = self.calls.partition_point(|call| call.from < span.addresses.start);
            for call in self.calls[first..].iter().take_while(|call| call.from < span.addresses.end) {
                add_count(line.calls.entry(Rc::clone(&call.callee)).or_default(), call.count);
            }
            // Where the compiler copied a call, the line ran at least as often as all copies together.
            line.count = line.count.max(line.calls.values().copied().fold(0, u64::saturating_add));
        }

        while let Some(Some((caller, key, name))) = callers.pop() {
            let callee = profiles.pop().unwrap_or_default();
            add_count(&mut profiles[caller].bytes_run, callee.bytes_run);
            if let Some(name) = name.filter(|_| !callee.lines.is_empty() || !callee.inlined.is_empty()) {
                profiles[caller].inlined.insert((key, name), callee);
            }
        }
        profiles.pop().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::{Declaration, LineSpan};

    /// `f` starts on line 10, and has `g`, which starts on line 20, inlined on line 11. Each span is an instruction
    /// that ran five times, given by its body, its line and its discriminator.
    fn annotated(spans: &[(usize, u32, u32)], calls: &[CountedCall]) -> BodyProfile {
        let body = |name: &str, line, call| FunctionBody {
            declaration: Declaration { name: Some(name.into()), line: Some(line) },
            call,
        };
        let bodies = vec![body("f", 10, None), body("g", 20, Some((0, LinePosition { line: 11, discriminator: 0 })))];
        let span = |(start, &(body, line, discriminator)): (u64, &(usize, u32, u32))| LineSpan {
            addresses: start..start + 4,
            body,
            position: LinePosition { line, discriminator },
        };
        let spans = (0..).step_by(4).zip(spans).map(span).collect();
        let counts = &ByteCounts::new([(0..100, 5)].into_iter());
        let annotator = Annotator { counts, calls, compiler: Compiler::Clang, discriminators: Discriminators::Packed };
        annotator.annotate(&SourceFunction { entry: 0, producer: "clang".into(), bodies, spans })
    }

    fn counts(body: &BodyProfile) -> Vec<u64> {
        body.lines.values().map(|line| line.count).collect()
    }

    #[test]
    fn an_unrolled_instruction_counts_for_each_round_that_it_stands_for() {
        const FOUR_ROUNDS: u32 = 0x11;
        assert_eq!(counts(&annotated(&[(0, 12, 0), (0, 13, FOUR_ROUNDS)], &[])), [5, 20]);
    }

    #[test]
    fn a_line_ran_as_often_as_all_copies_of_its_call_together() {
        let calls = [0, 4].map(|from| CountedCall { from, callee: "h".into(), count: 5 });
        assert_eq!(counts(&annotated(&[(0, 12, 0), (0, 12, 0)], &calls)), [10]);
    }

    #[test]
    fn a_function_is_as_hot_as_its_own_and_its_inlined_code() {
        let profile = annotated(&[(0, 12, 0), (1, 21, 0), (1, 22, 0)], &[]);
        assert_eq!((profile.bytes_run, profile.inlined.values().next().unwrap().bytes_run), (60, 40));
    }
}
