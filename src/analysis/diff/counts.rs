//! The differences between two executions in the counts of each function.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use crate::analysis::executions::Executions;

/// What a function's own code did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct FunctionCounts {
    pub instructions: u64,
    /// Those that were taken.
    pub branches: u64,
    /// Those that it made.
    pub calls: u64,
    /// How often it was called or jumped to.
    pub entered: u64,
}

impl AddAssign for FunctionCounts {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.branches += other.branches;
        self.calls += other.calls;
        self.entered += other.entered;
    }
}

/// The counts of one execution, by the names that stay the same from build to build: the function's, then its file's.
/// Code without a symbol has `None`.
pub struct FunctionProfile(BTreeMap<Option<String>, BTreeMap<String, FunctionCounts>>);

impl FunctionProfile {
    pub fn new(executions: &Executions<'_>) -> Self {
        let mut functions = BTreeMap::<_, BTreeMap<_, FunctionCounts>>::new();
        for part in &executions.0 {
            let symbol = part.function.map(|function| function.name);
            let binary = part.view.loaded_image.name().rsplit('/').next().unwrap_or_default();
            let by_binary = functions.entry(symbol.map(|name| stable_name(name).to_owned())).or_default();
            let sum = by_binary.entry(binary.to_owned()).or_default();
            let is_cold_part = symbol.is_some_and(|name| name.contains(".cold"));
            for instruction in &part.instructions {
                let counts = instruction.counts;
                *sum += FunctionCounts {
                    instructions: counts.executed,
                    branches: counts.taken,
                    calls: if instruction.site.is_call() { counts.taken } else { 0 },
                    entered: if is_cold_part { 0 } else { counts.entered },
                };
            }
        }
        Self(functions)
    }
}

/// A symbol without the suffixes that a compiler gives to clones and parts, and without Rust's hash.
fn stable_name(symbol: &str) -> &str {
    const SUFFIXES: [&str; 10] = [
        " [clone .",
        " (.",
        ".cold",
        ".constprop.",
        ".isra.",
        ".part.",
        ".llvm.",
        ".lto_priv.",
        ".__uniq.",
        ".localalias",
    ];
    let end = SUFFIXES.iter().filter_map(|suffix| symbol.find(suffix)).min().unwrap_or(symbol.len());
    let is_hash = |digits: &str| digits.len() == 16 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    match symbol[..end].rsplit_once("::h") {
        Some((path, digits)) if is_hash(digits) => path,
        _ => &symbol[..end],
    }
}

/// The counts of one function, or of everything, in both executions.
#[derive(Clone, Debug, Default)]
pub struct FunctionChange {
    pub function: Option<String>,
    /// The name of the binary's file.
    pub binary: String,
    pub old: FunctionCounts,
    pub new: FunctionCounts,
}

impl FunctionChange {
    /// By how many percent the instructions grew. `None` if there were none before.
    pub fn growth(&self) -> Option<f64> {
        let (old, new) = (self.old.instructions, self.new.instructions);
        (old > 0).then(|| (100 * (i128::from(new) - i128::from(old))) as f64 / old as f64)
    }
}

/// How much the instructions of a function, or of everything, may grow.
#[derive(Clone, Copy)]
pub struct GrowthLimit {
    pub percent: f64,
    /// A function that runs fewer instructions than this may grow by any share.
    pub floor: u64,
}

impl GrowthLimit {
    pub fn is_passed_by_total(self, total: &FunctionChange) -> bool {
        total.growth().map_or(total.new.instructions > 0, |growth| growth > self.percent)
    }

    pub fn is_passed_by(self, function: &FunctionChange) -> bool {
        function.new.instructions >= self.floor && self.is_passed_by_total(function)
    }
}

/// The functions whose counts differ, the largest difference first.
pub struct CountDiff {
    pub total: FunctionChange,
    pub functions: Vec<FunctionChange>,
    /// How many functions have the same counts in both.
    pub unchanged: usize,
}

impl CountDiff {
    pub fn new(old: FunctionProfile, mut new: FunctionProfile) -> Self {
        let mut functions = Vec::new();
        for (function, in_old) in old.0 {
            let in_new = new.0.remove(&function).unwrap_or_default();
            functions.extend(paired(function, in_old, in_new));
        }
        functions.extend(new.0.into_iter().flat_map(|(function, in_new)| paired(function, BTreeMap::new(), in_new)));

        let mut total = FunctionChange::default();
        for function in &functions {
            total.old += function.old;
            total.new += function.new;
        }
        let all = functions.len();
        functions.retain(|function| function.old != function.new);
        functions.sort_by_key(|FunctionChange { old, new, .. }| {
            Reverse((old.instructions.abs_diff(new.instructions), old.branches.abs_diff(new.branches)))
        });
        Self { total, unchanged: all - functions.len(), functions }
    }
}

/// Pairs the functions of one name by their binaries. If one is left on each side, its binary was renamed.
fn paired(
    function: Option<String>,
    mut old: BTreeMap<String, FunctionCounts>,
    new: BTreeMap<String, FunctionCounts>,
) -> Vec<FunctionChange> {
    let change = |binary, old, new| FunctionChange { function: function.clone(), binary, old, new };
    let none = FunctionCounts::default();
    let mut changes: Vec<_> =
        new.into_iter().map(|(binary, new)| change(binary.clone(), old.remove(&binary).unwrap_or(none), new)).collect();
    let mut added: Vec<_> = changes.iter_mut().filter(|change| change.old == none).collect();
    if let [renamed] = &mut added[..]
        && old.len() == 1
        && let Some((_, counts)) = old.pop_first()
    {
        renamed.old = counts;
    }
    changes.extend(old.into_iter().map(|(binary, old)| change(binary, old, none)));
    changes
}
