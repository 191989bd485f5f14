//! The paths at which a file may be, in the order in which they are tried.

use std::env;
use std::iter::once_with;
use std::path::{Component, Path, PathBuf};

use super::Search;
use super::open::{OpenedFile, PACKED_MODULES, is_packed_module};
use crate::base::{BuildId, Mapping, MappingKind};
use crate::image::jitdump::announces_jitdump;
use crate::platform;

/// The folders in which debuginfod's client keeps what it has fetched.
pub fn debuginfod_caches() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(chosen) = variable("DEBUGINFOD_CACHE_PATH") {
        return vec![chosen];
    }
    let home = env::home_dir();
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(home.as_ref()?.join(".cache")));
    let current = caches.map(|caches| caches.join("debuginfod_client"));
    current.into_iter().chain(home.map(|home| home.join(".debuginfod_client_cache"))).collect()
}

/// The ways to write an ID in a path. Older recorders pad short IDs, and do not say by how much.
fn spellings(id: Option<BuildId>) -> Vec<String> {
    let Some(id) = id else { return Vec::new() };
    let padded: String = id.padded().iter().map(|byte| format!("{byte:02x}")).collect();
    let digits = padded.trim_end_matches('0').len();
    let mut lengths = vec![id.bytes().len() * 2];
    lengths.extend([40, 32, 16].into_iter().filter(|&length| length >= digits && length != id.bytes().len() * 2));
    lengths.into_iter().map(|length| padded[..length].to_owned()).collect()
}

fn relative(path: &Path) -> PathBuf {
    path.components().filter(|part| !matches!(part, Component::RootDir | Component::Prefix(_))).collect()
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn module_names(stem: &Path) -> Vec<PathBuf> {
    std::iter::once(".ko").chain(PACKED_MODULES).map(|ending| with_suffix(stem, ending)).collect()
}

/// The path of the file that was mapped, less the kernel's note that it has since been replaced.
pub fn original_path(recorded: &[u8]) -> PathBuf {
    platform::recorded_path(recorded.strip_suffix(b" (deleted)").unwrap_or(recorded))
}

impl Search {
    /// Where a path of the traced machine is on this one.
    pub fn rooted(&self, path: &Path) -> PathBuf {
        self.options.symfs.as_ref().map_or_else(|| path.to_owned(), |root| root.join(relative(path)))
    }

    /// The files called `names` in the entries that perf's caches have for `id`.
    pub fn cached(&self, id: Option<BuildId>, names: &[&str]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for hex in spellings(id) {
            for cache in self.caches.iter().chain(&self.options.symdirs) {
                let entry = cache.join(".build-id").join(&hex[..2]).join(&hex[2..]);
                // Before Linux 4.8, the entry was the file itself.
                if entry.is_file() {
                    paths.push(entry);
                } else {
                    paths.extend(names.iter().map(|name| entry.join(name)));
                }
            }
        }
        paths
    }

    fn fetched(&self, id: Option<BuildId>) -> Vec<PathBuf> {
        let ids = spellings(id);
        let entries = self.debuginfod_caches.iter().flat_map(|cache| ids.iter().map(|hex| cache.join(hex)));
        // The client notes a failed request as an empty file.
        let files = entries.flat_map(|entry| [entry.join("executable"), entry.join("debuginfo")]);
        files.filter(|path| path.metadata().is_ok_and(|file| file.len() > 0)).collect()
    }

    /// Indexes the symdirs only if the search gets that far.
    fn in_symdirs(&self, id: Option<BuildId>, names: Vec<PathBuf>) -> impl Iterator<Item = PathBuf> + '_ {
        let index = || self.symdirs.of(&self.options.symdirs);
        let by_id = id.into_iter().flat_map(move |id| index().with_build_id(id));
        by_id.chain(names.into_iter().flat_map(move |name| index().named_like(&name)))
    }

    /// `beside` is the folder that holds the recording.
    pub(super) fn code_places(
        &self,
        mapping: &Mapping,
        beside: Option<&Path>,
    ) -> impl Iterator<Item = PathBuf> + use<'_> {
        let id = mapping.build_id;
        let recorded = original_path(&mapping.path);
        let under_symfs = |name: &Path| self.options.symfs.as_ref().map(|root| root.join(name));
        let mut first = Vec::new();
        let (names, own): (Vec<PathBuf>, Vec<PathBuf>) = match (&mapping.kind, &*mapping.path) {
            (MappingKind::Kernel, _) => {
                first.extend(self.options.vmlinux.clone());
                // This machine's kernel is taken only on the evidence of a build ID.
                let usual = ["vmlinux", "/boot/vmlinux"].map(|path| self.rooted(Path::new(path)));
                let usual = usual.into_iter().filter(|_| id.is_some() || self.options.symfs.is_some());
                (vec!["vmlinux".into()], usual.chain(self.installed_kernels(id)).collect())
            }
            (MappingKind::Module, [b'[', name @ .., b']']) => {
                let name = platform::recorded_path(name);
                let dashed = PathBuf::from(name.to_string_lossy().replace('_', "-"));
                ([module_names(&name), module_names(&dashed)].concat(), Vec::new())
            }
            (MappingKind::Module, _) => {
                let plain = if is_packed_module(&recorded) { recorded.with_extension("") } else { recorded };
                let names = module_names(&plain.with_extension(""));
                let own = names.iter().map(|name| self.rooted(name)).collect();
                (names, own)
            }
            (_, b"[vdso]") => {
                let names = ["[vdso]", "vdso", "vdso.so"].map(PathBuf::from);
                let saved = beside.map(|folder| folder.join("vdso.so"));
                (names.to_vec(), names.iter().filter_map(|name| under_symfs(name)).chain(saved).collect())
            }
            _ if announces_jitdump(mapping) => {
                let copied = beside.zip(recorded.file_name()).map(|(folder, name)| folder.join(name));
                (vec![recorded.clone()], [self.rooted(&recorded)].into_iter().chain(copied).collect())
            }
            _ => {
                let flat = recorded.file_name().and_then(|name| under_symfs(Path::new(name)));
                let flat = flat.filter(|path| id.is_some() && path.is_file());
                (vec![recorded.clone()], [self.rooted(&recorded)].into_iter().chain(flat).collect())
            }
        };
        first.extend(self.cached(id, &["elf", "vdso"]));
        // With no ID to check it by, a file of this machine yields to one that the user pointed to.
        let trusted = id.is_some() || self.options.symfs.is_some();
        let (early, late) = if trusted { (own, Vec::new()) } else { (Vec::new(), own) };
        let fetched = once_with(move || self.fetched(id)).flatten();
        first.into_iter().chain(early).chain(self.in_symdirs(id, names)).chain(late).chain(fetched)
    }

    /// Where distributions put each release's vmlinux. Only a build ID can tell them apart.
    fn installed_kernels(&self, id: Option<BuildId>) -> Vec<PathBuf> {
        let listed = |folder: &str| {
            let entries = self.rooted(Path::new(folder)).read_dir().into_iter().flatten();
            let mut paths: Vec<_> = entries.filter_map(|entry| Some(entry.ok()?.path())).collect();
            paths.sort();
            paths
        };
        let in_boot = ["/boot", "/usr/lib/debug/boot"].into_iter().flat_map(listed);
        let in_boot =
            in_boot.filter(|path| path.file_name().unwrap_or_default().to_string_lossy().starts_with("vmlinux-"));
        let releases = ["/usr/lib/debug/lib/modules", "/lib/modules"].into_iter().flat_map(listed);
        let in_releases = releases.flat_map(|release| [release.join("vmlinux"), release.join("build/vmlinux")]);
        let fits = |path: &PathBuf| super::open(path).is_ok_and(|file| file.build_id() == id);
        id.map_or_else(Vec::new, |_| in_boot.chain(in_releases).filter(fits).collect())
    }

    pub(super) fn debug_places(
        &self,
        file: &OpenedFile,
        recorded: &[u8],
        link: Option<PathBuf>,
    ) -> impl Iterator<Item = PathBuf> + '_ {
        let id = file.build_id();
        let recorded = original_path(recorded);
        let system = self.rooted(Path::new("/usr/lib/debug"));
        let mirrored = system.join(relative(&recorded));
        let rooted = self.rooted(&recorded);
        let mut paths = Vec::new();
        if let Some(link) = link.as_deref().and_then(Path::file_name) {
            for folder in [&file.path, &rooted, &mirrored].into_iter().filter_map(|path| path.parent()) {
                paths.extend([folder.join(link), folder.join(".debug").join(link)]);
            }
        }
        paths.extend(self.cached(id, &["debug", "elf"]));
        for hex in spellings(id) {
            paths.push(system.join(".build-id").join(&hex[..2]).join(format!("{}.debug", &hex[2..])));
        }
        paths.extend([with_suffix(&mirrored, ".debug"), mirrored, with_suffix(&file.path, ".debug"), rooted]);
        paths.into_iter().chain(self.fetched(id)).chain(self.in_symdirs(id, link.into_iter().collect()))
    }
}
