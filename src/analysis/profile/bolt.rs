//! BOLT's records that say what led into a range.
//!
//! `T` is a taken branch with the range after it, and `R` the same for a return. `B` and `F` hold the branches and
//! ranges that have no such partner, as at the ends of the trace. Where there are no `T` and `R`, `f` is a range that a
//! return entered at a place where a jump may also lead. Writing those as `F` raised BOLT 22's weighted gap in CFG flow
//! conservation from 0% to 18%, on an emulated trace of Lua 5.4.4.

use rustc_hash::FxHashMap;

use super::counts::CountList;
use super::model::{BoltTrace, Profile};
use crate::analysis::edges::{EnteredRange, Origin};

/// Moves the counts of the ranges whose origin is known to the records that say so.
pub fn separate_origins(profile: &mut Profile, entered: &[(EnteredRange<u64>, u64)]) {
    let (mut ranges, mut branches) = (FxHashMap::default(), FxHashMap::default());
    for &(EnteredRange { first, last, origin }, count) in entered {
        *ranges.entry((first, last)).or_default() += u128::from(count);
        match origin {
            Origin::SharedReturn => profile.returned_ranges.add((first, last), count),
            Origin::Branch { from, is_return } => {
                let source = from.unwrap_or(0);
                *branches.entry((source, first)).or_default() += u128::from(count);
                profile.traces.add(BoltTrace { source, target: first, end: last, is_return }, count);
            }
        }
    }
    profile.ranges = without(&profile.ranges, &ranges);
    profile.branches = without(&profile.branches, &branches);
}

fn without(all: &CountList<(u64, u64)>, moved: &FxHashMap<(u64, u64), u128>) -> CountList<(u64, u64)> {
    let mut rest = CountList::default();
    for &(key, count) in all.sums().iter() {
        if let left @ 1.. = u128::from(count).saturating_sub(moved.get(&key).copied().unwrap_or(0)) {
            rest.add(key, left as u64);
        }
    }
    rest
}
