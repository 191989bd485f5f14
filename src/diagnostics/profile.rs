//! Why a profile is empty, or of no use to a compiler.

use crate::analysis::profile::{BinaryUsage, Verdict};

/// How many binaries a message names.
const MOST_NAMES: usize = 5;

/// The first few names, and how many more there are.
pub fn list_some(names: &[&str]) -> String {
    match names.split_at_checked(MOST_NAMES) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

pub fn why_empty(usage: &BinaryUsage) -> String {
    without_addresses(usage).unwrap_or_else(|| match &usage.names(Verdict::NotChosen)[..] {
        [] => "no code ran in a binary that was found".into(),
        names => format!("--binary matches none of the binaries that ran, which are {}", list_some(names)),
    })
}

pub fn warnings(usage: &BinaryUsage) -> impl Iterator<Item = String> {
    let without_lines = usage.hot_without_lines().map(|(name, share)| {
        format!(
            "{name} has {:.0}% of the profile but no line table, which the compiler's tools need; \
             build it with -g, or give them the unstripped file",
            100.0 * share
        )
    });
    without_lines.chain(without_addresses(usage))
}

fn without_addresses(usage: &BinaryUsage) -> Option<String> {
    let names = usage.names(Verdict::NoAddresses);
    (!names.is_empty()).then(|| {
        format!(
            "what ran in {} is at no address of an ELF file's code; a profile of the kernel needs its vmlinux (-k), \
             and one of a module its .ko file (--symdir)",
            list_some(&names)
        )
    })
}
