//! How often each source line, function and conditional branch ran, with those that never did.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::executions::{CountedCode, Executions, InstructionCounts};
use crate::base::Address;
use crate::code::{CodeView, InstructionRef, Location};
use crate::image::{Image, LineRow, LineRows, SourceFrame, Symbol};
use crate::isa::Isa;

/// The coverage of any number of recordings, by source file.
#[derive(Default)]
pub struct Coverage {
    pub files: BTreeMap<PathBuf, FileCoverage>,
    /// The binaries that ran and have no line table.
    pub without_lines: BTreeSet<String>,
}

/// The coverage of one source file.
#[derive(Default)]
pub struct FileCoverage {
    /// The executions of each line on which a statement starts.
    pub lines: BTreeMap<u32, u64>,
    pub functions: BTreeMap<String, FunctionCoverage>,
    pub branches: BTreeMap<BranchPlace, InstructionCounts>,
}

/// Where a function's code starts, and how often it was entered.
pub struct FunctionCoverage {
    pub line: u32,
    pub entered: u64,
}

/// Identifies a conditional branch in a source file, in whichever binary its function was linked.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BranchPlace {
    pub line: u32,
    function: String,
    /// Its place among the line's branches in that function.
    number: usize,
}

impl Coverage {
    /// The coverage of each binary in which anything ran, within the code that `includes` passes.
    pub fn new(executions: &Executions<'_>, includes: impl Fn(Location<'_>) -> bool) -> Self {
        let mut coverage = Self::default();
        let mut binaries = FxHashMap::default();
        for part in &executions.0 {
            let loaded_image = &part.view.loaded_image;
            match loaded_image.image().ok().filter(|image| image.has_line_table()) {
                Some(image) => {
                    binaries.entry(Arc::as_ptr(image)).or_insert_with(|| CoveredBinary::new(image)).add(part)
                }
                None => _ = coverage.without_lines.insert(loaded_image.name().to_owned()),
            }
        }
        for binary in binaries.values() {
            coverage.add(binary.coverage(&includes));
        }
        coverage
    }

    pub fn add(&mut self, other: Self) {
        self.without_lines.extend(other.without_lines);
        other.files.into_iter().for_each(|(path, file)| self.add_file(path, file));
    }

    fn add_file(&mut self, path: PathBuf, other: FileCoverage) {
        let file = self.files.entry(path).or_default();
        other.lines.into_iter().for_each(|(line, count)| *file.lines.entry(line).or_default() += count);
        other.branches.into_iter().for_each(|(place, counts)| *file.branches.entry(place).or_default() += counts);
        other.functions.into_iter().for_each(|(name, function)| file.add_function(name, function));
    }
}

impl FileCoverage {
    fn add_function(&mut self, name: String, function: FunctionCoverage) {
        let sum = self.functions.entry(name).or_insert(FunctionCoverage { line: function.line, entered: 0 });
        sum.line = sum.line.min(function.line);
        sum.entered += function.entered;
    }
}

/// A view, and the ELF address of its first byte.
#[derive(Clone, Copy)]
struct PlacedView<'p> {
    view: &'p CodeView,
    origin: u64,
}

impl PlacedView<'_> {
    fn offset_of(&self, elf_address: u64) -> Option<u32> {
        u32::try_from(elf_address.wrapping_sub(self.origin)).ok().filter(|&offset| offset < self.view.len)
    }

    fn elf_address(&self, offset: u32) -> u64 {
        self.origin.wrapping_add(offset.into())
    }
}

/// What ran in one binary, by ELF address.
struct CoveredBinary<'p> {
    image: &'p Image,
    views: Vec<PlacedView<'p>>,
    /// By the start of each function that ran, the view that has its instruction set.
    function_views: FxHashMap<u64, PlacedView<'p>>,
    counts: FxHashMap<u64, InstructionCounts>,
}

/// What is known of one line within one function.
#[derive(Default)]
struct LineTally {
    has_statement: bool,
    has_statement_that_ran: bool,
    /// The most executions in each inlined copy, which the lines of its callers identify.
    copies: FxHashMap<Vec<u32>, u64>,
    /// The most executions anywhere, also at rows that cannot be ascribed to a copy.
    most: u64,
    branches: usize,
}

impl LineTally {
    fn executions(&self) -> u64 {
        if self.has_statement_that_ran { self.most.max(self.copies.values().sum()) } else { 0 }
    }
}

impl<'p> CoveredBinary<'p> {
    fn new(image: &'p Image) -> Self {
        Self { image, views: Vec::new(), function_views: FxHashMap::default(), counts: FxHashMap::default() }
    }

    fn add(&mut self, part: &CountedCode<'p>) {
        let CountedCode { view, function, ref instructions } = *part;
        let first = instructions[0].site;
        let Some(address) = view.loaded_image.elf_address(first.address()) else { return };
        let placed = PlacedView { view, origin: address.wrapping_sub(first.address().offset_from(view.start)) };
        if self.views.last().is_none_or(|last| last.view.id != view.id) {
            self.views.push(placed);
        }
        if let Some(function) = function {
            self.function_views.insert(address.wrapping_sub(first.address().offset_from(function.start)), placed);
        }
        for counted in instructions {
            let elf_address = placed.origin.wrapping_add(counted.site.address().offset_from(view.start));
            *self.counts.entry(elf_address).or_default() += counted.counts;
        }
    }

    fn counts_at(&self, address: u64) -> InstructionCounts {
        self.counts.get(&address).copied().unwrap_or_default()
    }

    fn coverage(&self, includes: impl Fn(Location<'_>) -> bool) -> Coverage {
        let LineRows { files: paths, rows } = self.image.line_rows();
        let mut files: Vec<FileCoverage> = paths.iter().map(|_| FileCoverage::default()).collect();
        let mut rest = &rows[..];
        while let Some(first) = rest.first() {
            let function = self.function_at(first.address).filter(|function| includes(function.location));
            let end = function.as_ref().map_or(first.address, |function| function.end);
            let own = rest.partition_point(|row| row.address < end).max(1);
            if let Some(function) = function {
                let tallies = self.tally_lines(&rest[..own], &paths);
                self.add_function(&mut files, &function, &rest[..own], tallies);
            }
            rest = &rest[own..];
        }
        let mut coverage = Coverage::default();
        for (path, file) in paths.iter().zip(files).filter(|(_, file)| !file.lines.is_empty()) {
            coverage.add_file(normalized(path), file);
        }
        coverage
    }

    fn function_at(&self, address: u64) -> Option<CoveredFunction<'p>> {
        let (placed, offset) = self.views.iter().find_map(|placed| Some((*placed, placed.offset_of(address)?)))?;
        let location = Location { address: placed.view.address(offset), loaded_image: Some(&placed.view.loaded_image) };
        let symbol = placed.view.loaded_image.symbol(location.address)?;
        let elf_address = |other: Address| address.wrapping_add(other.offset_from(location.address));
        let start = elf_address(symbol.start);
        // AArch32 code that never ran may be in either of two instruction sets.
        let assumed = Some(placed).filter(|placed| !matches!(placed.view.isa, Isa::A32 | Isa::T32));
        let code = self.function_views.get(&start).copied().or(assumed);
        Some(CoveredFunction { symbol, location, start, end: elf_address(symbol.end), code })
    }

    fn tally_lines(&self, rows: &[LineRow], paths: &[PathBuf]) -> FxHashMap<(usize, u32), LineTally> {
        let mut tallies = FxHashMap::<_, LineTally>::default();
        for rows in rows.chunk_by(|a, b| a.address == b.address) {
            let executed = self.counts_at(rows[0].address).executed;
            let frames = if executed > 0 { self.image.source_frames(rows[0].address) } else { Vec::new() };
            for row in rows.iter().filter(|row| row.line > 0) {
                let tally = tallies.entry((row.file, row.line)).or_default();
                tally.has_statement |= row.is_statement;
                tally.has_statement_that_ran |= row.is_statement && executed > 0;
                tally.most = tally.most.max(executed);
                if let Some(callers) = callers_of(&frames, &paths[row.file], row.line) {
                    let most = tally.copies.entry(callers).or_default();
                    *most = executed.max(*most);
                }
            }
        }
        tallies.retain(|_, tally| tally.has_statement);
        tallies
    }

    fn add_function(
        &self,
        files: &mut [FileCoverage],
        function: &CoveredFunction<'p>,
        rows: &[LineRow],
        mut tallies: FxHashMap<(usize, u32), LineTally>,
    ) {
        let name = function.symbol.name;
        for (&(file, line), tally) in &tallies {
            *files[file].lines.entry(line).or_default() += tally.executions();
        }
        // What a compiler split off as cold is not entered as a function is.
        if let Some(row) = rows.iter().find(|row| row.line > 0).filter(|_| !name.contains(".cold")) {
            let entered = self.counts_at(function.start).entered;
            files[row.file].add_function(name.to_owned(), FunctionCoverage { line: row.line, entered });
        }
        let Some((code, start)) = function.code.and_then(|code| Some((code, code.offset_of(function.start)?))) else {
            return;
        };
        let sites =
            InstructionRef::onwards(code.view, start).take_while(|site| code.elf_address(site.offset) < function.end);
        for address in sites.filter(InstructionRef::is_conditional_branch).map(|site| code.elf_address(site.offset)) {
            let Some(row) = rows[..rows.partition_point(|row| row.address <= address)].last() else { continue };
            let Some(tally) = tallies.get_mut(&(row.file, row.line)) else { continue };
            let place = BranchPlace { line: row.line, function: name.to_owned(), number: tally.branches };
            tally.branches += 1;
            *files[row.file].branches.entry(place).or_default() += self.counts_at(address);
        }
    }
}

/// A function with rows in the line table.
struct CoveredFunction<'p> {
    symbol: Symbol<'p>,
    location: Location<'p>,
    /// These two are ELF addresses.
    start: u64,
    end: u64,
    /// `None` if its instruction set is not known.
    code: Option<PlacedView<'p>>,
}

/// The lines of the calls through which a line was inlined, if it is among the frames.
fn callers_of(frames: &[SourceFrame], path: &Path, line: u32) -> Option<Vec<u32>> {
    let mut lines = frames.iter().filter_map(|frame| frame.line.as_ref());
    lines.find(|own| own.line == line && own.path.file_name() == path.file_name())?;
    Some(lines.map(|caller| caller.line).collect())
}

/// Takes out `.` and `..`, so that a header has one name however it was included.
fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    plain
}
