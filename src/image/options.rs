//! What the user and the recording say about where the code is.

use std::path::PathBuf;
use std::sync::Arc;

use super::SharedSymdirIndex;
use crate::base::{Mapping, Pid, SharedBytes};
use crate::perf_data::Features;

/// Where to look for binaries.
#[derive(Clone, Debug, Default)]
pub struct SearchOptions {
    /// The folder that stands for the traced machine's root.
    pub symfs: Option<PathBuf>,
    /// perf's build-id cache. `None` means `~/.debug`.
    pub build_id_dir: Option<PathBuf>,
    /// Folders to search at any depth, by build ID and then by name.
    pub symdirs: Vec<PathBuf>,
    /// Lets many recordings share one walk of the `symdirs`. With `None`, each sees the folders as they then are.
    pub symdir_index: Option<SharedSymdirIndex>,
    pub vmlinux: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    /// Takes a file with the wrong build ID when there is none with the right one.
    pub ignore_build_ids: bool,
    pub keep_mangled: bool,
}

/// What a recording holds that helps to find its code.
#[derive(Clone, Debug, Default)]
pub struct RecordedHints {
    /// The folder that holds the recording.
    pub folder: Option<PathBuf>,
    /// They hold the traced machine's name, its BPF programs, and the symbols that simpleperf stored.
    pub features: Features,
    /// The folder that holds `kcore` and `kallsyms`.
    pub kcore_dir: Option<PathBuf>,
    /// Kernel symbols, as text.
    pub kallsyms: Option<SharedBytes>,
    /// The kernel's own mapping. Modules need it to resolve their calls into the kernel.
    pub kernel: Option<Arc<Mapping>>,
    /// The mappings of the kernel's modules.
    pub modules: Vec<Arc<Mapping>>,
    /// Whether a CPU may be a Cortex-A53, on which the kernel lays modules out differently.
    pub may_have_cortex_a53: bool,
    /// By a module's recorded path, how far its `.text` lies past the start of its mapping.
    pub module_text_offsets: Vec<(Arc<[u8]>, u64)>,
    /// The process that made each mapping. Anonymous memory is named after it.
    pub owners: Vec<(Arc<Mapping>, Pid)>,
    /// What the traced code must be for.
    pub architecture: crate::base::Architecture,
    /// Whether there is no trace to tell the recorded machine by, so that any machine's files can give symbols.
    pub any_architecture: bool,
    /// Whether TEXT_POKE records say how the kernel changed its code.
    pub has_text_pokes: bool,
    /// Whether it is a snapshot or a raw capture, which no recorder could have added to.
    pub is_bare_metal: bool,
}
