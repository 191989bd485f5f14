//! How much ran in each binary, to explain a profile that is empty or of no use.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::BinaryId;

/// A binary is hot if it has one in this many of the profiled instructions.
const HOT_ONE_IN: u64 = 20;

/// What became of a binary. Where recordings disagree about a binary, the later one in this list holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    NotChosen,
    /// Its code ran, but at no address of an ELF file's code.
    NoAddresses,
    Profiled,
    /// It is for an AutoFDO that cannot read its debug information.
    ProfiledWithDwarf5,
    ProfiledWithoutLines,
}

struct UsedBinary {
    name: String,
    instructions: u64,
    verdict: Verdict,
}

/// How much ran in each binary, and what became of it.
#[derive(Default)]
pub struct BinaryUsage(BTreeMap<BinaryId, UsedBinary>);

impl BinaryUsage {
    pub fn count(&mut self, id: BinaryId, name: String, instructions: u64, verdict: Verdict) {
        let binary = self.0.entry(id).or_insert(UsedBinary { name, instructions: 0, verdict });
        binary.instructions = binary.instructions.saturating_add(instructions);
        binary.verdict = binary.verdict.max(verdict);
    }

    pub fn add(&mut self, other: Self) {
        other.0.into_iter().for_each(|(id, binary)| self.count(id, binary.name, binary.instructions, binary.verdict));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn instructions(&self, id: &BinaryId) -> u64 {
        self.0.get(id).map_or(0, |binary| binary.instructions)
    }

    fn profiled_instructions(&self) -> u64 {
        let profiled = self.0.values().filter(|binary| binary.verdict >= Verdict::Profiled);
        profiled.map(|binary| binary.instructions).fold(0, u64::saturating_add)
    }

    /// Asks of each hot binary that is profiled whether it deserves a worse verdict.
    pub fn check_hot(&mut self, obstacle: impl Fn(&BinaryId) -> Option<Verdict>) {
        let hot = self.profiled_instructions() / HOT_ONE_IN;
        for (id, binary) in &mut self.0 {
            if binary.verdict == Verdict::Profiled && binary.instructions >= hot {
                binary.verdict = obstacle(id).unwrap_or(Verdict::Profiled);
            }
        }
    }

    /// The hottest first.
    fn with(&self, verdict: Verdict) -> Vec<(&BinaryId, &UsedBinary)> {
        let mut binaries: Vec<_> = self.0.iter().filter(|(_, binary)| binary.verdict == verdict).collect();
        binaries.sort_by_key(|(_, binary)| Reverse(binary.instructions));
        binaries
    }

    /// The hot binaries with a verdict, each with its share of the profile.
    pub fn hot(&self, verdict: Verdict) -> impl Iterator<Item = (&str, f64)> {
        let all = self.profiled_instructions();
        let hot = self.with(verdict).into_iter().map(|(_, binary)| binary);
        let hot = hot.filter(move |binary| binary.instructions >= all / HOT_ONE_IN);
        hot.map(move |binary| (&*binary.name, binary.instructions as f64 / all.max(1) as f64))
    }

    /// The binaries with a verdict and their names, the hottest first.
    pub fn binaries(&self, verdict: Verdict) -> Vec<(Option<&BinaryId>, &str)> {
        self.with(verdict).into_iter().map(|(id, binary)| (Some(id), &*binary.name)).collect()
    }
}
