//! Every instruction of a function, with how often it ran.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::executions::{CountedInstruction, Executions, InstructionCounts, functions_in};
use super::function_name::FunctionName;
use crate::base::BuildId;
use crate::code::{CodeView, InstructionRef};
use crate::image::Symbol;

/// One function's instructions in the order of their addresses, with those that never ran.
pub struct Annotation<'p> {
    pub function: &'p str,
    pub binary: &'p str,
    pub instructions: Vec<CountedInstruction<'p>>,
}

/// Identifies a function, wherever its binary was loaded.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct AnnotatedFunction<'p> {
    binary: &'p str,
    build_id: Option<[u8; 20]>,
    offset: u64,
}

/// A function, and what ran in it by the offset from its start and by its bytes, since patched code has several forms.
struct FunctionRuns<'p> {
    view: &'p CodeView,
    symbol: Symbol<'p>,
    ran: BTreeMap<(u64, &'p [u8]), CountedInstruction<'p>>,
}

impl<'p> Annotation<'p> {
    /// One for each function that has the name or is a clone of it, in the binaries in which anything ran.
    pub fn of(executions: &Executions<'p>, name: &FunctionName) -> Vec<Self> {
        let is_named = |symbol: &Symbol<'_>| name.matches_with_clones(symbol.name);
        let mut functions = BTreeMap::new();
        for part in &executions.0 {
            let Some(symbol) = part.function.filter(is_named) else { continue };
            let runs = FunctionRuns::of(&mut functions, part.view, symbol);
            for &CountedInstruction { site, counts } in &part.instructions {
                let form = (site.address().offset_from(symbol.start), site.bytes());
                runs.ran.entry(form).or_insert(never_ran(site)).counts += counts;
            }
        }
        for view in executions.views() {
            for symbol in functions_in(&view.loaded_image, view.start, view.len.into()).filter(is_named) {
                FunctionRuns::of(&mut functions, view, symbol);
            }
        }
        functions.into_values().map(FunctionRuns::annotation).collect()
    }

    pub fn total(&self) -> InstructionCounts {
        let mut total = InstructionCounts::default();
        self.instructions.iter().for_each(|instruction| total += instruction.counts);
        total
    }
}

fn never_ran(site: InstructionRef<'_>) -> CountedInstruction<'_> {
    CountedInstruction { site, counts: InstructionCounts::default() }
}

impl<'p> FunctionRuns<'p> {
    fn of<'f>(
        all: &'f mut BTreeMap<AnnotatedFunction<'p>, Self>,
        view: &'p CodeView,
        symbol: Symbol<'p>,
    ) -> &'f mut Self {
        let image = &view.loaded_image;
        let build_id = image.image().ok().map(Arc::as_ref).and_then(|file| file.build_id());
        let key = AnnotatedFunction {
            binary: image.name(),
            build_id: build_id.as_ref().map(BuildId::padded).copied(),
            offset: image.dso_offset(symbol.start),
        };
        all.entry(key).or_insert_with(|| Self { view, symbol, ran: BTreeMap::new() })
    }

    /// Fills the gaps between the instructions that ran. Those are kept as they ran, whatever data lies between them.
    fn annotation(mut self) -> Annotation<'p> {
        let Self { view, symbol, .. } = self;
        let len = symbol.end.offset_from(symbol.start);
        let mut instructions = Vec::new();
        let mut offset = 0;
        loop {
            let next = self.ran.pop_first();
            let gap_end = next.as_ref().map_or(len, |&((start, _), _)| start);
            if let Some(start) = view.offset_of(symbol.start.plus(offset)).filter(|_| offset < gap_end) {
                let fits = |site: &InstructionRef<'_>| {
                    site.address().offset_from(symbol.start) + site.bytes().len() as u64 <= gap_end
                };
                instructions.extend(InstructionRef::onwards(view, start).take_while(fits).map(never_ran));
            }
            let Some(((start, bytes), counted)) = next else { break };
            offset = offset.max(start + bytes.len() as u64);
            instructions.push(counted);
        }
        Annotation { function: symbol.name, binary: view.loaded_image.name(), instructions }
    }
}
