//! How much ran in each binary, to explain a profile that is empty or of no use.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::output::list_some;
use crate::output::profile::BinaryId;

/// A binary is hot if it has one in this many of the profiled instructions.
const HOT_ONE_IN: u64 = 20;

/// Where recordings disagree about a binary, the later one in this list holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    NotChosen,
    /// Its code ran, but at no address of an ELF file's code.
    NoAddresses,
    Profiled,
    ProfiledWithoutLines,
}

struct Binary {
    name: String,
    instructions: u64,
    verdict: Verdict,
}

#[derive(Default)]
pub struct BinaryUsage(BTreeMap<BinaryId, Binary>);

impl BinaryUsage {
    pub fn count(&mut self, id: BinaryId, name: String, instructions: u64, verdict: Verdict) {
        let binary = self.0.entry(id).or_insert(Binary { name, instructions: 0, verdict });
        binary.instructions = binary.instructions.saturating_add(instructions);
        binary.verdict = binary.verdict.max(verdict);
    }

    pub fn add(&mut self, other: Self) {
        other.0.into_iter().for_each(|(id, binary)| self.count(id, binary.name, binary.instructions, binary.verdict));
    }

    pub fn instructions(&self, id: &BinaryId) -> u64 {
        self.0.get(id).map_or(0, |binary| binary.instructions)
    }

    fn profiled_instructions(&self) -> u64 {
        let profiled = self.0.values().filter(|binary| binary.verdict >= Verdict::Profiled);
        profiled.map(|binary| binary.instructions).fold(0, u64::saturating_add)
    }

    /// Asks about the hot binaries only.
    pub fn check_line_tables(&mut self, has_line_table: impl Fn(&BinaryId) -> bool) {
        let hot = self.profiled_instructions() / HOT_ONE_IN;
        for (id, binary) in &mut self.0 {
            if binary.verdict == Verdict::Profiled && binary.instructions >= hot && !has_line_table(id) {
                binary.verdict = Verdict::ProfiledWithoutLines;
            }
        }
    }

    /// The hottest first.
    fn with(&self, verdict: Verdict) -> Vec<&Binary> {
        let mut binaries: Vec<_> = self.0.values().filter(|binary| binary.verdict == verdict).collect();
        binaries.sort_by_key(|binary| Reverse(binary.instructions));
        binaries
    }

    fn without_addresses(&self) -> Option<String> {
        let names: Vec<_> = self.with(Verdict::NoAddresses).iter().map(|binary| &*binary.name).collect();
        (!names.is_empty()).then(|| {
            format!(
                "what ran in {} is at no address of an ELF file's code; a profile of the kernel needs its vmlinux (-k), \
                 and one of a module its .ko file (--symdir)",
                list_some(&names)
            )
        })
    }

    pub fn why_empty(&self) -> String {
        let names: Vec<_> = self.with(Verdict::NotChosen).iter().map(|binary| &*binary.name).collect();
        self.without_addresses().unwrap_or_else(|| match names[..] {
            [] => "no code ran in a binary that was found".into(),
            _ => format!("--binary matches none of the binaries that ran, which are {}", list_some(&names)),
        })
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let all = self.profiled_instructions();
        let hot = self
            .with(Verdict::ProfiledWithoutLines)
            .into_iter()
            .filter(move |binary| binary.instructions >= all / HOT_ONE_IN);
        let without_lines = hot.map(move |Binary { name, instructions, .. }| {
            let percent = 100.0 * *instructions as f64 / all.max(1) as f64;
            format!(
                "{name} has {percent:.0}% of the profile but no line table, which the compiler's tools need; \
                 build it with -g, or give them the unstripped file"
            )
        });
        without_lines.chain(self.without_addresses())
    }
}
