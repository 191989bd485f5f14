//! perf's build-id cache, where its settings put it or as `perf archive` packed it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::base::{compression, text_file};
use crate::cli::input::shown;
use crate::platform::RemovedOnSignal;

/// The most that an archive may unpack to.
const LARGEST_ARCHIVE: u64 = 16 << 30;
/// What `perf archive --all` calls the cache, which it packs beside the recording.
const INNER_ARCHIVE: &str = "perf.symbols.tar.bz2";

/// `buildid.dir` from `$PERF_CONFIG`, or else from `~/.perfconfig` or `/etc/perfconfig`.
pub fn configured_folder() -> Option<PathBuf> {
    let unless_set = |variable, path: Option<PathBuf>| path.filter(|_| env::var_os(variable).is_none());
    let files = match env::var_os("PERF_CONFIG") {
        Some(only) => [Some(only.into()), None],
        None => [
            unless_set("PERF_CONFIG_NOGLOBAL", env::home_dir().map(|home| home.join(".perfconfig"))),
            unless_set("PERF_CONFIG_NOSYSTEM", Some("/etc/perfconfig".into())),
        ],
    };
    let mut texts = files.into_iter().flatten().filter(|path| path.is_file()).filter_map(|path| fs::read(path).ok());
    texts.find_map(|text| build_id_folder(&text_file::decode(&text)))
}

fn build_id_folder(settings: &str) -> Option<PathBuf> {
    let mut section = "";
    let mut folder = None;
    for mut line in settings.split(['\n', '\r']).map(str::trim) {
        if let Some((name, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            section = name.trim();
            line = rest;
        }
        if let Some((key, value)) = line.split_once('=')
            && section.eq_ignore_ascii_case("buildid")
            && key.trim().eq_ignore_ascii_case("dir")
        {
            let value = value.trim();
            let quoted = value.strip_prefix('"').and_then(|value| value.split('"').next());
            folder = quoted.or(value.split(['#', ';']).next().map(str::trim));
        }
    }
    folder.filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// A tarball's contents, in a folder that lasts as long as this does.
pub struct UnpackedCache {
    folder: TempDir,
    _cleanup: RemovedOnSignal,
}

impl UnpackedCache {
    pub fn new(tarball: &Path) -> Result<Self> {
        let (folder, _cleanup) = RemovedOnSignal::create(|| TempDir::with_prefix("csdecode-"))
            .context("cannot make a temporary folder (TMPDIR chooses where)")?;
        let inner = folder.path().join(INNER_ARCHIVE);
        unpack(tarball, folder.path())
            .and_then(|()| if inner.is_file() { unpack(&inner, folder.path()) } else { Ok(()) })
            .with_context(|| {
                format!("--buildid-dir {}: it is neither a folder nor a sound tar archive", shown(tarball))
            })?;
        Ok(Self { folder, _cleanup })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn unpack(tarball: &Path, folder: &Path) -> io::Result<()> {
    let mut contents = compression::decompressed(File::open(tarball)?)?.take(LARGEST_ARCHIVE);
    let unpacked = tar::Archive::new(&mut contents).unpack(folder);
    if contents.limit() == 0 {
        return Err(io::Error::other(format!("it unpacks to more than {} GiB", LARGEST_ARCHIVE >> 30)));
    }
    // The message can quote a name from the archive.
    unpacked.map_err(|error| io::Error::other(crate::base::Escaped(error.to_string().as_bytes()).to_string()))
}
