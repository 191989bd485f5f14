//! Why a profile is empty, or of no use to a compiler.

use crate::analysis::profile::{
    BinaryId, BinaryUsage, Compiler, CountedBinary, GccVersion, ListedBinary, Producer, SourceProfile, Verdict, stem,
};
use crate::base::Escaped;
use crate::image::{Image, Missing};

/// How many binaries a message names, and how many messages of one kind there are.
const MOST_NAMES: usize = 5;

/// The first few names, and how many more there are.
pub fn list_some(names: &[impl AsRef<str>]) -> String {
    let first: Vec<_> = names.iter().take(MOST_NAMES).map(AsRef::as_ref).collect();
    match names.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// The first few of some messages about binaries, and one for the rest.
pub fn first_few(messages: &[String]) -> impl Iterator<Item = String> {
    let rest = messages.len().checked_sub(MOST_NAMES).filter(|&more| more > 0);
    messages.iter().take(MOST_NAMES).cloned().chain(rest.map(|more| format!("likewise {more} more binaries")))
}

fn with_build_id(name: &str, id: Option<&BinaryId>) -> String {
    match id.and_then(BinaryId::build_digits) {
        Some(digits) => format!("{name} (build ID {digits})"),
        None => format!("{name} (no build ID)"),
    }
}

/// The first few binaries. Those that share a file name are shown with their build IDs.
pub fn list_binaries(binaries: &[(Option<&BinaryId>, &str)]) -> String {
    let stems: Vec<_> = binaries.iter().map(|(_, name)| stem(name)).collect();
    let label = |(index, &(id, name)): (usize, &(Option<&BinaryId>, &str))| {
        let is_shared = index < MOST_NAMES && stems.iter().filter(|&other| *other == stems[index]).count() > 1;
        if is_shared { with_build_id(name, id) } else { name.into() }
    };
    list_some(&binaries.iter().enumerate().map(label).collect::<Vec<_>>())
}

/// `chosen` is the file of `--binary-file`.
pub fn why_empty(usage: &BinaryUsage, chosen: Option<&Image>) -> String {
    if let Some(reason) = without_addresses(usage) {
        return reason;
    }
    let mut others = usage.binaries(Verdict::NotChosen);
    let Some((path, id)) = chosen.and_then(|file| Some((file.path(), file.build_id()?))) else {
        return match &others[..] {
            [] => "no code ran in a binary that was found".into(),
            others => format!("--binary matches none of the binaries that ran, which are {}", list_binaries(others)),
        };
    };
    let path = Escaped::path(path).to_string();
    // Another build of the same program is the likeliest mistake.
    others.sort_by_key(|(_, name)| stem(name) != stem(&path));
    let others: Vec<_> = others.iter().map(|&(id, name)| with_build_id(name, id)).collect();
    let instead = if others.is_empty() { String::new() } else { format!("; what ran is {}", list_some(&others)) };
    format!("{path}, whose build ID is {id}, never ran{instead}")
}

pub fn warnings(usage: &BinaryUsage) -> impl Iterator<Item = String> {
    let without_lines = usage.hot(Verdict::ProfiledWithoutLines).map(|(name, share)| {
        format!(
            "{name} has {:.0}% of the profile but no line table, which the compiler's tools need; \
             build it with -g, or give them the unstripped file",
            100.0 * share
        )
    });
    let with_dwarf_5 = usage.hot(Verdict::ProfiledWithDwarf5).map(|(name, _)| {
        format!(
            "{name} has DWARF 5, from which AutoFDO 0.19 makes an empty profile; \
             use --format clang or --format gcc, or build it with -gdwarf-4"
        )
    });
    without_lines.chain(with_dwarf_5).chain(without_addresses(usage))
}

fn without_addresses(usage: &BinaryUsage) -> Option<String> {
    let binaries = usage.binaries(Verdict::NoAddresses);
    (!binaries.is_empty()).then(|| {
        format!(
            "what ran in {} is at no address of an ELF file's code; a profile of the kernel needs its vmlinux (-k), \
             and one of a module its .ko file (--symdir)",
            list_binaries(&binaries)
        )
    })
}

const FULL_DEBUG_INFORMATION: &str = "build it with -g, or in clang with -gline-tables-only -fdebug-info-for-profiling";

fn missing_objects(name: &str, profile: &SourceProfile) -> Option<String> {
    (!profile.missing_objects.is_empty()).then(|| {
        format!(
            "{name} has split DWARF, and the functions in {} are left out, because no such file of that build was \
             found; put the .dwo files or a .dwp file beside it, or name their folder with --symdir",
            list_some(&profile.missing_objects)
        )
    })
}

/// Why none of a binary's counts could be given a line.
pub fn why_no_lines(binary: &CountedBinary, profile: &SourceProfile) -> String {
    let name = &binary.name;
    if !binary.described_by.has_line_table() {
        return format!("{name} has no line table; build it with -g, or name the unstripped file with --binary-file");
    }
    missing_objects(name, profile).unwrap_or_else(|| {
        format!("the debug information of {name} does not describe the functions that ran; {FULL_DEBUG_INFORMATION}")
    })
}

/// What is likely to keep the compiler from using much of a profile.
pub fn source_warnings(binary: &CountedBinary, profile: &SourceProfile, compiler: Compiler) -> Vec<String> {
    let name = &binary.name;
    let mut warnings = Vec::from_iter(missing_objects(name, profile));
    let share = |bytes: u64| bytes as f64 / profile.bytes_run.max(1) as f64;
    let left_out = 1.0 - profile.bytes_by_producer.values().map(|&bytes| share(bytes)).sum::<f64>();
    // A C library that is linked in has no debug information, and is not what gets rebuilt.
    if warnings.is_empty() && (left_out > 0.5 || share(profile.bytes_without_declaration) > 0.05) {
        warnings.push(format!(
            "{:.0}% of what ran in {name} is left out, because its debug information does not describe those \
             functions; {FULL_DEBUG_INFORMATION}",
            100.0 * left_out
        ));
    }
    let producer = profile.bytes_by_producer.iter().max_by_key(|&(_, bytes)| bytes).map(|(&producer, _)| producer);
    warnings.extend(match (producer, compiler) {
        (Some(Producer::Llvm), Compiler::Clang) if binary.described_by.has_pseudo_probes() => Some(format!(
            "{name} has pseudo-probes, and -fpseudo-probe-for-profiling needs a profile by probe, not by line; \
             use --format llvm and llvm-profgen"
        )),
        (Some(producer @ Producer::Gcc(_)), Compiler::Clang) | (Some(producer @ Producer::Llvm), Compiler::Gcc(_)) => {
            Some(format!(
                "{name} was built by {producer}, whose inlining and discriminators are not those of {}, \
                 so part of the profile will not apply",
                compiler.extension()
            ))
        }
        (Some(producer @ Producer::Gcc(version)), Compiler::Gcc(None)) if !version.is_supported() => Some(format!(
            "{name} was built by {producer}, but only GCC {} to {} read this profile; \
             for others, use --format autofdo and create_gcov",
            GccVersion::OLDEST.0,
            GccVersion::NEWEST.0
        )),
        _ => None,
    });
    warnings
}

pub fn lists_without_binary(binary: &ListedBinary, missing: &Missing) -> String {
    let name = with_build_id(&binary.name(), Some(&binary.id()));
    format!("branch lists lost: {name}: {missing}; name its folder with --symdir, or the file with --binary-file")
}

pub fn lists_astray(binary: &ListedBinary, atoms: u64) -> String {
    format!(
        "branch lists lost in {} ({atoms} branches): they lead where its file has no code or no target; \
         the file is of another build, or the code was changed in memory",
        binary.name()
    )
}
