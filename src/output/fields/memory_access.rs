//! Spells out `perf_mem_data_src`, the word that says how a sampled access to memory was served.

const OPERATIONS: [&str; 5] = ["N/A", "LOAD", "STORE", "PFETCH", "EXEC"];
const LEVEL_BITS: [&str; 11] = [
    "L1",
    "LFB/MAB",
    "L2",
    "L3",
    "Local RAM",
    "Remote RAM (1 hop)",
    "Remote RAM (2 hops)",
    "Remote Cache (1 hop)",
    "Remote Cache (2 hops)",
    "I/O",
    "Uncached",
];
/// From level 1 on.
const LEVEL_NUMBERS: [&str; 14] = [
    "L1",
    "L2",
    "L3",
    "L4",
    "L2 MHB",
    "Memory-side Cache",
    "Unknown level 7",
    "Uncached",
    "CXL",
    "I/O",
    "Any cache",
    "LFB/MAB",
    "RAM",
    "PMEM",
];
const HOPS: [&str; 5] = ["", "core, same node ", "node, same socket ", "socket, same board ", "board "];
const SNOOPS: [&str; 7] = ["N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"];

fn set_in(bits: usize, names: &[&'static str]) -> Vec<&'static str> {
    names.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1).map(|(_, name)| *name).collect()
}

fn any_of(bits: usize, names: &[&'static str]) -> Option<String> {
    Some(set_in(bits, names).join(" or ")).filter(|names| !names.is_empty())
}

pub fn describe(word: u64) -> String {
    let field = |shift: u32, bits: u32| (word >> shift) as usize & ((1 << bits) - 1);
    let first = |bits, names, otherwise| set_in(bits, names).first().copied().unwrap_or(otherwise);
    let or_unknown = |text: Option<String>| text.unwrap_or_else(|| "N/A".into());

    let numbered = LEVEL_NUMBERS.get(field(33, 4).wrapping_sub(1)).map(|level| {
        format!("{}{}{level}", first(field(37, 1), &["Remote "], ""), HOPS.get(field(43, 3)).unwrap_or(&""))
    });
    let level = numbered.or_else(|| any_of(field(8, 11), &LEVEL_BITS));
    let level = or_unknown(level.map(|level| format!("{level} {}", first(field(6, 2), &["hit", "miss"], ""))));
    let snoop = or_unknown(any_of(field(19, 5) | field(38, 2) << 5, &SNOOPS));
    let tlb = or_unknown(any_of(field(26, 7) & !6, &["N/A", "", "", "L1", "L2", "Walker", "Fault"]));
    let tlb_outcome = set_in(field(27, 2), &[" hit", " miss"]).concat();
    let blocked = if field(40, 1) == 1 || field(41, 2) == 0 { 1 } else { field(40, 3) };
    format!(
        "|OP {}|LVL {level}|SNP {snoop}|TLB {tlb}{tlb_outcome}|LCK {}|BLK {}",
        first(field(0, 5), &OPERATIONS, "No"),
        first(field(24, 2), &["N/A", "Yes"], "No"),
        set_in(blocked, &[" N/A", " Data", " Addr"]).concat()
    )
}
