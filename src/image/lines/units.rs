//! Finds the compilation unit that holds an address, without reading the others.
//!
//! A kernel has thousands of units, and a trace runs through few of them. Where `.debug_aranges` names a single unit for
//! an address, that unit is searched as if it were all the DWARF. Any other address takes a search of the whole.

use std::cell::OnceCell;
use std::iter;
use std::ops::Range;
use std::sync::Arc;

use addr2line::Context;
use gimli::{DebugInfo, Dwarf, Section, UnitHeader};

use super::Reader;

/// A binary's DWARF, ready to be searched by address.
pub(super) struct UnitIndex<'a> {
    dwarf: Arc<Dwarf<Reader<'a>>>,
    /// It is `None` if the DWARF is too damaged to be searched.
    whole: OnceCell<Option<Context<Reader<'a>>>>,
    units: Vec<IndexedUnit<'a>>,
    /// In the order of their starts.
    ranges: Vec<UnitRange>,
    /// Whether every unit is listed, so that no unit has an address outside the ranges.
    is_complete: bool,
}

struct IndexedUnit<'a> {
    header: UnitHeader<Reader<'a>>,
    context: OnceCell<Option<Context<Reader<'a>>>>,
    is_self_contained: OnceCell<bool>,
}

struct UnitRange {
    addresses: Range<u64>,
    /// A place in [`UnitIndex::units`].
    unit: usize,
    /// The highest end among the ranges before it.
    earlier_end: u64,
}

impl<'a> UnitIndex<'a> {
    pub fn new(dwarf: Arc<Dwarf<Reader<'a>>>) -> Self {
        let mut headers = dwarf.units();
        let new_unit = |header| IndexedUnit { header, context: OnceCell::new(), is_self_contained: OnceCell::new() };
        let units: Vec<_> = iter::from_fn(|| headers.next().ok()?).map(new_unit).collect();
        let mut is_listed = vec![false; units.len()];
        let mut ranges = listed_ranges(&dwarf, &units, &mut is_listed).unwrap_or_default();
        ranges.sort_unstable_by_key(|range| range.addresses.start);
        let mut end = 0;
        for range in &mut ranges {
            range.earlier_end = end;
            end = end.max(range.addresses.end);
        }
        let is_complete = !ranges.is_empty() && !is_listed.contains(&false);
        Self { dwarf, whole: OnceCell::new(), units, ranges, is_complete }
    }

    /// What to ask for the line at an address.
    pub fn for_lines(&self, address: u64) -> Option<&Context<Reader<'a>>> {
        self.context_at(address, |_| true)
    }

    /// What to ask for the functions at an address. Their names may lie in other units.
    pub fn for_functions(&self, address: u64) -> Option<&Context<Reader<'a>>> {
        self.context_at(address, |unit| {
            *unit.is_self_contained.get_or_init(|| refers_outside(&self.dwarf, &unit.header) == Ok(false))
        })
    }

    fn context_at(&self, address: u64, is_enough: impl Fn(&IndexedUnit<'a>) -> bool) -> Option<&Context<Reader<'a>>> {
        let last = self.ranges[..self.ranges.partition_point(|range| range.addresses.start <= address)].last();
        if last.is_none_or(|last| last.earlier_end <= address) {
            match last.filter(|last| last.addresses.contains(&address)).map(|last| &self.units[last.unit]) {
                Some(unit) if is_enough(unit) => return unit.context.get_or_init(|| self.alone(&unit.header)).as_ref(),
                None if self.is_complete => return None,
                _ => {}
            }
        }
        self.whole.get_or_init(|| Context::from_arc_dwarf(Arc::clone(&self.dwarf)).ok()).as_ref()
    }

    fn alone(&self, header: &UnitHeader<Reader<'a>>) -> Option<Context<Reader<'a>>> {
        let all = self.dwarf.debug_info.reader();
        let bytes = all.slice().get(header.offset().0..)?.get(..header.length_including_self())?;
        let endian = gimli::Reader::endian(all);
        let dwarf = Dwarf {
            debug_info: DebugInfo::new(bytes, endian),
            debug_aranges: gimli::DebugAranges::new(&[], endian),
            sup: None,
            abbreviations_cache: gimli::AbbreviationsCache::new(),
            ..*self.dwarf
        };
        Context::from_dwarf(dwarf).ok()
    }
}

/// What `.debug_aranges` says. `None` if it is damaged, or if strings may lie in a supplementary file.
fn listed_ranges(
    dwarf: &Dwarf<Reader<'_>>,
    units: &[IndexedUnit<'_>],
    is_listed: &mut [bool],
) -> Option<Vec<UnitRange>> {
    if dwarf.sup.is_some() {
        return None;
    }
    let (mut ranges, mut sets) = (Vec::new(), dwarf.debug_aranges.headers());
    while let Some(set) = sets.next().ok()? {
        let unit = units.binary_search_by_key(&set.debug_info_offset().0, |unit| unit.header.offset().0).ok()?;
        let (mut entries, earlier) = (set.entries(), ranges.len());
        while let Some(entry) = entries.next().ok()? {
            let addresses = entry.range().begin..entry.range().end;
            ranges.extend((!addresses.is_empty()).then_some(UnitRange { addresses, unit, earlier_end: 0 }));
        }
        is_listed[unit] |= ranges.len() > earlier || has_code(dwarf, &units[unit].header) == Ok(false);
    }
    Some(ranges)
}

/// Whether a unit's own entry gives it any addresses. One that has only data has none.
fn has_code(dwarf: &Dwarf<Reader<'_>>, header: &UnitHeader<Reader<'_>>) -> gimli::Result<bool> {
    let abbreviations = dwarf.abbreviations(header)?;
    let root = header.entries_raw(&abbreviations, None)?.read_abbreviation()?;
    let mut attributes = root.into_iter().flat_map(gimli::Abbreviation::attributes);
    Ok(attributes.any(|attribute| matches!(attribute.name(), gimli::DW_AT_high_pc | gimli::DW_AT_ranges)))
}

/// Whether any entry of a unit refers to another by its offset in the whole section, as after link-time optimisation.
fn refers_outside(dwarf: &Dwarf<Reader<'_>>, header: &UnitHeader<Reader<'_>>) -> gimli::Result<bool> {
    let abbreviations = dwarf.abbreviations(header)?;
    let mut entries = header.entries_raw(&abbreviations, None)?;
    while !entries.is_empty() {
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        let attributes = abbreviation.attributes();
        if attributes
            .iter()
            .any(|attribute| matches!(attribute.form(), gimli::DW_FORM_ref_addr | gimli::DW_FORM_indirect))
        {
            return Ok(true);
        }
        entries.skip_attributes(attributes)?;
    }
    Ok(false)
}
