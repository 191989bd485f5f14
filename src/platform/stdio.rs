//! Standard input and output as plain files.

use std::fs::File;
use std::io;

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
