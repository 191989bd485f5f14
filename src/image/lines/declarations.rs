//! Follows a function's entry in DWARF to those that hold its name and its first line.

use std::rc::Rc;

use gimli::{AttributeValue, DebugInfoOffset, Dwarf, Unit, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;

use super::Reader;
use crate::base::Escaped;

/// How many entries are followed, since damaged ones can refer to each other.
const LONGEST_CHAIN: usize = 16;

/// A function as its source declares it.
#[derive(Clone, Debug, Default)]
pub struct Declaration {
    /// The mangled name if there is one, and otherwise the plain one. It is escaped.
    pub name: Option<Rc<str>>,
    pub line: Option<u32>,
}

/// The units of one file, each parsed when an entry in another first refers to it.
struct UnitIndex<'d, 'a> {
    dwarf: &'d Dwarf<Reader<'a>>,
    starts: Vec<DebugInfoOffset>,
    parsed: FxHashMap<usize, Option<Rc<Unit<Reader<'a>>>>>,
}

impl<'d, 'a> UnitIndex<'d, 'a> {
    fn new(dwarf: &'d Dwarf<Reader<'a>>) -> Self {
        let mut headers = dwarf.units();
        let starts = std::iter::from_fn(|| headers.next().ok()??.debug_info_offset()).collect();
        Self { dwarf, starts, parsed: FxHashMap::default() }
    }

    fn entry_at(&mut self, offset: DebugInfoOffset) -> Option<(Rc<Unit<Reader<'a>>>, UnitOffset)> {
        let index = self.starts.partition_point(|&start| start <= offset).checked_sub(1)?;
        let parse = || self.dwarf.unit(self.dwarf.unit_header(self.starts[index]).ok()?).ok().map(Rc::new);
        let unit = self.parsed.entry(index).or_insert_with(parse).clone()?;
        let offset = offset.to_unit_offset(&unit.header)?;
        Some((unit, offset))
    }
}

/// Finds the declarations of the functions in one file's DWARF.
pub struct DeclarationReader<'d, 'a> {
    own: UnitIndex<'d, 'a>,
    /// The file into which `dwz` moved what several binaries share.
    shared: Option<UnitIndex<'d, 'a>>,
}

impl<'d, 'a> DeclarationReader<'d, 'a> {
    pub fn new(dwarf: &'d Dwarf<Reader<'a>>) -> Self {
        Self { own: UnitIndex::new(dwarf), shared: dwarf.sup().map(UnitIndex::new) }
    }

    pub fn dwarf(&self) -> &'d Dwarf<Reader<'a>> {
        self.own.dwarf
    }

    /// The declaration of the function, inlined or not, whose entry is at `offset`.
    pub fn read(&mut self, unit: &Rc<Unit<Reader<'a>>>, offset: UnitOffset) -> Declaration {
        let (mut mangled, mut plain, mut line) = (None, None, None);
        let mut next = Some((Rc::clone(unit), offset));
        let mut is_shared = false;
        for _ in 0..LONGEST_CHAIN {
            let Some((unit, offset)) = next else { break };
            let Ok(entry) = unit.entry(offset) else { break };
            let dwarf = self.shared.as_ref().filter(|_| is_shared).unwrap_or(&self.own).dwarf;
            let text = |name| UnitRef::new(dwarf, &unit).attr_string(entry.attr_value(name)?).ok();
            mangled =
                mangled.or_else(|| text(gimli::DW_AT_linkage_name)).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
            plain = plain.or_else(|| text(gimli::DW_AT_name));
            line = line.or_else(|| u32::try_from(entry.attr(gimli::DW_AT_decl_line)?.udata_value()?).ok());

            let reference =
                entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification));
            is_shared |= matches!(reference, Some(AttributeValue::DebugInfoRefSup(_)));
            next = match reference {
                Some(AttributeValue::UnitRef(offset)) => Some((Rc::clone(&unit), offset)),
                Some(AttributeValue::DebugInfoRef(offset) | AttributeValue::DebugInfoRefSup(offset)) => {
                    let index = if is_shared { self.shared.as_mut() } else { Some(&mut self.own) };
                    index.and_then(|index| index.entry_at(offset))
                }
                _ => None,
            };
        }
        let name = mangled.or(plain).filter(|name| !name.is_empty());
        Declaration { name: name.map(|name| Escaped(name.slice()).to_string().into()), line }
    }
}
