//! A sorted table of symbols. Aliases are weighed, and names spelled, only when they are looked up.

use std::cmp::Reverse;
use std::sync::OnceLock;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::base::{Address, SharedBytes, until_nul};
use crate::demangle::Demangling;

/// A symbol at its run-time addresses.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    /// Demangled and escaped.
    pub name: &'a str,
    pub start: Address,
    pub end: Address,
    table: &'a SymbolTable,
    key: u64,
}

impl Symbol<'_> {
    /// Whether its file has the same name at another address too, as static functions of two source files can.
    pub fn has_namesake(&self) -> bool {
        self.table.namesakes.get_or_init(|| self.table.find_namesakes()).contains(&self.key)
    }
}

/// A symbol's name before it is demangled.
pub enum Name {
    /// It ends at the first NUL, if there is one.
    Stored(SharedBytes),
    /// The stub that calls the function with this stored name.
    StubFor(SharedBytes),
    Made(String),
}

impl Name {
    /// The name of the stub at a file offset, which calls `target` if that is known.
    pub fn of_stub(target: Option<SharedBytes>, offset: u64) -> Self {
        target.map_or_else(|| Self::Made(format!("offset_{offset:#x}@plt")), Self::StubFor)
    }
}

/// In rising order of preference among aliases.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Weak,
    Local,
    Global,
}

/// One symbol and the addresses that it covers.
pub struct SymbolEntry {
    pub start: u64,
    pub end: u64,
    pub name: Name,
    pub binding: Binding,
    /// Whether it is declared a function or an object, rather than being a bare label.
    pub is_typed: bool,
}

impl SymbolEntry {
    pub fn function(start: u64, size: u64, name: Name) -> Self {
        Self { start, end: start.saturating_add(size), name, binding: Binding::Global, is_typed: true }
    }
}

/// Where a symbol with no size and no successor is taken to end.
pub fn end_of_next_page(start: u64) -> u64 {
    start.checked_next_multiple_of(4096).map_or(u64::MAX, |page| page.saturating_add(4096))
}

/// Sorts `entries`, and makes each one without a size reach to the next.
pub fn sort_and_size(entries: &mut [SymbolEntry]) {
    entries.sort_by_key(|entry| entry.start);
    let mut next = None;
    for entry in entries.iter_mut().rev() {
        if entry.end == entry.start {
            entry.end = next.unwrap_or_else(|| end_of_next_page(entry.start));
        }
        next = Some(entry.start);
    }
}

/// Of the names for one place, perf shows the one with the least rank.
pub fn alias_rank(entry: &SymbolEntry, name: &str) -> impl Ord + use<> {
    let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
    let is_wrapper = name.starts_with("SyS") || name.starts_with("compat_SyS");
    let standing = (entry.end > entry.start, entry.is_typed, entry.binding);
    (Reverse(standing), underscores, Reverse(name.len()), is_wrapper)
}

/// The symbols that start at one place.
struct Aliases {
    start: u64,
    /// The place of the first in the table's entries.
    first: usize,
    /// The nearest earlier aliases that reach further than these.
    enclosing: Option<usize>,
    furthest_end: u64,
    /// The name and the end of the best of them.
    chosen: OnceLock<(Box<str>, u64)>,
}

/// The symbols of one file, sorted to be found by address.
#[derive(Default)]
pub struct SymbolTable {
    entries: Vec<SymbolEntry>,
    groups: Vec<Aliases>,
    demangling: Demangling,
    /// The starts of the symbols that have a namesake.
    namesakes: OnceLock<FxHashSet<u64>>,
}

/// perf's limit on the name of a stub.
const LONGEST_STUB_NAME: usize = 1023;

impl SymbolTable {
    pub fn new(mut entries: Vec<SymbolEntry>, demangling: Demangling) -> Self {
        entries.sort_by_key(|entry| entry.start);
        let mut groups: Vec<Aliases> = Vec::new();
        let mut first = 0;
        for aliases in entries.chunk_by(|a, b| a.start == b.start) {
            let furthest_end = aliases.iter().map(|entry| entry.end).max().unwrap_or(0);
            let mut enclosing = groups.len().checked_sub(1);
            while let Some(index) = enclosing.filter(|&index| groups[index].furthest_end <= furthest_end) {
                enclosing = groups[index].enclosing;
            }
            groups.push(Aliases { start: aliases[0].start, first, enclosing, furthest_end, chosen: OnceLock::new() });
            first += aliases.len();
        }
        Self { entries, groups, demangling, namesakes: OnceLock::new() }
    }

    fn find_namesakes(&self) -> FxHashSet<u64> {
        let mut first_starts = FxHashMap::with_capacity_and_hasher(self.entries.len(), FxBuildHasher);
        let mut namesakes = FxHashSet::default();
        for entry in &self.entries {
            let name = match &entry.name {
                Name::Stored(bytes) => until_nul(bytes),
                Name::Made(name) => name.as_bytes(),
                Name::StubFor(_) => continue,
            };
            let first = *first_starts.entry(name).or_insert(entry.start);
            if first != entry.start {
                namesakes.extend([first, entry.start]);
            }
        }
        namesakes
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The innermost symbol around `key`, which is at `address` at run time.
    pub fn find(&self, key: u64, address: Address) -> Option<Symbol<'_>> {
        let nearest = self.groups.partition_point(|group| group.start <= key).checked_sub(1);
        let outwards = std::iter::successors(nearest, |&index| self.groups[index].enclosing);
        outwards.map(|index| &self.groups[index]).find_map(|group| {
            let holds = |end| key < end || key == group.start;
            let (name, end) = holds(group.furthest_end).then(|| group.chosen.get_or_init(|| self.choose(group)))?;
            let start = Address(address.0.wrapping_sub(key - group.start));
            let len = end.saturating_sub(group.start);
            holds(*end).then(|| Symbol { name, start, end: start.plus(len), table: self, key: group.start })
        })
    }

    fn choose(&self, group: &Aliases) -> (Box<str>, u64) {
        let aliases = self.entries[group.first..].iter().take_while(|entry| entry.start == group.start);
        let best =
            aliases.map(|entry| (entry, self.spell(&entry.name))).min_by_key(|(entry, name)| alias_rank(entry, name));
        best.map(|(entry, name)| (name.into(), entry.end)).unwrap_or_default()
    }

    fn spell(&self, name: &Name) -> String {
        match name {
            Name::Stored(bytes) => self.demangling.spell(until_nul(bytes)),
            Name::StubFor(bytes) => {
                let mut name = self.demangling.spell(until_nul(bytes)) + "@plt";
                name.truncate(name.floor_char_boundary(LONGEST_STUB_NAME));
                name
            }
            Name::Made(name) => name.clone(),
        }
    }
}
