//! What a reader of the output believes about names and mappings, having read it so far.
//!
//! Where readers differ, as in what a new process inherits, it is taken to know nothing.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::base::{Address, Mapping, MappingKind, Pid, Tid};
use crate::input::{Change, SideBand};

/// Stretches of memory that do not overlap, by their start, each with its end.
type KnownMappings<'p> = BTreeMap<u64, (u64, &'p Mapping)>;

/// The names and mappings that a reader knows of, from the records that have been written so far.
#[derive(Default)]
pub struct ReaderState<'p> {
    names: FxHashMap<Tid, (Pid, &'p [u8])>,
    spaces: FxHashMap<Pid, KnownMappings<'p>>,
}

impl<'p> ReaderState<'p> {
    pub fn read(&mut self, &SideBand { pid, tid, ref change, .. }: &'p SideBand) {
        match change {
            Change::Map(mapping) if matches!(mapping.kind, MappingKind::User) => {
                self.map(pid, mapping);
            }
            Change::Name { name, is_exec } => {
                self.name(pid, tid, name);
                if *is_exec {
                    self.spaces.remove(&pid);
                }
            }
            Change::Fork { parent_tid: parent, .. } | Change::Exit { parent_tid: parent, .. } => {
                match self.names.get(parent).filter(|_| matches!(change, Change::Fork { .. })) {
                    Some(&(_, name)) => self.names.insert(tid, (pid, name)),
                    None => self.names.remove(&tid),
                };
                if pid.0 == tid.0 {
                    self.spaces.remove(&pid);
                }
            }
            _ => {}
        }
    }

    /// Returns whether the thread had a name.
    pub fn name(&mut self, pid: Pid, tid: Tid, name: &'p [u8]) -> bool {
        self.names.insert(tid, (pid, name)).is_some()
    }

    pub fn knows_name(&self, pid: Pid, tid: Tid, name: &[u8]) -> bool {
        self.names.get(&tid) == Some(&(pid, name))
    }

    /// Returns whether it covers anything.
    pub fn map(&mut self, pid: Pid, mapping: &'p Mapping) -> bool {
        let Range { start: Address(start), end: Address(end) } = mapping.addresses();
        let (space, mut covers) = (self.spaces.entry(pid).or_default(), false);
        while let Some((&old_start, &(old_end, old))) = space.range(..end).next_back()
            && old_end > start
        {
            covers = true;
            if old_start < start {
                space.insert(old_start, (start, old));
            } else {
                space.remove(&old_start);
            }
            if old_end > end {
                space.insert(end, (old_end, old));
            }
        }
        if start < end {
            space.insert(start, (end, mapping));
        }
        covers
    }

    /// Whether it takes the `len` bytes at `start` for those of `mapping`.
    pub fn knows_code(&self, pid: Pid, start: Address, len: u64, mapping: &Mapping) -> bool {
        let stretch = self.spaces.get(&pid).and_then(|space| space.range(..=start.0).next_back());
        let identity = |mapping: &Mapping| (mapping.start.0.wrapping_sub(mapping.file_offset), mapping.build_id);
        stretch.is_some_and(|(_, &(end, known))| {
            start.0.saturating_add(len) <= end && identity(known) == identity(mapping) && known.path == mapping.path
        })
    }
}
