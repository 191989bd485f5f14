//! Every call that depends on the host's operating system.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use crate::base::SharedBytes;

/// Maps a whole file for reading.
#[expect(unsafe_code)]
pub fn map_file(file: &File) -> io::Result<SharedBytes> {
    // SAFETY: the mapping is only read, and all that reads it takes any bytes as input. As with
    // every mapped file, it must not be shortened while we run. Mapping keeps a recording of any
    // size out of anonymous memory.
    let mapped = unsafe { memmap2::Mmap::map(file)? };
    Ok(SharedBytes::new(mapped))
}

/// The CPU that a thread was on when it asked.
#[derive(Clone, Copy)]
pub struct HostCpu(#[cfg(target_os = "linux")] usize);

/// In a virtual machine, Linux leaves a new thread on its parent's CPU for some ten milliseconds
/// while others idle. That is a tenth of a short run.
#[cfg(target_os = "linux")]
impl HostCpu {
    pub fn current() -> Self {
        Self(rustix::thread::sched_getcpu())
    }

    /// Moves the calling thread to another CPU if it is on this one. It stays free to run wherever it could.
    pub fn leave(self) {
        use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
        let is_here = self.0 == Self::current().0 && self.0 < CpuSet::MAX_CPU;
        if is_here && let Ok(allowed) = sched_getaffinity(None) {
            let mut others = allowed;
            others.unset(self.0);
            let _no_other_cpu = sched_setaffinity(None, &others).and_then(|()| sched_setaffinity(None, &allowed));
        }
    }
}

/// Other hosts place threads as they see fit.
#[cfg(not(target_os = "linux"))]
impl HostCpu {
    pub fn current() -> Self {
        Self()
    }

    pub fn leave(self) {}
}

/// The host's path for a path from a recording.
#[cfg(unix)]
pub fn recorded_path(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

/// The host's path for a path from a recording.
#[cfg(not(unix))]
pub fn recorded_path(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Standard output without the standard library's line buffering. A pipe is made larger, which
/// saves most of the switches between us and its reader.
#[cfg(unix)]
pub fn raw_stdout() -> io::Result<File> {
    use std::os::fd::AsFd;
    let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    #[cfg(target_os = "linux")]
    let _not_a_pipe = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
    Ok(file)
}

/// Standard output without the standard library's line buffering.
#[cfg(windows)]
pub fn raw_stdout() -> io::Result<File> {
    use std::os::windows::io::AsHandle;
    Ok(io::stdout().as_handle().try_clone_to_owned()?.into())
}

/// Standard input as a file, so that it can be mapped when it is one.
#[cfg(unix)]
pub fn raw_stdin() -> io::Result<File> {
    use std::os::fd::AsFd;
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Standard input as a file, so that it can be mapped when it is one.
#[cfg(windows)]
pub fn raw_stdin() -> io::Result<File> {
    use std::os::windows::io::AsHandle;
    Ok(io::stdin().as_handle().try_clone_to_owned()?.into())
}

/// Whether two names lead to one file.
#[cfg(unix)]
pub fn is_same_file(one: &std::fs::Metadata, other: &std::fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// Whether two names lead to one file, as far as its size and times tell.
#[cfg(not(unix))]
pub fn is_same_file(one: &std::fs::Metadata, other: &std::fs::Metadata) -> bool {
    let identity = |file: &std::fs::Metadata| (file.len(), file.created().ok(), file.modified().ok());
    identity(one) == identity(other)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    use super::HostCpu;

    #[test]
    fn leaving_a_cpu_keeps_the_users_choice_of_cpus() {
        let mut only_this = CpuSet::new();
        only_this.set(HostCpu::current().0);
        for chosen in [sched_getaffinity(None).unwrap(), only_this] {
            sched_setaffinity(None, &chosen).unwrap();
            HostCpu::current().leave();
            assert_eq!(sched_getaffinity(None).unwrap(), chosen);
        }
    }
}
