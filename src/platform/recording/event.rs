//! An event that is open in the kernel.
#![expect(unsafe_code)]

use std::ffi::{CString, c_int};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};

use perf_event_open_sys::{bindings, ioctls};

use crate::base::{Cpu, Tid};

/// The descriptor that `perf_event_open` gave.
pub struct OpenEvent(File);

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl OpenEvent {
    /// Opens the event whose `perf_event_attr` is given. `None` stands for any thread, or any CPU.
    pub fn open(attr: &[u8], thread: Option<Tid>, cpu: Option<Cpu>) -> io::Result<Self> {
        // The kernel reads as many bytes as the attribute's size says, which is at most a page.
        let mut room = vec![0_u64; rustix::param::page_size() / 8];
        bytemuck::cast_slice_mut(&mut room)[..attr.len()].copy_from_slice(attr);
        let (thread, cpu) = (thread.map_or(-1, |tid| tid.0), cpu.map_or(-1, |cpu| cpu.0.cast_signed()));
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `room` is aligned, writable and as large as the kernel may read. The new descriptor has no other owner.
        unsafe {
            let number =
                checked(perf_event_open_sys::perf_event_open(room.as_mut_ptr().cast(), thread, cpu, -1, flags))?;
            Ok(Self(File::from_raw_fd(number)))
        }
    }

    /// The ID that its records carry.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the call writes one number to `id`.
        checked(unsafe { ioctls::ID(self.0.as_raw_fd(), &raw mut id) }).map(|_| id)
    }

    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: the call takes no pointer.
        checked(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }

    pub fn disable(&self) -> io::Result<()> {
        // SAFETY: the call takes no pointer.
        checked(unsafe { ioctls::DISABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }

    /// Sends its records to the ring that another event has mapped.
    pub fn redirect_to(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: the call takes no pointer.
        checked(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner.0.as_raw_fd()) }).map(drop)
    }

    pub fn set_filter(&self, filter: &str) -> io::Result<()> {
        let filter = CString::new(filter)?;
        // SAFETY: the call only reads the string, which ends in a NUL.
        checked(unsafe { ioctls::SET_FILTER(self.0.as_raw_fd(), filter.as_ptr().cast_mut()) }).map(drop)
    }

    /// How many of its records the kernel could not write. `None` unless its read format has just that.
    pub fn lost_records(&self) -> Option<u64> {
        let mut count_and_lost = [0_u64; 2];
        let len = (&self.0).read(bytemuck::cast_slice_mut(&mut count_and_lost)).ok()?;
        (len == size_of_val(&count_and_lost)).then_some(count_and_lost[1])
    }
}

impl AsFd for OpenEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
