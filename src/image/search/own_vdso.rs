//! A vDSO that is in no file: the one that the recording holds, or this machine's if it is the traced one.

use std::fs;

use super::OpenedFile;
use crate::base::{Mapping, SharedBytes};
use crate::image::RecordedHints;
use crate::perf_data::Feature;
use crate::platform::read_vdso;

/// The recording's vDSO or this process's, if there is evidence that it is the one in `mapping`.
pub fn own_vdso(mapping: &Mapping, hints: &RecordedHints) -> Option<OpenedFile> {
    let saved = hints.features.0.get(&Feature::VDSO_IMAGE).filter(|_| mapping.start.0 > u32::MAX.into());
    if let Some(image) = saved.filter(|_| &*mapping.path == b"[vdso]") {
        return Some(OpenedFile::new("[vdso] in the recording".into(), image.clone()));
    }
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
