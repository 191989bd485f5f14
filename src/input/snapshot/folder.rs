//! Opens the files that a snapshot names.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::ini::Ini;
use crate::base::SharedBytes;
use crate::input::limits::MAX_INI_SIZE;
use crate::platform;

/// A snapshot's folder, in which files are found by the names that its `.ini` files give.
pub struct Folder {
    root: PathBuf,
    /// Cores often share a dump, which is then mapped once.
    mapped: FxHashMap<String, SharedBytes>,
}

impl Folder {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), mapped: FxHashMap::default() }
    }

    /// The file that `name` stands for. Snapshots made on Windows use backslashes and any letter case.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let step = |folder: PathBuf, part: &str| {
            let mut entries = fs::read_dir(&folder).ok()?.flatten();
            let any_case =
                || entries.find(|entry| entry.file_name().eq_ignore_ascii_case(part)).map(|entry| entry.path());
            Some(folder.join(part)).filter(|exact| exact.exists()).or_else(any_case)
        };
        let exact = Some(self.root.join(name)).filter(|path| path.is_file());
        exact.or_else(|| name.split(['/', '\\']).try_fold(self.root.clone(), step).filter(|path| path.is_file()))
    }

    pub fn map(&mut self, name: &str) -> io::Result<SharedBytes> {
        if let Some(bytes) = self.mapped.get(name) {
            return Ok(bytes.clone());
        }
        let path = self.find(name).ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "no such file"))?;
        let bytes = platform::map_file(&File::open(path)?)?;
        self.mapped.insert(name.to_owned(), bytes.clone());
        Ok(bytes)
    }

    pub fn ini(&mut self, name: &str) -> Result<Ini, String> {
        let bytes = self.map(name).map_err(|error| error.to_string())?;
        if bytes.len() > MAX_INI_SIZE {
            return Err(format!("it is larger than {} MiB, which is the limit", MAX_INI_SIZE >> 20));
        }
        Ok(Ini::parse(&bytes))
    }
}
