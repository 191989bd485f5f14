//! Writes a folder that holds a recording with all the files that it needs. The folder appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use tempfile::TempDir;

use crate::image::{FilePlace, LoadedImage, NeededFile};
use crate::input::ArchiveFolder;
use crate::platform::RemovedOnSignal;

/// What `perf record --kcore` copies.
const KERNEL_FILES: [&str; 3] = ["kcore", "kallsyms", "modules"];

/// A temporary folder that takes its name when it is finished, and otherwise vanishes.
pub struct ArchiveWriter {
    temporary: TempDir,
    _cleanup: RemovedOnSignal,
    folder: ArchiveFolder,
    target: PathBuf,
    written: FxHashSet<FilePlace>,
}

impl ArchiveWriter {
    /// Fails if anything but an empty folder is at `target`.
    pub fn create(target: &Path) -> io::Result<Self> {
        if target.symlink_metadata().is_ok() && !target.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(io::Error::new(
                io::ErrorKind::AlreadyExists,
                "it exists, and is no empty folder; remove it, or name another with -o",
            ));
        }
        let target = target.canonicalize().unwrap_or_else(|_| target.to_owned());
        let beside = target.parent().unwrap_or(&target);
        let (temporary, _cleanup) = RemovedOnSignal::create(|| TempDir::with_prefix_in(".csdecode-", beside))?;
        let folder = ArchiveFolder(temporary.path().to_owned());
        fs::create_dir(folder.root())?;
        Ok(Self { temporary, _cleanup, folder, target, written: FxHashSet::default() })
    }

    /// Where the files are until the archive is finished.
    pub fn folder(&self) -> &ArchiveFolder {
        &self.folder
    }

    pub fn add_recording(&self, mut recording: impl Read) -> io::Result<()> {
        io::copy(&mut recording, &mut File::create_new(self.folder.recording())?).map(drop)
    }

    /// Copies a recording that perf wrote as a folder, but for its kernel files.
    pub fn add_recording_folder(&self, source: &Path) -> io::Result<()> {
        let numbered = (0..).map(|number| format!("data.{number}")).take_while(|name| source.join(name).is_file());
        std::iter::once("data".into()).chain(numbered).try_for_each(|name| copy(source, &self.folder.0, &name))
    }

    pub fn add_kcore_dir(&self, source: &Path) -> io::Result<()> {
        let target = self.folder.kcore_dir();
        fs::create_dir(&target)?;
        KERNEL_FILES
            .into_iter()
            .filter(|name| source.join(name).is_file())
            .try_for_each(|name| copy(source, &target, name))
    }

    /// Adds the files of each binary once, however often it was mapped.
    pub fn add_images<'p>(&mut self, images: impl Iterator<Item = &'p LoadedImage>) -> io::Result<()> {
        let mut seen = FxHashSet::default();
        let mut distinct =
            images.filter(|&image| seen.insert((image.name(), &image.mapping().path, image.mapping().build_id)));
        distinct.try_for_each(|image| image.needed_files().into_iter().try_for_each(|file| self.add(file)))
    }

    fn add(&mut self, NeededFile { place, bytes }: NeededFile) -> io::Result<()> {
        let path = match &place {
            FilePlace::Rooted(path) => self.folder.root().join(path),
            FilePlace::Cached(id, name) => {
                let hex = id.to_string();
                self.folder.cache().join(".build-id").join(&hex[..2]).join(&hex[2..]).join(name)
            }
            FilePlace::Kallsyms => self.folder.kallsyms(),
        };
        if self.written.insert(place) {
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(path, &bytes[..])?;
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        fs::rename(self.temporary.path(), &self.target)?;
        let _renamed = self.temporary.keep();
        Ok(())
    }

    /// Moves the files into a folder beside the target that holds the recording, and gives that folder the name.
    #[allow(dead_code, reason = "only hosts that can record use it")]
    pub fn finish_in(self, recorded: &Path) -> io::Result<()> {
        for entry in self.temporary.path().read_dir()? {
            let entry = entry?;
            fs::rename(entry.path(), recorded.join(entry.file_name()))?;
        }
        fs::rename(recorded, &self.target)
    }
}

/// The copy has the permissions of any new file, since perf leaves its own readable by their owner alone.
fn copy(from: &Path, to: &Path, name: &str) -> io::Result<()> {
    io::copy(&mut File::open(from.join(name))?, &mut File::create_new(to.join(name))?).map(drop)
}
