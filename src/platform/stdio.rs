//! Standard input and output as plain files.

use std::fs::File;
use std::io;
use std::path::Path;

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

/// The open file that a path such as `/dev/fd/1` stands for. It shares its offset and its mode with whoever opened it.
#[cfg(unix)]
#[expect(unsafe_code)]
pub fn inherited_file(path: &Path) -> Option<io::Result<File>> {
    let folder = path.parent()?.canonicalize().ok()?;
    if !["/dev/fd", "/proc/self/fd"].iter().any(|own| Path::new(own).canonicalize().is_ok_and(|own| own == folder)) {
        return None;
    }
    let number = path.file_name()?.to_str()?.parse::<std::os::fd::RawFd>().ok().filter(|_| path.exists())?;
    // SAFETY: the folder has just listed the descriptor as open, and it is borrowed only to be duplicated.
    let descriptor = unsafe { std::os::fd::BorrowedFd::borrow_raw(number) };
    Some(descriptor.try_clone_to_owned().map(File::from))
}

/// Other hosts have no paths for open files.
#[cfg(not(unix))]
pub fn inherited_file(_: &Path) -> Option<io::Result<File>> {
    None
}
