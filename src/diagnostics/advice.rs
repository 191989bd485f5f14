//! What to do about each cause of loss.

use crate::base::{Escaped, Mapping, MappingKind};
use crate::image::Missing;
use crate::queue::LossCause;

/// What would supply the code of `mapping`.
pub fn advice_on_missing_code(missing: &Missing, mapping: &Mapping) -> String {
    let supply = match mapping.kind {
        MappingKind::Kernel => "give the kernel with -k VMLINUX, or record with `perf record --kcore`",
        MappingKind::Module => "give the module with --symdir DIR or --symfs DIR, or record with `perf record --kcore`",
        MappingKind::Dump(_) => "put the memory dump where the snapshot's .ini file says",
        MappingKind::User if mapping.path.starts_with(b"[") => {
            "run `perf archive` on the traced machine, unpack the result, and give it with --buildid-dir DIR"
        }
        MappingKind::User => "give the traced machine's copy with --symfs DIR, --symdir DIR or --buildid-dir DIR",
    };
    match missing {
        Missing::Anonymous => "such code cannot be decoded; compile it ahead of time to trace it".into(),
        Missing::PackedArchive { path } => {
            format!(
                "unpack it with `mkdir DIR && tar -xf {} -C DIR`, and give --buildid-dir DIR",
                Escaped(path.as_os_str().as_encoded_bytes())
            )
        }
        Missing::UnknownModuleLayout { .. } => {
            "give the traced machine's /proc/kallsyms with --kallsyms FILE, or record with `perf record --kcore`".into()
        }
        Missing::WrongBuildId { .. } => format!("{supply}; --ignore-build-ids takes this file as it is"),
        _ => supply.into(),
    }
}

/// What to check when the code that was found does not fit the trace.
pub fn advice_on_wrong_code(kind: &MappingKind) -> &'static str {
    match kind {
        MappingKind::Kernel | MappingKind::Module => "a kernel patches itself, so record it with `perf record --kcore`",
        MappingKind::Dump(_) => "check that the dump holds the code that ran, at the address in its .ini file",
        MappingKind::User => "check that it is the file that ran",
    }
}

/// The advice that holds whatever the code.
pub fn general_advice(cause: LossCause) -> Option<&'static str> {
    Some(match cause {
        LossCause::Overflow => "trace less at once: fewer CPUs, an address filter, no cycle counts",
        LossCause::Truncated => "record with a larger buffer, as with `perf record -m,16M`",
        LossCause::Unmapped => {
            "record as root to get the kernel's mapping; code that is generated at run time has none"
        }
        LossCause::UnknownThread => "record with -a to get the mappings of every thread",
        LossCause::Guest => "record with the H modifier to leave guests out",
        LossCause::UnknownReturn => "supply the missing code, or record without `retstack`",
        LossCause::Untraced => "turn Q elements off in the trace unit",
        // These depend on the kind of code.
        LossCause::MissingCode | LossCause::Mismatch | LossCause::EndlessCode => return None,
        LossCause::Damage | LossCause::NoSync | LossCause::UnsupportedState => return None,
    })
}
