//! Starts a command, but holds it before its `exec` until its events are open.
#![expect(unsafe_code)]

use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::thread::{self, JoinHandle};

use crate::base::Pid;

/// A process that waits to run its command. If this is dropped, the command never runs.
pub struct HeldCommand {
    pub pid: Pid,
    release: PipeWriter,
    /// `spawn` returns only after the `exec`, so a thread waits for it.
    spawning: JoinHandle<io::Result<Child>>,
}

impl HeldCommand {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let (mut pid_reader, mut pid_writer) = io::pipe()?;
        let (mut release_reader, release) = io::pipe()?;
        let parents_end = release.as_raw_fd();
        let wait = move || {
            // SAFETY: this is the child's own copy of the descriptor, which nothing in the child uses.
            unsafe { libc::close(parents_end) };
            pid_writer.write_all(&std::process::id().to_ne_bytes())?;
            if release_reader.read_exact(&mut [0]).is_err() {
                // The recorder has given up. An error would go to it through a pipe, and abort loudly if it has exited.
                // SAFETY: `_exit` is a system call, which is allowed between `fork` and `exec`.
                unsafe { libc::_exit(libc::EXIT_FAILURE) };
            }
            Ok(())
        };
        // SAFETY: between `fork` and `exec`, the closure only makes system calls. It neither allocates nor locks.
        unsafe { command.pre_exec(wait) };
        let spawning = thread::Builder::new().spawn(move || command.spawn())?;
        let mut pid = [0; 4];
        match pid_reader.read_exact(&mut pid) {
            Ok(()) => Ok(Self { pid: Pid(i32::from_ne_bytes(pid)), release, spawning }),
            Err(error) => Err(spawning.join().ok().and_then(Result::err).unwrap_or(error)),
        }
    }

    /// Lets the command run. It fails if the `exec` does.
    pub fn release(mut self) -> io::Result<Child> {
        self.release.write_all(&[0])?;
        self.spawning.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
    }
}
