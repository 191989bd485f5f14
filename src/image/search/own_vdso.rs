//! The vDSO of the machine that decodes, which is the one that ran if this is the traced machine.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};

use super::OpenedFile;
use crate::base::{Mapping, SharedBytes};
use crate::image::RecordedHints;
use crate::perf_data::Feature;

/// No vDSO is nearly as large.
const LARGEST: u64 = 1 << 20;

/// This process's vDSO, if there is evidence that it is the one in `mapping`. Hosts other than Linux have no such files.
pub fn own_vdso(mapping: &Mapping, hints: &RecordedHints) -> Option<OpenedFile> {
    // A 32-bit process has another vDSO than a 64-bit one.
    let is_as_wide = (mapping.start.0 > u32::MAX.into()) == (usize::BITS == 64);
    if &*mapping.path != b"[vdso]" || !is_as_wide || mapping.build_id.is_none() && !is_traced_kernel(hints) {
        return None;
    }
    let file = OpenedFile::new("[vdso] of this machine".into(), SharedBytes::new(read_vdso()?));
    (mapping.build_id.is_none() || mapping.build_id == file.build_id()).then_some(file)
}

/// Goes by the kernel's build ID, or else by the names of the host and of the release.
fn is_traced_kernel(hints: &RecordedHints) -> bool {
    if let Some(id) = hints.kernel.as_ref().and_then(|kernel| kernel.build_id)
        && let Ok(notes) = fs::read("/sys/kernel/notes")
    {
        return memchr::memmem::find(&notes, &[b"GNU\0", id.bytes()].concat()).is_some();
    }
    let agrees = |feature, path| fs::read(path).is_ok_and(|own| hints.features.text(feature) == Some(own.trim_ascii()));
    agrees(Feature::HOSTNAME, "/proc/sys/kernel/hostname") && agrees(Feature::OS_RELEASE, "/proc/sys/kernel/osrelease")
}

fn read_vdso() -> Option<Vec<u8>> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.split_whitespace().nth(5) == Some("[vdso]"))?;
    let mut addresses = line.split(['-', ' ']).map(|hex| u64::from_str_radix(hex, 16).ok());
    let (start, end) = (addresses.next()??, addresses.next()??);
    let mut bytes = vec![0; end.checked_sub(start).filter(|&len| len <= LARGEST)? as usize];
    let mut memory = File::open("/proc/self/mem").ok()?;
    memory.seek(SeekFrom::Start(start)).ok()?;
    memory.read_exact(&mut bytes).ok()?;
    Some(bytes)
}
