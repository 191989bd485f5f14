//! Ends the command with a message when the host takes away what it needs: memory, or a mapped file.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use super::temporary;

/// A library must leave the process to its user, so nothing here acts until the command turns it on.
static IS_COMMAND: AtomicBool = AtomicBool::new(false);

/// Sets the process up for the command. It is to be called before any thread is started.
pub fn own_the_process() {
    IS_COMMAND.store(true, Ordering::Relaxed);
    #[cfg(unix)]
    super::bus_error::install_handler();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    limit_malloc_arenas();
}

pub(super) fn is_command() -> bool {
    IS_COMMAND.load(Ordering::Relaxed)
}

/// Says why, removes unfinished output and exits with 1. Of several threads that fail, the first does it.
pub(super) fn fail(reason: impl Display) -> ! {
    static IS_FAILING: AtomicBool = AtomicBool::new(false);
    thread_local!(static IS_THIS_THREAD: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    if !IS_FAILING.swap(true, Ordering::Relaxed) {
        IS_THIS_THREAD.set(true);
        let _ = writeln!(io::stderr(), "csdecode: {reason}");
        temporary::remove_all();
    }
    // Removing files can itself run out of memory, and come back here.
    if IS_THIS_THREAD.get() {
        std::process::exit(1);
    }
    loop {
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
}

#[cold]
pub(super) fn out_of_memory(bytes: u64) -> ! {
    fail(format_args!(
        "out of memory or address space: {} MiB more were needed; raise `ulimit -v`, or use fewer threads with -j",
        bytes.div_ceil(1 << 20)
    ))
}

/// The system's allocator, except that running out of memory ends the command with a message that says so.
pub struct Allocator;

#[inline]
fn checked(memory: *mut u8, size: usize) -> *mut u8 {
    if memory.is_null() { out_of_memory(size as u64) } else { memory }
}

// SAFETY: every call goes to the system's allocator with the caller's own arguments, and a failure never unwinds.
#[expect(unsafe_code)]
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        checked(unsafe { System.realloc(memory, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}

/// glibc reserves 64 MiB for each thread's arena. Under `ulimit -v`, arenas get an eighth of the limit.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
fn limit_malloc_arenas() {
    const ARENA_SIZE: u64 = 64 << 20;
    if let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::As).current {
        let arenas = i32::try_from(limit / 8 / ARENA_SIZE).unwrap_or(i32::MAX).max(1);
        // SAFETY: it only sets a parameter of the allocator, and no other thread runs yet.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, arenas) };
    }
}
