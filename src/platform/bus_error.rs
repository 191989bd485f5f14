//! Explains the SIGBUS that reading a mapped file raises once the file has been cut short.

use std::ffi::{c_int, c_void};

use super::fatal::fail;
use crate::base::Escaped;

#[expect(unsafe_code)]
pub(super) fn install_handler() {
    // SAFETY: all zeros are a valid `sigaction` with an empty mask, and the handler has the type that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &raw const action, std::ptr::null_mut());
    }
}

/// The signal comes from the thread's own read of a mapped file. That is never inside the allocator or the list of
/// temporary files, so the handler may use both. It does not return.
#[expect(unsafe_code)]
extern "C" fn on_bus_error(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, whose address is set for SIGBUS.
    let address = unsafe { (*info).si_addr() }.addr();
    let name = file_mapped_at(address).unwrap_or_else(|| "a recording or a binary".into());
    fail(format_args!(
        "{name} was cut short or became unreadable while it was being read; let it be written, and run again"
    ))
}

/// Only Linux lists a process's mappings.
fn file_mapped_at(address: usize) -> Option<String> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let path = &line[line.find('/')?..];
        range.contains(&address).then(|| Escaped(path.as_bytes()).to_string())
    })
}
