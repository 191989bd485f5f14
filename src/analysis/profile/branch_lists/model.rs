//! How often each list occurred in each binary.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::profile::BinaryId;
use crate::base::{Address, BuildId, Escaped, KERNEL_NAME, Mapping, MappingKind};

/// What sort of binary some lists are of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ListedKind {
    User,
    /// With a `start`, the lists have run-time addresses, and that is the one of `_stext`.
    Kernel {
        start: Option<Address>,
    },
    Module,
}

/// The binary that some lists are of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListedBinary {
    /// As recorded: not escaped.
    pub path: Vec<u8>,
    /// Padded with zeros, and all zeros if there is none.
    pub padded_build_id: [u8; 20],
    pub kind: ListedKind,
}

impl ListedBinary {
    pub fn new(path: Vec<u8>, build_id: Option<BuildId>, kind: ListedKind) -> Self {
        Self { path, padded_build_id: build_id.map_or([0; 20], |id| *id.padded()), kind }
    }

    pub fn build_id(&self) -> Option<BuildId> {
        BuildId::new(&self.padded_build_id)
    }

    /// Its path, escaped.
    pub fn name(&self) -> String {
        Escaped(&self.path).to_string()
    }

    pub fn id(&self) -> BinaryId {
        BinaryId::new(self.build_id(), &self.name())
    }

    /// A mapping by which its file can be found. A module's file is wanted as it is, not as the kernel loaded it.
    pub fn mapping(&self) -> Mapping {
        let (kind, path, start) = match self.kind {
            ListedKind::Kernel { start } => {
                (MappingKind::Kernel, format!("{KERNEL_NAME}_stext").into_bytes(), start.unwrap_or_default())
            }
            ListedKind::User | ListedKind::Module => (MappingKind::User, self.path.clone(), Address(0)),
        };
        let len = u64::MAX - start.0;
        Mapping { start, len, file_offset: 0, path: path.into(), build_id: self.build_id(), executable: true, kind }
    }
}

/// An address, and the atoms that followed it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BranchList {
    /// An ELF address, with bit 0 set for Thumb code.
    pub start: u64,
    len: u32,
    /// The first atom is bit 0 of the first byte. A set bit is an E atom, and bits past the last are clear.
    packed: SmallVec<[u8; 16]>,
}

impl BranchList {
    pub fn at(start: u64) -> Self {
        Self { start, len: 0, packed: SmallVec::new() }
    }

    /// `None` if `packed` is too short for `len` atoms.
    pub fn from_packed(start: u64, packed: &[u8], len: u32) -> Option<Self> {
        let mut packed = SmallVec::<[u8; 16]>::from_slice(packed.get(..len.div_ceil(8) as usize)?);
        if let (Some(last), used @ 1..) = (packed.last_mut(), len % 8) {
            *last &= (1 << used) - 1;
        }
        Some(Self { start, len, packed })
    }

    pub fn atom_count(&self) -> u32 {
        self.len
    }

    pub fn packed(&self) -> &[u8] {
        &self.packed
    }

    pub fn push(&mut self, executed: bool) {
        if self.len.is_multiple_of(8) {
            self.packed.push(0);
        }
        self.packed[self.len as usize / 8] |= u8::from(executed) << (self.len % 8);
        self.len += 1;
    }

    /// Whether each is an E atom.
    pub fn atoms(&self) -> impl Iterator<Item = bool> {
        (0..self.len as usize).map(|index| self.packed[index / 8] >> (index % 8) & 1 == 1)
    }
}

/// How often each list occurred, in each binary.
#[derive(Debug, Default)]
pub struct BranchLists(BTreeMap<ListedBinary, FxHashMap<BranchList, u64>>);

impl BranchLists {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Lists without atoms or without a count are left out.
    pub fn add(&mut self, binary: ListedBinary, lists: impl IntoIterator<Item = (BranchList, u64)>) {
        let mut lists = lists.into_iter().filter(|(list, count)| list.len > 0 && *count > 0).peekable();
        if lists.peek().is_some() {
            let sums = self.0.entry(binary).or_default();
            for (list, count) in lists {
                let sum = sums.entry(list).or_default();
                *sum = sum.saturating_add(count);
            }
        }
    }

    pub fn add_all(&mut self, other: Self) {
        other.0.into_iter().for_each(|(binary, lists)| self.add(binary, lists));
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&ListedBinary) -> bool) {
        self.0.retain(|binary, _| keeps(binary));
    }

    /// In order of path.
    pub fn iter(&self) -> impl Iterator<Item = (&ListedBinary, &FxHashMap<BranchList, u64>)> {
        self.0.iter()
    }
}
