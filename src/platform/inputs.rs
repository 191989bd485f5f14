//! Remembers which files the command has read, so that its output never replaces one of them.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::sync::{Mutex, PoisonError};

use super::fatal::is_command;

/// A file's device and inode. Open handles would do too, but a recording can name more files than may be open.
type DeviceAndInode = (u64, u64);

static INPUTS: Mutex<BTreeSet<DeviceAndInode>> = Mutex::new(BTreeSet::new());

pub fn note_input(file: &Metadata) {
    if is_command() {
        INPUTS.lock().unwrap_or_else(PoisonError::into_inner).extend(identity(file));
    }
}

pub fn is_input(file: &Metadata) -> bool {
    identity(file).is_some_and(|identity| INPUTS.lock().unwrap_or_else(PoisonError::into_inner).contains(&identity))
}

#[cfg(unix)]
fn identity(file: &Metadata) -> Option<DeviceAndInode> {
    use std::os::unix::fs::MetadataExt;
    file.is_file().then(|| (file.dev(), file.ino()))
}

/// Windows itself refuses to replace a file that is mapped.
#[cfg(not(unix))]
fn identity(_: &Metadata) -> Option<DeviceAndInode> {
    None
}
