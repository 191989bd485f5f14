//! The memory that the kernel and a recorder share: a control page, a ring of records, and an AUX ring of trace.
#![expect(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering, fence};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::OpenEvent;

/// One of the two rings. Positions count all bytes that were ever written, unless the hardware says otherwise.
pub struct RingArea<'m> {
    bytes: *const u8,
    size: usize,
    head: &'m AtomicU64,
    tail: &'m AtomicU64,
}

impl RingArea<'_> {
    pub fn size(&self) -> usize {
        self.size
    }

    /// Where the kernel will write next.
    pub fn head(&self) -> u64 {
        self.head.load(Ordering::Acquire)
    }

    /// Lets the kernel write over all that lies before `tail`.
    pub fn set_tail(&self, tail: u64) {
        self.tail.store(tail, Ordering::SeqCst);
    }

    /// Appends the bytes from an offset on, which must not reach past the end.
    pub fn copy(&self, offset: usize, len: usize, out: &mut Vec<u8>) {
        assert!(offset <= self.size && len <= self.size - offset);
        // SAFETY: the bytes lie within the mapping. The kernel leaves them alone until the tail is moved, or
        // while the event is disabled, and any value is a valid byte.
        out.extend_from_slice(unsafe { std::slice::from_raw_parts(self.bytes.add(offset), len) });
    }
}

/// An event's mapped rings.
pub struct MappedRing {
    aux: Option<MmapRaw>,
    data: MmapRaw,
}

/// A 64-bit field of the control page.
macro_rules! control_word {
    ($ring:expr, $field:ident) => {
        // SAFETY: the control page is mapped for as long as the ring lives, and the field is aligned.
        unsafe { AtomicU64::from_ptr(&raw mut (*$ring.control_page()).$field) }
    };
}

impl MappedRing {
    /// `size` is a power of two, and at least a page.
    pub fn new(event: &OpenEvent, size: usize) -> io::Result<Self> {
        let data = MmapOptions::new().len(rustix::param::page_size() + size).map_raw(event.as_fd().as_raw_fd())?;
        Ok(Self { aux: None, data })
    }

    /// Adds the AUX ring. The kernel overwrites old trace if, and only if, the ring is mapped read-only.
    pub fn map_aux(&mut self, event: &OpenEvent, size: usize, is_overwritten: bool) -> io::Result<()> {
        let offset = self.data.len() as u64;
        control_word!(self, aux_offset).store(offset, Ordering::SeqCst);
        control_word!(self, aux_size).store(size as u64, Ordering::SeqCst);
        let (mut options, descriptor) = (MmapOptions::new(), event.as_fd().as_raw_fd());
        options.offset(offset).len(size);
        self.aux =
            Some(if is_overwritten { options.map_raw_read_only(descriptor) } else { options.map_raw(descriptor) }?);
        Ok(())
    }

    fn control_page(&self) -> *mut perf_event_mmap_page {
        self.data.as_mut_ptr().cast()
    }

    pub fn records(&self) -> RingArea<'_> {
        let page = rustix::param::page_size();
        let (head, tail) = (control_word!(self, data_head), control_word!(self, data_tail));
        RingArea { bytes: self.data.as_ptr().wrapping_add(page), size: self.data.len() - page, head, tail }
    }

    pub fn aux(&self) -> Option<RingArea<'_>> {
        let (head, tail) = (control_word!(self, aux_head), control_word!(self, aux_tail));
        self.aux.as_ref().map(|aux| RingArea { bytes: aux.as_ptr(), size: aux.len(), head, tail })
    }

    /// A consistent copy of the control page, which the kernel updates under a sequence count.
    pub fn control(&self) -> perf_event_mmap_page {
        let page = self.control_page();
        loop {
            // SAFETY: the page is mapped, and any bytes are a valid value of it.
            let sequence = || unsafe { (&raw const (*page).lock).read_volatile() };
            let before = sequence();
            fence(Ordering::Acquire);
            // SAFETY: as above.
            let copy = unsafe { page.read_volatile() };
            fence(Ordering::Acquire);
            if before % 2 == 0 && sequence() == before {
                return copy;
            }
        }
    }

    /// Whether the control page's conversion of the hardware's counter is valid, and whether that counter is short.
    pub fn counter_capabilities(&self) -> (bool, bool) {
        // SAFETY: both forms of the union are plain bits.
        let bits = unsafe { self.control().__bindgen_anon_1.__bindgen_anon_1 };
        (bits.cap_user_time_zero() != 0, bits.cap_user_time_short() != 0)
    }
}
