//! What the host's processor offers to the hot loops beyond portable code. None of it changes a result.

/// Starts to fetch an element into the cache, without waiting for it. An index past the end does no harm.
#[inline(always)]
#[cfg_attr(any(target_arch = "x86_64", target_arch = "aarch64"), allow(unsafe_code, unused_unsafe))]
pub fn prefetch<T>(values: &[T], index: usize) {
    let address = values.as_ptr().wrapping_add(index).cast::<i8>();
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it gives no value and cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every AArch64 processor has the instruction, and it gives no value and cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Runs `work`, compiled for AVX2 and the newer bit instructions if this processor has them.
///
/// That holds only for what is inlined into `work`, which must itself be marked `#[inline(always)]`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[expect(unsafe_code)]
pub fn with_newer_instructions<T>(work: impl FnOnce() -> T) -> T {
    use std::arch::is_x86_feature_detected as has;

    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    fn run<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") {
        // SAFETY: the processor has just been found to have every feature that `run` enables.
        unsafe { run(work) }
    } else {
        work()
    }
}

/// Runs `work`. AArch64 has its vectors and bit instructions in every processor, so the compiler uses them anyway.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub fn with_newer_instructions<T>(work: impl FnOnce() -> T) -> T {
    work()
}
