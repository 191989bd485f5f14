//! What the history says after a few records, which have the moments 1, 2, 3 and so on.

use std::ops::Range;
use std::sync::Arc;

use super::{History, Interval};
use crate::base::{Address, Cpu, Mapping, MappingKind, Pid, RecordTime, Tid};
use crate::input::{Change, Dump, MemorySpace, Recording, SideBand};

fn mapping(Range { start, end }: Range<u64>, kind: MappingKind) -> Arc<Mapping> {
    let (path, build_id) = (Arc::from(&b"/bin/app"[..]), None);
    Arc::new(Mapping {
        start: Address(start),
        len: end - start,
        file_offset: 0,
        path,
        build_id,
        executable: true,
        kind,
    })
}

fn map(addresses: Range<u64>) -> Change {
    Change::Map(mapping(addresses, MappingKind::User))
}

fn exec(name: &str) -> Change {
    Change::Name { name: name.as_bytes().into(), is_exec: true }
}

fn fork_of(parent: i32, is_synthesised: bool) -> Change {
    Change::Fork { parent_pid: Pid(parent), parent_tid: Tid(parent), is_synthesised }
}

fn history(has_time: bool, changes: impl IntoIterator<Item = (i32, Change)>) -> History {
    let record =
        |(moment, (id, change))| SideBand { moment: RecordTime(moment), cpu: None, pid: Pid(id), tid: Tid(id), change };
    History::new(&Recording { has_time, side_band: (1..).zip(changes).map(record).collect(), ..Recording::default() })
}

/// The number of the mapping at an address, and how far it reaches unbroken.
fn region(history: &History, tid: i32, address: u64, moment: RecordTime) -> Option<(u32, Range<u64>)> {
    let region = history.user_region(history.thread(Tid(tid), moment).0.process, Address(address), moment)?;
    Some((region.mapping.0, region.addresses.start.0..region.addresses.end.0))
}

fn last_name(history: &History, tid: i32) -> String {
    history.name(&history.thread(Tid(tid), RecordTime::LAST).0)
}

#[test]
fn a_child_has_its_parents_mappings_as_of_the_fork_under_its_own() {
    let history = history(true, [(1, map(10..50)), (2, fork_of(1, false)), (1, map(10..50)), (2, map(30..40))]);
    assert_eq!(region(&history, 2, 15, RecordTime::LAST), Some((0, 10..30)));
    assert_eq!(region(&history, 2, 35, RecordTime::LAST), Some((2, 30..40)));
    assert_eq!(region(&history, 2, 35, RecordTime(3)), Some((0, 30..40)));
}

#[test]
fn a_process_that_was_found_running_inherits_nothing() {
    let history = history(true, [(1, map(10..50)), (2, fork_of(1, true))]);
    assert_eq!(region(&history, 2, 15, RecordTime::LAST), None);
}

#[test]
fn a_mapping_whose_record_is_late_serves_the_trace_before_it() {
    let history = history(true, [(1, exec("app")), (1, map(10..50)), (1, map(10..50))]);
    assert_eq!(region(&history, 1, 15, RecordTime(1)), Some((0, 10..50)));
}

#[test]
fn without_times_a_late_fork_undoes_nothing_unless_the_id_was_free() {
    let records = [(1, exec("parent")), (2, exec("child")), (2, fork_of(1, false))];
    assert_eq!(last_name(&history(false, records.clone()), 2), "child");
    let reuse = [(2, Change::Exit { parent_pid: Pid(1), parent_tid: Tid(1) }), (2, fork_of(1, false))];
    assert_eq!(last_name(&history(false, records.into_iter().chain(reuse)), 2), "parent");
}

#[test]
fn code_is_replaced_by_a_mapping_over_it_and_by_an_exec_even_if_it_was_inherited() {
    let history = history(true, [(1, map(10..50)), (2, fork_of(1, false)), (2, exec("child")), (1, map(40..60))]);
    let moments = |pid| history.replacements(Pid(pid), Interval::ALWAYS).collect::<Vec<_>>();
    assert_eq!([moments(1), moments(2)], [[RecordTime(4)], [RecordTime(3)]]);
}

#[test]
fn a_mapping_over_very_many_others_hides_them_all() {
    let small = (1..1000).map(|index| (1, map(10 * index..10 * index + 5)));
    let history = history(true, small.chain([(1, map(0..10_000))]));
    for address in [0, 12, 5007, 9999] {
        assert_eq!(region(&history, 1, address, RecordTime::LAST), Some((999, 0..10_000)));
    }
}

#[test]
fn a_later_dump_covers_part_of_an_earlier_one() {
    let space = MemorySpace::ALL;
    let dumps = [10..50, 30..40].map(|held| Dump {
        cpu: Cpu(0),
        space,
        mapping: mapping(held, MappingKind::Dump(None)),
        elf: None,
    });
    let history = History::new(&Recording { dumps: dumps.into(), ..Recording::default() });
    let regions = [15, 35, 45].map(|address| {
        let region = history.dump_region(Cpu(0), Address(address), |_| true).unwrap();
        (region.mapping.0, region.addresses.start.0..region.addresses.end.0)
    });
    assert_eq!(regions, [(0, 10..30), (1, 30..40), (0, 40..50)]);
}

/// Process 1 maps `0..10`. Each later one is a fork of the one before, and maps ten addresses further on.
fn chain_of_forks(generations: i32) -> impl Iterator<Item = (i32, Change)> {
    let own = |pid: i32| map(10 * (pid as u64 - 1)..10 * pid as u64);
    let forks = (2..=generations).flat_map(move |pid| [(pid, fork_of(pid - 1, false)), (pid, own(pid))]);
    [(1, exec("first")), (1, own(1))].into_iter().chain(forks)
}

fn mapped_start(history: &History, pid: i32, address: u64) -> Option<u64> {
    let process = history.thread(Tid(pid), RecordTime::LAST).0.process;
    let region = history.user_region(process, Address(address), RecordTime::LAST)?;
    assert!(region.addresses.contains(&Address(address)));
    Some(history.mapping(region.mapping).start.0)
}

#[test]
fn a_long_chain_of_forks_inherits_the_same_in_any_order_of_asking() {
    let history = history(true, chain_of_forks(200));
    for pid in [200, 100, 199, 33, 200, 64] {
        for address in [5, 15, 995, 1005, 1995, 5000] {
            let expected = (address < 10 * pid as u64).then_some(address - 5);
            assert_eq!(mapped_start(&history, pid, address), expected, "{address} in {pid}");
        }
    }
}

#[test]
fn the_present_state_keeps_what_a_thread_inherited_from_forgotten_ones() {
    let old = history(true, chain_of_forks(3).chain([(3, map(5..12)), (1, map(100..110))]));
    let mut new = old.emptied();
    old.present_state(|tid| tid == Tid(3)).iter().for_each(|record| new.apply(record));
    assert!(!new.thread(Tid(2), RecordTime::LAST).0.is_recorded());
    assert_eq!(new.name(&new.thread(Tid(3), RecordTime::LAST).0), "first");
    let starts = [1, 7, 15, 25, 105].map(|address| mapped_start(&new, 3, address));
    assert_eq!(starts, [Some(0), Some(5), Some(10), Some(20), None]);
}
