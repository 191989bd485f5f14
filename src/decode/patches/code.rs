//! The kernel's code together with its patch sites, and patched copies of it.

use std::sync::{Mutex, OnceLock, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::decision::Decisions;
use crate::base::{Address, MappingKind, RecordTime, SharedBytes};
use crate::code::Program;
use crate::image::{Code, PatchSite, PatchTables, with_shadow_call_stack};
use crate::process::MappingId;

/// The tables of the kernel and of its modules, each read when it is first needed.
pub struct KernelCode {
    pub kernel: Option<MappingId>,
    /// By mapping.
    tables: Vec<OnceLock<Box<PatchTables>>>,
}

/// Contiguous code before any patch, with the tables that hold for it.
#[derive(Clone)]
pub struct UnpatchedSpan<'a> {
    pub code: Code,
    mapping: MappingId,
    tables: &'a PatchTables,
    /// The tables' address for the first byte. It is another one for code that runs at an alias.
    start_in_tables: Address,
}

impl KernelCode {
    pub fn new(program: &Program) -> Self {
        let mappings = || (0..program.history.mapping_count() as u32).map(MappingId);
        let kernel = mappings().find(|&id| matches!(program.history.mapping(id).kind, MappingKind::Kernel));
        Self { kernel, tables: mappings().map(|_| OnceLock::new()).collect() }
    }

    pub fn kernel_tables(&self, program: &Program) -> Option<&PatchTables> {
        self.tables(program, self.kernel?)
    }

    pub fn kernel_has_sites(&self, program: &Program) -> bool {
        self.kernel_tables(program).is_some_and(|tables| !tables.sites.is_empty())
    }

    fn tables(&self, program: &Program, mapping: MappingId) -> Option<&PatchTables> {
        let read = || Box::new(program.loaded_image(mapping).patch_tables());
        Some(self.tables.get(mapping.0 as usize)?.get_or_init(read))
    }

    pub fn loaded_tables(&self) -> impl Iterator<Item = (MappingId, &PatchTables)> {
        (0..).map(MappingId).zip(&self.tables).filter_map(|(mapping, tables)| Some((mapping, &**tables.get()?)))
    }

    pub fn span_in(&self, program: &Program, mapping: MappingId, address: Address) -> Option<UnpatchedSpan<'_>> {
        let image = program.loaded_image(mapping);
        let code = image.code_at(address)?;
        let start_in_tables = image.unaliased(code.start);
        let owner = if start_in_tables == code.start { mapping } else { self.kernel? };
        Some(UnpatchedSpan { code, mapping, tables: self.tables(program, owner)?, start_in_tables })
    }

    pub fn span_at(&self, program: &Program, address: Address, time: RecordTime) -> Option<UnpatchedSpan<'_>> {
        self.span_in(program, program.kernel_region(address, time)?.mapping, address)
    }
}

impl<'a> UnpatchedSpan<'a> {
    /// The offset of an address in the span, if a whole instruction can be there.
    pub fn offset_of(&self, address: Address) -> Option<usize> {
        let offset = usize::try_from(address.offset_from(self.code.start)).ok()?;
        (address.0.is_multiple_of(4) && offset < self.code.bytes.len().saturating_sub(3)).then_some(offset)
    }

    /// The offset in the span of an address that the tables give.
    pub fn offset_of_site(&self, address: Address) -> u64 {
        address.offset_from(self.start_in_tables)
    }

    /// The sites from an offset on, also those past the span's end.
    pub fn sites_from(&self, offset: usize) -> &'a [PatchSite] {
        let (sites, address) = (&self.tables.sites, self.start_in_tables.plus(offset as u64));
        &sites[sites.partition_point(|site| site.address < address)..]
    }

    /// The span as the decisions make it. It is the same memory if they change nothing.
    fn patched(&self, decisions: &Decisions) -> Code {
        let (original, len) = (&*self.code.bytes, self.code.bytes.len() as u64);
        let mut copy = None::<Vec<u8>>;
        let mut write = |offset: u64, opcode: u32| {
            let place = offset as usize..(offset as usize).saturating_add(4);
            if offset < len && original.get(place.clone()).is_some_and(|old| old != opcode.to_le_bytes()) {
                copy.get_or_insert_with(|| original.to_vec())[place].copy_from_slice(&opcode.to_le_bytes());
            }
        };
        if decisions.has_shadow_call_stack && !self.tables.is_from_kcore {
            for (offset, &word) in (0..).step_by(4).zip(original.as_chunks().0) {
                write(offset, with_shadow_call_stack(u32::from_le_bytes(word)));
            }
        }
        let constants = &self.tables.constants;
        let constants = &constants[constants.partition_point(|&(address, _)| address < self.start_in_tables)..];
        for &(address, opcode) in constants.iter().take_while(|&&(address, _)| self.offset_of_site(address) < len) {
            write(self.offset_of_site(address), opcode);
        }
        let groups = self.sites_from(0).chunk_by(|one, other| one.address == other.address);
        for sites in groups.take_while(|sites| self.offset_of_site(sites[0].address) < len) {
            if let Some(opcode) = decisions.opcode(sites).filter(|&opcode| opcode != sites[0].original) {
                write(self.offset_of_site(sites[0].address), opcode);
            }
        }
        let bytes = copy.map_or_else(|| self.code.bytes.clone(), SharedBytes::new);
        Code { start: self.code.start, bytes }
    }
}

/// The patched code that has been handed out. A block table belongs to the very bytes that it was made from, so each
/// piece is made once.
#[derive(Default)]
pub struct PatchedSpans {
    /// By mapping, start and length. A span that reaches past the mapping can start where one inside it does.
    spans: RwLock<FxHashMap<(MappingId, Address, usize), Code>>,
    instructions: Mutex<FxHashMap<(Address, u32), SharedBytes>>,
}

impl PatchedSpans {
    pub fn get(&self, span: &UnpatchedSpan<'_>, decisions: &Decisions) -> Code {
        let key = (span.mapping, span.code.start, span.code.bytes.len());
        if let Some(code) = self.spans.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return code.clone();
        }
        let mut spans = self.spans.write().unwrap_or_else(PoisonError::into_inner);
        spans.entry(key).or_insert_with(|| span.patched(decisions)).clone()
    }

    /// Code that is just one instruction.
    pub fn lone_instruction(&self, address: Address, opcode: u32) -> Code {
        let mut instructions = self.instructions.lock().unwrap_or_else(PoisonError::into_inner);
        let bytes = instructions.entry((address, opcode)).or_insert_with(|| SharedBytes::new(opcode.to_le_bytes()));
        Code { start: address, bytes: bytes.clone() }
    }
}
