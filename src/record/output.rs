//! The file, folder or pipe that a recording goes to.
//!
//! Unlike other output, a recording is written in place: what a killed recorder leaves is worth keeping.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::perf_data::{AuxTraceRecord, FileForm, NewFeatures, PerfEvent, PerfWriter};
use crate::platform;

/// The name of the recording in a folder that also holds the kernel's code.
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

/// Moves a file or a recording's folder out of the way, and returns its new name.
pub fn keep_old(path: &Path) -> Result<Option<PathBuf>> {
    let is_stream = platform::inherited_file(&fs::read_link(path).unwrap_or_else(|_| path.into())).is_some();
    match path.metadata() {
        Ok(old) if !is_stream && (old.is_dir() || old.is_file() && old.len() > 0) => {}
        _ => return Ok(None),
    }
    ensure!(!path.is_dir() || is_recording_folder(path), "{} is a folder, and not just a recording", path.display());
    let mut old = path.components().as_path().as_os_str().to_owned();
    old.push(".old");
    let old = PathBuf::from(old);
    let cannot_keep = || format!("cannot keep the earlier {} as {}", path.display(), old.display());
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
        let stream =
            path.and_then(|path| platform::inherited_file(&fs::read_link(path).unwrap_or_else(|_| path.into())));
        let (file, can_seek) = match (path, stream) {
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
