//! The calls that recording needs, which only Linux and Android have.

mod bpf;
mod child;
mod event;
mod ring;

pub use bpf::{BpfProgram, bpf_program_ids};
pub use child::HeldCommand;
pub use event::OpenEvent;
pub use ring::{MappedRing, RingArea};

/// How many ticks of the timestamp counter there are to a tick of the crystal, as numerator and denominator.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, unused_unsafe)]
pub fn tsc_to_crystal_ratio() -> (u32, u32) {
    const TSC_LEAF: u32 = 0x15;
    // SAFETY: every x86-64 processor has CPUID. Newer compilers know that, and need no `unsafe` here.
    let leaf = |number| unsafe { std::arch::x86_64::__cpuid(number) };
    if leaf(0).eax < TSC_LEAF { (0, 0) } else { (leaf(TSC_LEAF).ebx, leaf(TSC_LEAF).eax) }
}

/// Only x86 has such a ratio.
#[cfg(not(target_arch = "x86_64"))]
pub fn tsc_to_crystal_ratio() -> (u32, u32) {
    (0, 0)
}
