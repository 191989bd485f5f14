//! EdgeCounts that would take a recording of many gigabytes.

use super::counters::{EdgeCounters, OpenRange};
use super::counts::EdgeCounts;
use crate::code::Program;
use crate::queue::AtomString;

/// A64's `b.ne .` and `b .`.
const LOOP_IF: u32 = 0x5400_0001;
const LOOP: u32 = 0x1400_0000;

#[test]
fn counts_go_on_past_32_bits_within_a_worker_and_in_their_sum() {
    let program = Program::of_a64([[LOOP_IF; 8], [LOOP; 8]].as_flattened());
    let view = program.a64_view();

    // Short and long ranges have their counters in different places.
    for not_taken in [0, 8] {
        let worker = || {
            let (mut code, start) = (EdgeCounters::new(view), OpenRange::at(view.table.block_at(0).unwrap()));
            (0..3).for_each(|_| _ = code.count_path(start, AtomString(0b11 << not_taken), u32::MAX - 1));
            code
        };
        let (mut sum, mut counts) = (worker(), EdgeCounts::default());
        sum.add(worker());
        sum.add_ranges(&mut counts);
        let expected = 6 * u64::from(u32::MAX - 1);
        assert!(counts.ranges.iter().all(|&(_, last, _)| last == 4 * not_taken));
        assert_eq!(counts.ranges.iter().map(|&(.., count)| count).sum::<u64>(), expected);
        assert_eq!(counts.branches.iter().map(|&(.., count)| count).sum::<u64>(), expected);
    }
}
