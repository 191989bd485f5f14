//! The file, folder or pipe that a recording goes to.
//!
//! Unlike other output, a recording is written in place: what a killed recorder leaves is worth keeping.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::base::Escaped;
use crate::perf_data::{AuxTraceRecord, FileForm, NewFeatures, PerfEvent, PerfWriter};
use crate::platform;

/// The name of the recording in a folder that also holds the kernel's code or the binaries.
const DATA_FILE: &str = "data";

/// A recording that is being written.
pub struct RecordOutput {
    pub writer: PerfWriter<BufWriter<File>>,
    pub is_pipe: bool,
    pub trace_bytes: u64,
    buffers: u64,
}

/// Whether a folder holds what `--kcore` writes, and nothing else.
fn is_recording_folder(path: &Path) -> bool {
    let is_ours = |entry: fs::DirEntry| entry.file_name() == DATA_FILE || entry.file_name() == "kcore_dir";
    path.join(DATA_FILE).is_file() && path.read_dir().is_ok_and(|mut all| all.all(|entry| entry.is_ok_and(is_ours)))
}

/// The open file that a path such as `/dev/stdout` stands for.
fn inherited_stream(path: &Path) -> Option<io::Result<File>> {
    platform::inherited_file(&fs::read_link(path).unwrap_or_else(|_| path.into()))
}

/// The name that a recording will take, from which an earlier one has been moved away.
pub struct ClearedPath<'p> {
    path: &'p Path,
    /// Where the earlier one is now.
    pub kept_old: Option<PathBuf>,
    /// Whether the recorder will make the file or folder. It does not make a device or a named pipe.
    is_new: bool,
}

impl<'p> ClearedPath<'p> {
    pub fn new(path: &'p Path) -> Result<Self> {
        let kept_old = keep_old(path)?;
        Ok(Self { path, kept_old, is_new: path.symlink_metadata().is_err() })
    }

    /// Removes a recording that never began, and puts the earlier one back. If that fails, it still has its other name.
    pub fn undo(self) {
        if self.is_new {
            let _never_made = fs::remove_file(self.path)
                .or_else(|_| fs::remove_file(self.path.join(DATA_FILE)).and_then(|()| fs::remove_dir(self.path)));
        }
        if let Some(old) = self.kept_old {
            let _stays_old = fs::rename(old, self.path);
        }
    }
}

/// Moves a file or a recording's folder out of the way, and returns its new name.
fn keep_old(path: &Path) -> Result<Option<PathBuf>> {
    let is_stream = inherited_stream(path).is_some();
    match path.metadata() {
        Ok(old) if !is_stream && (old.is_dir() || old.is_file() && old.len() > 0) => {}
        _ => return Ok(None),
    }
    ensure!(
        !path.is_dir() || is_recording_folder(path),
        "{} is a folder, and not just a recording; name another output with -o",
        Escaped::path(path)
    );
    let mut old = path.components().as_path().as_os_str().to_owned();
    old.push(".old");
    let old = PathBuf::from(old);
    let cannot_keep = || format!("cannot keep the earlier {} as {}", Escaped::path(path), Escaped::path(&old));
    if is_recording_folder(&old) {
        fs::remove_dir_all(&old).with_context(cannot_keep)?;
    } else if old.is_file() {
        fs::remove_file(&old).with_context(cannot_keep)?;
    }
    fs::rename(path, &old).with_context(cannot_keep)?;
    Ok(Some(old))
}

/// A recording shows what other users' processes did, so only its owner may read it.
fn create(path: &Path, is_folder: bool) -> io::Result<File> {
    if is_folder {
        DirBuilder::new().mode(0o700).create(path)?;
    }
    let path = if is_folder { &path.join(DATA_FILE) } else { path };
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path)
}

impl RecordOutput {
    /// `None` is standard output.
    pub fn start(
        path: Option<&Path>,
        is_folder: bool,
        events: &[PerfEvent],
        features: NewFeatures,
    ) -> io::Result<Self> {
        let (file, can_seek) = match (path, path.and_then(inherited_stream)) {
            (None, _) => (platform::raw_stdout()?, false),
            (_, Some(stream)) => (stream?, false),
            (Some(path), None) => (create(path, is_folder)?, is_folder || path.is_file()),
        };
        let form = if can_seek { FileForm::File } else { FileForm::Pipe };
        let mut writer = PerfWriter::start(BufWriter::new(file), form, events, features)?;
        writer.write_features_early()?;
        Ok(Self { writer, is_pipe: !can_seek, trace_bytes: 0, buffers: 0 })
    }

    /// Writes an AUXTRACE record, whose size and reference it sets, and its trace.
    pub fn write_trace(&mut self, record: AuxTraceRecord, trace: &[u8]) -> io::Result<()> {
        self.trace_bytes += trace.len() as u64;
        self.buffers += 1;
        self.writer.write_trace(AuxTraceRecord { reference: self.buffers, ..record }, trace)
    }
}
