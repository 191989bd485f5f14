//! Removes unfinished output when the command is interrupted or fails fatally.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While this lives, a file or folder is removed if the command is ended by a signal or a fatal failure.
pub struct RemovedOnSignal(PathBuf);

impl RemovedOnSignal {
    /// Has `create` make the file or folder. No signal is acted on between that and its listing.
    pub fn create<T: AsRef<Path>>(create: impl FnOnce() -> io::Result<T>) -> io::Result<(T, Self)> {
        #[cfg(unix)]
        watch_signals();
        let mut unfinished = unfinished();
        let made = create()?;
        let path = made.as_ref().to_owned();
        unfinished.push(path.clone());
        Ok((made, Self(path)))
    }
}

impl Drop for RemovedOnSignal {
    fn drop(&mut self) {
        unfinished().retain(|path| *path != self.0);
    }
}

fn remove(paths: &[PathBuf]) {
    for path in paths {
        let _already_gone = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
}

/// It does not wait for the list, which the failing thread itself may hold.
pub(super) fn remove_all() {
    if let Ok(paths) = UNFINISHED.try_lock() {
        remove(&paths);
    }
}

/// Starts a thread that waits for the signals that end the process, unless they are ignored or handled already.
#[cfg(unix)]
fn watch_signals() {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    static STARTED: std::sync::Once = std::sync::Once::new();
    STARTED.call_once(|| {
        let (sender, receiver) = std::sync::mpsc::channel::<()>();
        let watch = move || {
            let ending = [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().filter(|&signal| has_default_action(signal));
            let signals = signal_hook::iterator::Signals::new(ending);
            drop(sender);
            if let Some(signal) = signals.ok().and_then(|mut signals| signals.forever().next()) {
                // The list stays locked, so that no other file is begun.
                let paths = unfinished();
                remove(&paths);
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        };
        let _without_cleanup = std::thread::Builder::new().spawn(watch);
        let _handlers_are_in_place = receiver.recv();
    });
}

#[cfg(unix)]
#[expect(unsafe_code)]
fn has_default_action(signal: std::ffi::c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with a null new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_DFL
    }
}
