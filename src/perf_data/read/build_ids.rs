//! Finds the build ID of a mapping in a file's list of them.

use rustc_hash::FxHashMap;

use crate::base::{BuildId, Mapping, MappingKind};
use crate::perf_data::abi::CpuMode;
use crate::perf_data::field_reader::FieldReader;
use crate::perf_data::record::{BuildIdRecord, names_the_kernel};

/// The build IDs that a file lists for the host's binaries.
#[derive(Clone, Debug, Default)]
pub struct BuildIds {
    by_path: FxHashMap<Vec<u8>, BuildId>,
    /// The kernel is listed under whatever name the recorder found it by.
    kernel: Option<BuildId>,
}

impl BuildIds {
    /// Adds a run of BUILD_ID records. `None` if they are damaged.
    pub(super) fn add(&mut self, list: &[u8]) -> Option<()> {
        let mut list = FieldReader(list);
        while !list.0.is_empty() {
            let BuildIdRecord { mode, id, path } = BuildIdRecord::read(&mut list)?;
            let Some(id) = id.filter(|_| !mode.is_guest()) else { continue };
            if mode == CpuMode::Kernel && names_the_kernel(path) {
                self.kernel = Some(id);
            }
            self.by_path.insert(path.to_vec(), id);
        }
        Some(())
    }

    /// Gives `mapping` its build ID, unless its own record had one.
    pub fn complete(&self, mapping: &mut Mapping) {
        let listed = match mapping.kind {
            MappingKind::Kernel => self.kernel,
            _ => self.by_path.get(&*mapping.path).copied(),
        };
        mapping.build_id = mapping.build_id.or(listed);
    }
}
