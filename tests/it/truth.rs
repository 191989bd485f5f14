//! The fixtures' samples against the emulator's execution log.

use std::collections::BTreeMap;
use std::fs;

use crate::command::Recorded;

pub const FIXTURES: [&str; 7] =
    ["pingpong", "interrupts", "sort", "checksum", "primes-etm3", "primes-ptm", "calculator-x86"];

/// The functions with a count above 0 in `column` of `truth/functions.txt`.
pub fn true_counts(fixture: &Recorded, column: usize) -> BTreeMap<String, u64> {
    let table = fs::read_to_string(fixture.folder().join("truth/functions.txt")).unwrap();
    let rows = table.lines().skip(1).map(|row| row.split(' ').collect::<Vec<_>>());
    rows.map(|row| (row[3].to_owned(), row[column].parse().unwrap())).filter(|(_, count)| *count > 0).collect()
}

fn count_last_words(lines: impl IntoIterator<Item = String>) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for line in lines {
        *counts.entry(line.rsplit(' ').next().unwrap().to_owned()).or_default() += 1;
    }
    counts
}

#[test]
fn every_instruction_is_in_its_function() {
    for fixture in FIXTURES.map(Recorded::fixture) {
        let samples = fixture.script("--itrace=i1i -F ip,sym -F trace:").clean().lines();
        assert_eq!(count_last_words(samples), true_counts(&fixture, 0), "{:?}", fixture.folder());
    }
}

#[test]
fn every_call_has_its_target_unless_an_interrupt_took_its_sample() {
    for fixture in FIXTURES.map(Recorded::fixture) {
        let samples = fixture.script("--itrace=b -F flags,ip,addr,sym -F trace:").clean().lines();
        let interrupts = samples.iter().filter(|line| line.starts_with("tr strt")).count() as u64;
        let calls = count_last_words(samples.into_iter().filter(|line| line.starts_with("call ")));
        let truth = true_counts(&fixture, 1);
        assert!(calls.iter().all(|(callee, count)| truth.get(callee) >= Some(count)), "{calls:?} exceeds {truth:?}");
        let missing = truth.values().sum::<u64>() - calls.values().sum::<u64>();
        assert!(missing <= interrupts, "{missing} calls are missing from {:?}", fixture.folder());
    }
}
