//! Gets fresh memory its pages all at once.

use std::mem::MaybeUninit;

/// Has the system back the memory now, which costs less than a fault for each page. Where it cannot, nothing happens.
#[cfg_attr(any(target_os = "linux", target_os = "android"), allow(unsafe_code))]
pub fn populate<T>(room: &mut [MaybeUninit<T>]) {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    {
        use rustix::mm::{Advice, madvise};

        let (start, page) = (room.as_mut_ptr().cast::<u8>(), rustix::param::page_size());
        let skipped = start.align_offset(page);
        let len = size_of_val(room).saturating_sub(skipped) / page * page;
        // SAFETY: the pages lie within `room`, and this advice leaves their contents as they are.
        let _is_too_old = unsafe { madvise(start.wrapping_add(skipped).cast(), len, Advice::LinuxPopulateWrite) };
    }
    let _ = room;
}
