//! Describes whole functions as the compiler saw them: each address's line, and what was inlined there.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, PoisonError};

use addr2line::SplitDwarfLoad;
use gimli::{DebugInfo, DebuggingInformationEntry, RangeIter, RunTimeEndian, SectionId, Unit, UnitRef};

use super::declarations::{Declaration, DeclarationReader};
use super::{Reader, contents};
use crate::base::Escaped;
use crate::image::Image;

/// Code that is inlined more deeply than this is taken for its caller's.
const DEEPEST_INLINING: usize = 200;

/// A line, and the number that tells apart the basic blocks on it.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinePosition {
    pub line: u32,
    pub discriminator: u32,
}

/// A function's own body, or one copy of a function that was inlined into it.
#[derive(Clone, Debug)]
pub struct FunctionBody {
    pub declaration: Declaration,
    /// For an inlined copy, the index of the body that calls it, and the position of the call.
    pub call: Option<(usize, LinePosition)>,
}

/// Neighbouring instructions of one body and one position.
#[derive(Clone, Debug)]
pub struct LineSpan {
    pub addresses: Range<u64>,
    /// An index into [`SourceFunction::bodies`].
    pub body: usize,
    pub position: LinePosition,
}

/// A function that has code of its own.
#[derive(Clone, Debug)]
pub struct SourceFunction {
    /// The ELF address at which it is called.
    pub entry: u64,
    /// What its compiler calls itself, such as `GNU C17 12.2.0 -O2`.
    pub producer: Rc<str>,
    /// Its own comes first, and each caller before what it inlines.
    pub bodies: Vec<FunctionBody>,
    /// In order of address.
    pub spans: Vec<LineSpan>,
}

/// The functions of a binary that were asked for.
#[derive(Debug, Default)]
pub struct CompiledFunctions {
    pub functions: Vec<SourceFunction>,
    /// The escaped names of the `.dwo` files that hold more of them, but were not found.
    pub missing_objects: Vec<String>,
}

impl Image {
    /// The functions in its DWARF with a part, in ELF addresses, that `is_wanted`.
    pub fn compiled_functions(&self, is_wanted: impl Fn(&Range<u64>) -> bool) -> CompiledFunctions {
        let mut found = CompiledFunctions::default();
        let Some(table) = self.lines() else { return found };
        let mut reader = FunctionReader { is_wanted, has_address_0: self.is_relocatable(), functions: Vec::new() };
        let parsed = table.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        parsed.with_dependent(|sections, lookup| {
            let dwarf = &*lookup.dwarf;
            let (mut headers, mut declarations) = (dwarf.units(), DeclarationReader::new(dwarf));
            while let Ok(Some(header)) = headers.next() {
                let Ok(unit) = dwarf.unit(header).map(Rc::new) else { continue };
                if !reader.live_ranges(dwarf.unit_ranges(&unit)).iter().any(&reader.is_wanted) {
                    continue;
                }
                let rows = reader.rows(&unit);
                let Some(dwo_id) = unit.dwo_id else {
                    reader.read_unit(&unit, &rows, &mut declarations);
                    continue;
                };
                let path = unit.dwo_name().ok().flatten().and_then(|name| dwarf.attr_string(&unit, name).ok());
                let wanted =
                    SplitDwarfLoad { dwo_id, comp_dir: unit.comp_dir, path, parent: Arc::clone(&lookup.dwarf) };
                let Some(split) = lookup.split_unit(&wanted, sections, &table.files) else {
                    found.missing_objects.push(Escaped(path.map_or(&[], |path| path.slice())).to_string());
                    continue;
                };
                let mut split_headers = split.units();
                let mut split_units = std::iter::from_fn(|| split.unit(split_headers.next().ok()??).ok());
                if let Some(mut split_unit) = split_units.find(|other| other.dwo_id == Some(dwo_id)) {
                    split_unit.copy_relocated_attributes(&unit);
                    reader.read_unit(&Rc::new(split_unit), &rows, &mut DeclarationReader::new(&split));
                }
            }
        });
        CompiledFunctions { functions: reader.functions, ..found }
    }

    /// Whether any of its debug information is of DWARF's version 5 or later.
    pub fn has_dwarf_5(&self) -> bool {
        let Some(file) = self.line_file() else { return false };
        let Some(bytes) = contents(file, SectionId::DebugInfo, SectionId::DebugInfo.name()) else { return false };
        let endian = if file.is_big_endian() { RunTimeEndian::Big } else { RunTimeEndian::Little };
        let mut headers = DebugInfo::new(&bytes, endian).units();
        std::iter::from_fn(|| headers.next().ok()?).any(|header| header.version() >= 5)
    }
}

/// One row of a line table.
struct PositionedRow {
    addresses: Range<u64>,
    position: LinePosition,
}

/// A function whose entries are being read.
struct OpenFunction {
    /// The depth in the tree of entries, and the index, of each body around the current entry.
    enclosing: Vec<(isize, usize)>,
    entry: u64,
    bodies: Vec<FunctionBody>,
    /// The body that each stretch of addresses belongs to, by its start. `None` is outside the function.
    owners: BTreeMap<u64, Option<usize>>,
}

impl OpenFunction {
    fn add_body(&mut self, depth: isize, body: FunctionBody, ranges: &[Range<u64>]) {
        let index = self.bodies.len();
        self.bodies.push(body);
        self.enclosing.push((depth, index));
        for range in ranges {
            let owner_after = self.owners.range(..=range.end).next_back().and_then(|(_, &owner)| owner);
            while let Some((&start, _)) = self.owners.range(range.clone()).next() {
                self.owners.remove(&start);
            }
            self.owners.insert(range.start, Some(index));
            self.owners.insert(range.end, owner_after);
        }
    }

    fn finish(self, rows: &[PositionedRow], producer: &Rc<str>) -> SourceFunction {
        let mut spans = Vec::new();
        for ((&start, &owner), &end) in self.owners.iter().zip(self.owners.keys().skip(1)) {
            let Some(body) = owner else { continue };
            let first = rows.partition_point(|row| row.addresses.end <= start);
            for row in rows[first..].iter().take_while(|row| row.addresses.start < end) {
                let addresses = row.addresses.start.max(start)..row.addresses.end.min(end);
                spans.push(LineSpan { addresses, body, position: row.position });
            }
        }
        SourceFunction { entry: self.entry, producer: Rc::clone(producer), bodies: self.bodies, spans }
    }
}

struct FunctionReader<F> {
    is_wanted: F,
    /// Whether code can lie at address 0. In a linked file, that is where the linker puts what it dropped.
    has_address_0: bool,
    functions: Vec<SourceFunction>,
}

impl<F: Fn(&Range<u64>) -> bool> FunctionReader<F> {
    fn is_live(&self, address: u64) -> bool {
        address > 0 || self.has_address_0
    }

    fn live_ranges(&self, ranges: gimli::Result<RangeIter<Reader<'_>>>) -> Vec<Range<u64>> {
        let Ok(mut ranges) = ranges else { return Vec::new() };
        let all = std::iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin..range.end);
        all.filter(|range| !range.is_empty() && self.is_live(range.start)).collect()
    }

    /// The rows of a unit's line table, in order and without overlaps.
    fn rows(&self, unit: &Unit<Reader<'_>>) -> Vec<PositionedRow> {
        let mut rows = Vec::new();
        let Some(mut program) = unit.line_program.clone().map(|program| program.rows()) else { return rows };
        let (mut previous, mut sequence_start) = (None, None);
        while let Ok(Some((_, row))) = program.next_row() {
            let is_live = self.is_live(*sequence_start.get_or_insert(row.address()));
            if let Some((start, position)) = previous.take().filter(|&(start, _)| is_live && start < row.address()) {
                rows.push(PositionedRow { addresses: start..row.address(), position });
            }
            if row.end_sequence() {
                sequence_start = None;
            } else {
                let line = row.line().map_or(0, |line| line.get() as u32);
                previous = Some((row.address(), LinePosition { line, discriminator: row.discriminator() as u32 }));
            }
        }
        rows.sort_by_key(|row| row.addresses.start);
        rows.dedup_by(|later, earlier| later.addresses.start < earlier.addresses.end);
        rows
    }

    fn read_unit<'a>(
        &mut self,
        unit: &Rc<Unit<Reader<'a>>>,
        rows: &[PositionedRow],
        declarations: &mut DeclarationReader<'_, 'a>,
    ) {
        let in_unit = UnitRef::new(declarations.dwarf(), unit);
        let mut entries = unit.entries();
        let Ok(Some(root)) = entries.next_dfs() else { return };
        let producer = root.attr_value(gimli::DW_AT_producer).and_then(|name| in_unit.attr_string(name).ok());
        let producer: Rc<str> = Escaped(producer.map_or(&[], |name| name.slice())).to_string().into();
        // Each function around the current entry, with its depth. It is `None` if it is not wanted.
        let mut open: Vec<(isize, Option<OpenFunction>)> = Vec::new();
        while let Ok(Some(entry)) = entries.next_dfs() {
            let depth = entry.depth();
            while let Some((_, ended)) = open.pop_if(|(open_depth, _)| *open_depth >= depth) {
                self.functions.extend(ended.map(|function| function.finish(rows, &producer)));
            }
            if let Some((_, Some(function))) = open.last_mut() {
                while function.enclosing.pop_if(|(open_depth, _)| *open_depth >= depth).is_some() {}
            }
            match (entry.tag(), open.last_mut()) {
                (gimli::DW_TAG_subprogram, _) => {
                    let ranges = self.live_ranges(in_unit.die_ranges(entry));
                    let function = ranges.iter().any(&self.is_wanted).then(|| {
                        // Compilers list the hot part, which is the one that is called, before any cold one.
                        let (enclosing, bodies, owners) = Default::default();
                        let mut function = OpenFunction { enclosing, entry: ranges[0].start, bodies, owners };
                        let declaration = declarations.read(unit, entry.offset());
                        function.add_body(depth, FunctionBody { declaration, call: None }, &ranges);
                        function
                    });
                    open.push((depth, function));
                }
                (gimli::DW_TAG_inlined_subroutine, Some((_, Some(function))))
                    if function.enclosing.len() <= DEEPEST_INLINING =>
                {
                    let call = function.enclosing.last().map(|&(_, caller)| (caller, call_position(entry)));
                    let body = FunctionBody { declaration: declarations.read(unit, entry.offset()), call };
                    function.add_body(depth, body, &self.live_ranges(in_unit.die_ranges(entry)));
                }
                _ => {}
            }
        }
        self.functions.extend(open.into_iter().filter_map(|(_, function)| Some(function?.finish(rows, &producer))));
    }
}

fn call_position(entry: &DebuggingInformationEntry<Reader<'_>>) -> LinePosition {
    let number = |name| entry.attr(name).and_then(|attribute| attribute.udata_value()).unwrap_or(0) as u32;
    LinePosition { line: number(gimli::DW_AT_call_line), discriminator: number(gimli::DW_AT_GNU_discriminator) }
}
