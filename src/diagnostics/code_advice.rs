//! What to do about code that is missing or does not fit. It leaves out what was already done, and what the recorder
//! cannot do.

use crate::base::{Architecture, Escaped, MappingKind};
use crate::code::Program;
use crate::image::{LoadedImage, Missing};
use crate::perf_data::Feature;

/// The remedies that apply, as alternatives. `otherwise` is for when none does.
fn any_of(remedies: &[Option<&str>], otherwise: &str) -> String {
    let left: Vec<_> = remedies.iter().copied().flatten().collect();
    if left.is_empty() { otherwise.into() } else { left.join(", or ") }
}

fn is_from_simpleperf(binary: &LoadedImage) -> bool {
    binary.hints().features.get(Feature::SIMPLEPERF_META).is_some()
}

fn record_kcore(binary: &LoadedImage) -> Option<&'static str> {
    let is_from_perf = !is_from_simpleperf(binary) && !binary.hints().is_bare_metal;
    (binary.hints().kcore_dir.is_none() && is_from_perf).then_some("record with `perf record --kcore`")
}

fn give_kallsyms(binary: &LoadedImage) -> Option<&'static str> {
    let (hints, options) = (binary.hints(), binary.search_options());
    (options.kallsyms.is_none() && hints.kcore_dir.is_none())
        .then_some("give the traced machine's /proc/kallsyms with --kallsyms FILE")
}

/// Says where to put a file: into a folder that was given, or else which option gives one.
fn supply_file(binary: &LoadedImage, what: &str) -> String {
    let options = binary.search_options();
    match (options.symfs.is_some(), options.symdirs.is_empty()) {
        (_, false) => format!("add {what} to a --symdir folder"),
        (true, true) => format!("put {what} at its path under the --symfs folder, or give it with --symdir DIR"),
        (false, true) if options.build_id_dir.is_some() || is_from_simpleperf(binary) => {
            format!("give {what} with --symfs DIR or --symdir DIR")
        }
        (false, true) => format!("give {what} with --symfs DIR, --symdir DIR or --buildid-dir DIR"),
    }
}

fn supply_vdso(binary: &LoadedImage) -> &'static str {
    if is_from_simpleperf(binary) {
        "put the vdso.so that simpleperf saved beside the recording"
    } else if binary.mapping().build_id.is_none() {
        // perf saves only what has a build ID, and by default it gives the vDSO none.
        "decode on the traced machine, put a copy of its vDSO beside the recording as vdso.so, \
         or record with `perf record --no-buildid-mmap` and take `perf archive` along"
    } else if binary.search_options().build_id_dir.is_none() {
        "run `perf archive` on the traced machine, unpack the result, and give it with --buildid-dir DIR"
    } else {
        "put a copy of the traced machine's vDSO beside the recording as vdso.so"
    }
}

/// What would supply the code of `binary`.
pub fn advice_on_missing_code(missing: &Missing, binary: &LoadedImage) -> String {
    let (mapping, options, kcore) = (binary.mapping(), binary.search_options(), record_kcore(binary));
    let supply = match mapping.kind {
        MappingKind::Kernel if options.vmlinux.is_some() => {
            any_of(&[Some("find the vmlinux of the kernel that ran"), kcore], "")
        }
        MappingKind::Kernel => any_of(&[Some("give the kernel with -k VMLINUX"), kcore], ""),
        MappingKind::Module => any_of(&[Some(&supply_file(binary, "the module")), kcore], ""),
        MappingKind::Generated => {
            let remedy =
                kcore.map(|_| "record as root, with a perf that has BPF support, into a file rather than a pipe");
            any_of(&[remedy.filter(|_| mapping.path.starts_with(b"bpf_prog_")), kcore], "such code cannot be decoded")
        }
        MappingKind::Dump(_) => "put the memory dump where the snapshot's .ini file says".into(),
        MappingKind::Firmware { .. } => "give the whole file with --elf".into(),
        MappingKind::User if &*mapping.path == b"[vdso]" => supply_vdso(binary).into(),
        MappingKind::User if mapping.path.starts_with(b"[") => {
            "the kernel supplies such code, and no recorder saves it".into()
        }
        MappingKind::User => supply_file(binary, "the traced machine's copy"),
    };
    match missing {
        Missing::Anonymous => {
            "have the JIT compiler log this code in a jitdump file, and keep that beside the recording".into()
        }
        Missing::PackedArchive { path } => {
            let path = Escaped::path(path);
            format!("unpack it with `mkdir DIR && tar -xf {path} -C DIR`, and give --buildid-dir DIR")
        }
        Missing::UnknownModuleLayout { .. } => any_of(
            &[give_kallsyms(binary), kcore],
            "copy /proc/kallsyms in the traced boot, while the module is loaded",
        ),
        Missing::WrongBuildId { .. } => format!("{supply}; --ignore-build-ids takes this file as it is"),
        _ => supply,
    }
}

/// Why a binary that was found has no code at some address.
pub fn why_code_is_partial(binary: &LoadedImage) -> &'static str {
    match binary.mapping().kind {
        MappingKind::Kernel | MappingKind::Module | MappingKind::Generated if binary.hints().has_text_pokes => {
            "either the file lacks it, or the TEXT_POKE records do not tell how it was patched at the time"
        }
        MappingKind::Module if !binary.is_in_kcore() => "a branch's target, or the place of a section, is not known",
        _ => "the file does not hold all that was mapped",
    }
}

/// What to check when the code that was found does not fit the trace, or lacks a part.
pub fn advice_on_wrong_code(binary: &LoadedImage) -> String {
    const GIVE_VMLINUX: &str = "give -k VMLINUX too, so that static keys that flipped can be followed";
    const PATCHED: &str =
        "see `csdecode info` for the patches that were worked out; kprobes and live patches need `perf record --kcore`";
    const CHANGED: &str =
        "the kernel changed this code while it ran; keep ftrace and kprobes as they are while recording";
    const BOOT_PATCHES: &str = "an x86 kernel patches itself at boot, so record with `perf record --kcore`";
    const UNRECORDED: &str = "patches are followed only by timed trace and a full set of TEXT_POKE records; \
        record without --per-thread and with a larger -m, or keep ftrace and kprobes as they are while recording";
    let (kcore, is_x86) = (record_kcore(binary), binary.hints().architecture != Architecture::Arm);
    match binary.mapping().kind {
        MappingKind::Kernel | MappingKind::Module | MappingKind::Generated
            if is_x86 && !binary.hints().is_bare_metal =>
        {
            any_of(&[kcore.map(|_| BOOT_PATCHES)], UNRECORDED)
        }
        MappingKind::Kernel if binary.hints().is_bare_metal => {
            "check that it is the build that ran, or give a dump of the running kernel with --memory FILE@ADDRESS"
                .into()
        }
        MappingKind::Kernel if binary.is_in_kcore() && binary.kernel_binary().is_none() => {
            any_of(&[binary.search_options().vmlinux.is_none().then_some(GIVE_VMLINUX)], CHANGED)
        }
        MappingKind::Kernel | MappingKind::Module | MappingKind::Generated if binary.is_in_kcore() => CHANGED.into(),
        MappingKind::Kernel | MappingKind::Generated => any_of(&[kcore.map(|_| PATCHED)], CHANGED),
        MappingKind::Module => any_of(&[give_kallsyms(binary), kcore], CHANGED),
        MappingKind::Dump(_) => "check that the dump holds the code that ran, and has the right address".into(),
        MappingKind::Firmware { .. } => {
            "check that it is the build that ran, and that it ran at these addresses".into()
        }
        MappingKind::User => "check that it is the file that ran".into(),
    }
}

/// What to do about addresses that no mapping holds. `None` if the kernel's own mapping is lacking, or hidden.
pub fn advice_on_unmapped_code(program: &Program) -> Option<String> {
    const GENERATED: &str = "code that is generated at run time, such as a seccomp or socket filter, has no mapping";
    let kernel = program.loaded_image(program.history.kernel_mapping()?);
    (kernel.mapping().start.0 != 0).then(|| match give_kallsyms(kernel) {
        Some(remedy) => format!("{GENERATED}; for a module that was loaded during the recording, {remedy}"),
        None => GENERATED.into(),
    })
}
