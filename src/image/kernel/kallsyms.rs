//! The kernel's own list of its symbols and its modules' symbols, less the lines that do not hold for the traced boot.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;

use super::Anchor;
use crate::base::{Address, BuildId, Mapping, MappingKind, SharedBytes};
use crate::image::RecordedHints;
use crate::image::module::module_name;
use crate::image::search::{Search, open, read_text};
use crate::image::symbols::{self, KallsymsLine, Symbol, SymbolTable, end_of_next_page};

const PAGE_SIZE: u64 = 4096;

/// Refuses a kallsyms file that would name nothing. A pipe passes, since it can be read only once.
pub fn check_kallsyms(path: &Path) -> io::Result<()> {
    let metadata = path.metadata()?;
    if (metadata.is_file() || metadata.is_dir()) && symbols::kallsyms_lines(&read_text(path)?).next().is_none() {
        return Err(io::Error::other(
            "it has no line `ADDRESS TYPE NAME` with an address other than 0; copy /proc/kallsyms as root",
        ));
    }
    Ok(())
}

/// Finds kallsyms and reads it when it is first needed, since it is large.
pub struct Kallsyms {
    search: Arc<Search>,
    kcore_dir: Option<PathBuf>,
    recorded: Option<SharedBytes>,
    build_id: Option<BuildId>,
    anchor: Option<Anchor>,
    /// The mappings of modules that the recording has.
    modules: Vec<Arc<Mapping>>,
    list: OnceLock<Option<SymbolList>>,
    table: OnceLock<SymbolTable>,
}

/// A kallsyms file, which may come from another boot of the same kernel.
struct SymbolList {
    text: SharedBytes,
    /// What to add to its addresses.
    shift: u64,
    /// The modules whose lines hold for the traced boot.
    modules_in_place: FxHashSet<Vec<u8>>,
    /// Those of them that no record maps.
    late_modules: Vec<Mapping>,
}

/// The addresses of a module's first and last functions.
#[derive(Clone, Copy)]
struct FunctionSpan {
    first: u64,
    last: u64,
}

/// Whether kallsyms files generated code under this name, as if it were a module's.
fn is_pseudo_module(name: &[u8]) -> bool {
    name == b"[bpf]" || name.starts_with(b"[__builtin__")
}

/// Only the lines of modules have a bracket, and they come last.
fn module_lines(text: &[u8]) -> impl Iterator<Item = KallsymsLine<'_>> {
    let first = memchr::memchr(b'[', text).unwrap_or(text.len());
    let line_start = memchr::memrchr2(b'\n', b'\r', &text[..first]).unwrap_or(0);
    symbols::kallsyms_lines(&text[line_start..])
}

fn function_spans(text: &[u8]) -> BTreeMap<&[u8], FunctionSpan> {
    let mut spans = BTreeMap::new();
    for line in module_lines(text).filter(|line| b"TtWw".contains(&line.letter)) {
        let Some(module) = line.module else { continue };
        let span = spans.entry(module).or_insert(FunctionSpan { first: line.address, last: line.address });
        span.first = span.first.min(line.address);
        span.last = span.last.max(line.address);
    }
    spans
}

impl SymbolList {
    /// Modules move with the order in which they are loaded, even without KASLR. So a module's lines hold only if they
    /// lie in its mapping, and those of a module without a mapping only if nothing speaks of another boot.
    fn judge_modules(&mut self, recorded: &[Arc<Mapping>], is_from_cache: bool) {
        let text = self.text.clone();
        let mut unrecorded = function_spans(&text);
        let mut is_this_boot = !is_from_cache;
        // What each recorded module is known to cover. A mapping's size includes data that lies elsewhere.
        let mut taken: Vec<Range<u64>> = Vec::new();
        for mapping in recorded {
            let name = [b"[", &module_name(mapping)[..], b"]"].concat();
            match unrecorded.remove(&name[..]) {
                Some(span) if mapping.contains(Address(span.first)) && mapping.contains(Address(span.last)) => {
                    taken.push(mapping.start.0..span.last.saturating_add(1));
                    self.modules_in_place.insert(name);
                }
                Some(_) => is_this_boot = false,
                None => taken.push(mapping.start.0..mapping.addresses().end.0),
            }
        }
        if !is_this_boot {
            return;
        }
        taken.sort_by_key(|range| range.start);
        for (name, span) in unrecorded {
            let below = taken[..taken.partition_point(|range| range.start <= span.last)].last();
            if is_pseudo_module(name) {
                self.modules_in_place.insert(name.to_vec());
            } else if below.is_none_or(|range| range.end <= span.first) {
                self.modules_in_place.insert(name.to_vec());
                let start = span.first / PAGE_SIZE * PAGE_SIZE;
                self.late_modules.push(Mapping {
                    start: Address(start),
                    len: end_of_next_page(span.last) - start,
                    file_offset: 0,
                    path: name.into(),
                    build_id: None,
                    executable: true,
                    kind: MappingKind::Module,
                });
            }
        }
    }

    fn holds(&self, line: &KallsymsLine<'_>) -> bool {
        line.module.is_none_or(|module| self.modules_in_place.contains(module))
    }
}

impl Kallsyms {
    pub fn new(mapping: Option<&Mapping>, search: &Arc<Search>, hints: &RecordedHints) -> Self {
        Self {
            search: Arc::clone(search),
            kcore_dir: hints.kcore_dir.clone(),
            recorded: hints.kallsyms.clone(),
            build_id: mapping.and_then(|mapping| mapping.build_id),
            anchor: mapping.and_then(Anchor::of),
            modules: hints.modules.clone(),
            list: OnceLock::new(),
            table: OnceLock::new(),
        }
    }

    /// Whether the user named the file, which then comes before vmlinux.
    pub fn is_named(&self) -> bool {
        self.search.options.kallsyms.is_some()
    }

    fn read(&self) -> Option<SymbolList> {
        let regular = |path: PathBuf| Some(open(&path).ok()?.bytes);
        let given = (self.search.options.kallsyms.as_ref().and_then(|path| read_text(path).ok()))
            .or_else(|| regular(self.kcore_dir.as_ref()?.join("kallsyms")))
            .or_else(|| self.recorded.clone());
        let is_from_cache = given.is_none();
        let text = given.or_else(|| self.search.cached(self.build_id, &["kallsyms"]).into_iter().find_map(regular))?;
        let shift = self.anchor.as_ref().and_then(|anchor| {
            let line = symbols::kallsyms_lines(&text).find(|line| line.name == anchor.name)?;
            Some(anchor.address.wrapping_sub(line.address))
        });
        let mut list = SymbolList {
            text,
            shift: shift.unwrap_or(0),
            modules_in_place: FxHashSet::default(),
            late_modules: Vec::new(),
        };
        if list.shift == 0 {
            list.judge_modules(&self.modules, is_from_cache);
        }
        Some(list)
    }

    fn list(&self) -> Option<&SymbolList> {
        self.list.get_or_init(|| self.read()).as_ref()
    }

    /// Each symbol at its run-time address.
    pub fn lines(&self) -> impl Iterator<Item = KallsymsLine<'_>> {
        self.list().into_iter().flat_map(|list| {
            let lines = symbols::kallsyms_lines(&list.text).filter(|line| list.holds(line));
            lines.map(|line| KallsymsLine { address: line.address.wrapping_add(list.shift), ..line })
        })
    }

    /// The symbols of modules alone.
    pub fn module_lines(&self) -> impl Iterator<Item = KallsymsLine<'_>> {
        self.list().into_iter().flat_map(module_lines_in_place)
    }

    pub fn symbol(&self, address: Address) -> Option<Symbol<'_>> {
        let list = self.list()?;
        self.table.get_or_init(|| symbols::of_kallsyms(&list.text, self.lines())).find(address.0, address)
    }

    /// The modules that it lists and no record maps, since they were loaded during the recording.
    pub fn late_modules(&self) -> &[Mapping] {
        self.list().map_or(&[], |list| &list.late_modules)
    }
}

fn module_lines_in_place(list: &SymbolList) -> impl Iterator<Item = KallsymsLine<'_>> {
    module_lines(&list.text).filter(|line| line.module.is_some() && list.holds(line))
}
