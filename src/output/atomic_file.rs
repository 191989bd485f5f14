//! Writes an output file whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::platform::{self, RemovedOnSignal};

/// As many links as Linux follows.
const MAX_LINKS: usize = 40;

/// A temporary file that takes the place of a path when it is finished, and otherwise vanishes.
///
/// A link is followed, and a file that is replaced keeps its permissions. What cannot be replaced,
/// such as a device, a pipe or `/dev/stdout`, is written directly. A file that the run reads is never replaced.
pub enum AtomicFile {
    Direct(File),
    Temporary { file: NamedTempFile, target: PathBuf, _cleanup: RemovedOnSignal },
}

impl AtomicFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        if let Some(file) = links(path).find_map(|link| platform::inherited_file(&link)) {
            return file.map(Self::Direct);
        }
        refuse_input(path)?;
        let old = match fs::metadata(path) {
            Ok(old) => Some(old),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let target = links(path).last().unwrap_or_default();
        // A link under /proc can lead to a file that no longer has a name.
        if old.as_ref().is_some_and(|old| !old.is_file() || !target.exists()) {
            return File::create(path).map(Self::Direct);
        }
        let (file, _cleanup) = RemovedOnSignal::create(|| create_beside(&target))?;
        if let Some(old) = old {
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self::Temporary { file, target, _cleanup })
    }

    pub fn file(&self) -> &File {
        match self {
            Self::Direct(file) => file,
            Self::Temporary { file, .. } => file.as_file(),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        let Self::Temporary { file, target, _cleanup } = self else { return Ok(()) };
        // Binaries are opened as the trace reaches them, so only now is it known which were read.
        refuse_input(&target)?;
        file.persist(&target).map(drop).map_err(|failed| failed.error)
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file().flush()
    }
}

/// A path and each link that it leads through, whether or not a file is at the end yet.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let follow = |link: &PathBuf| Some(link.with_file_name("").join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS + 1)
}

fn refuse_input(target: &Path) -> io::Result<()> {
    if fs::metadata(target).is_ok_and(|file| platform::is_input(&file)) {
        return Err(io::Error::other("this run reads that file; name another with -o"));
    }
    Ok(())
}

/// A temporary file with the permissions of any new file.
fn create_beside(target: &Path) -> io::Result<NamedTempFile> {
    let folder = target.parent().unwrap_or(target);
    tempfile::Builder::new().prefix(".csdecode-").make_in(folder, |path| File::create_new(path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::Destination;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        Destination::write_whole(&path, |file| file.write_all(b"old")).unwrap();
        let failed =
            Destination::write_whole(&path, |file| file.write_all(b"new").and(Err::<(), _>(io::Error::other("full"))));
        assert_eq!(failed.unwrap_err().to_string(), "full");
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn a_new_file_has_ordinary_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let (ordinary, ours) = (folder.path().join("ordinary"), folder.path().join("ours"));
        fs::write(&ordinary, "").unwrap();
        Destination::write_whole(&ours, |_| Ok(())).unwrap();
        assert_eq!(ours.metadata().unwrap().permissions(), ordinary.metadata().unwrap().permissions());
    }

    #[cfg(unix)]
    #[test]
    fn a_link_stays_a_link_even_before_its_file_exists() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        std::os::unix::fs::symlink("file", &link).unwrap();
        for text in ["first", "second"] {
            Destination::write_whole(&link, |file| file.write_all(text.as_bytes())).unwrap();
            assert!(link.is_symlink());
            assert_eq!(fs::read_to_string(folder.path().join("file")).unwrap(), text);
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_named_pipe_is_written_and_not_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| fs::read(&pipe).unwrap());
            Destination::write_whole(&pipe, |file| file.write_all(b"data")).unwrap();
            assert_eq!(reader.join().unwrap(), b"data");
        });
        assert!(!pipe.is_file());
    }
}
