//! simpleperf's branch lists, read and written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::cast::{APP, KERNEL, kernel, kernel_time};
use crate::command::Recorded;
use crate::support::choices::Choices;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::{Protocol, Unit};
use crate::support::workload::Workload;

const MAGIC: &[u8] = b"simpleperf:EtmBranchList";

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}

fn number(field: u8, value: u64) -> Vec<u8> {
    [vec![field << 3], varint(value)].concat()
}

fn nested(field: u8, contents: &[u8]) -> Vec<u8> {
    [&[field << 3 | 2], &varint(contents.len() as u64)[..], contents].concat()
}

/// The field of one binary, with one list of at most eight atoms.
fn binary_field(path: &str, program: &Program, start: u64, atoms: &str, count: u64, more: &[u8]) -> Vec<u8> {
    let packed = atoms.bytes().rev().fold(0, |bits, atom| bits << 1 | u8::from(atom == b'E'));
    let list = [nested(1, &[packed]), number(2, atoms.len() as u64), number(3, count)].concat();
    let build_id = program.build_id().map(|byte| format!("{byte:02x}")).concat();
    let address = [number(1, start), nested(2, &list)].concat();
    nested(2, &[&nested(1, path.as_bytes()), &nested(2, build_id.as_bytes()), &nested(3, &address), more].concat())
}

fn older_form(fields: &[u8]) -> Vec<u8> {
    [&nested(1, MAGIC), fields].concat()
}

fn newer_form(messages: &[Vec<u8>], is_compressed: bool) -> Vec<u8> {
    let mut file = [MAGIC, &[1, 0, 0, 0, is_compressed.into()]].concat();
    for message in messages {
        let stored = if is_compressed { zstd::bulk::compress(message, 1).unwrap() } else { message.clone() };
        file.extend((stored.len() as u32).to_le_bytes().into_iter().chain(stored));
    }
    file
}

fn app() -> Program {
    Program::at(APP).function("main").jump_if("main").call("work").jump("main").function("work").ret()
}

/// A folder with [`app`] in its sysroot, and the field for some runs of `main` up to the return from `work`.
fn with_app() -> (Recorded, impl Fn(u64) -> Vec<u8>) {
    let mut story = Story::default();
    story.launch(1, "app", &app()).cpu(0).thread(1).run(&app().start("main").blocks(1)).leave();
    (story.record(), |count| binary_field("/bin/app", &app(), APP, "ENEE", count, &[]))
}

const SIX_RUNS: &str = "F 400000 400000 6\nF 400000 400004 6\nF 40000c 40000c 6\n\
                        B 0 400000 6 0\nB 400000 400000 6 0\nB 400004 40000c 6 0\nB 40000c 0 6 0\n";

/// A recording of `simpleperf record --decode-etm`: one event, no records, and the lists as its only feature.
fn decoded_recording(lists: &[u8]) -> Vec<u8> {
    const HEADER: u64 = 104;
    const ATTRIBUTE: u64 = 112 + 16;
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let data = HEADER + ATTRIBUTE;
    let mut file = [
        b"PERFILE2".to_vec(),
        words(&[HEADER, ATTRIBUTE, HEADER, ATTRIBUTE, data, 0, 0, 0, 0, 0, 1 << (133 - 128), 0]),
    ]
    .concat();
    file.extend(words(&[8 | 112 << 32]));
    file.resize(data as usize, 0);
    [file, words(&[data + 16, lists.len() as u64]), lists.into()].concat()
}

#[test]
fn every_form_is_read_by_both_commands() {
    let (recorded, runs) = with_app();
    let forms = [
        older_form(&runs(6)),
        zstd::bulk::compress(&older_form(&runs(6)), 1).unwrap(),
        newer_form(&[runs(2), runs(4)], false),
        newer_form(&[runs(2), runs(4)], true),
        decoded_recording(&newer_form(&[runs(6)], false)),
    ];
    for form in forms {
        for command in ["profile -i", "merge"] {
            let outcome = recorded.put("lists", &form).run(&format!("{command} lists --symfs sysroot --format bolt"));
            assert_eq!(outcome.clean().stdout, SIX_RUNS);
        }
    }
    let lines = recorded.run("merge lists --symfs sysroot --format bolt --like-simpleperf").clean().lines();
    assert_eq!(lines[..4], ["F 400000 400000 12", "F 400004 400004 6", "F 40000c 40000c 6", "B 400000 400000 6 0"]);
    recorded.run("profile -i lists --format bolt --pid 1").exits(1).mentions("filters");
}

#[test]
fn lists_are_summed_without_their_binaries_and_written_as_simpleperf_does() {
    let (recorded, runs) = with_app();
    recorded.put("first", &older_form(&runs(2))).put("second", &newer_form(&[runs(4)], true));
    recorded.run("merge first second -o sum").clean();
    assert_eq!(fs::read(recorded.folder().join("sum")).unwrap(), older_form(&runs(6)));
    recorded.run("merge first second --format branch-list -z -o packed").clean();
    let packed = fs::read(recorded.folder().join("packed")).unwrap();
    let message = packed.strip_prefix(&newer_form(&[], true)[..]).unwrap();
    assert_eq!(zstd::decode_all(&message[4..]).unwrap(), runs(6));
    recorded.run("merge sum --format bolt").exits(1).mentions("/bin/app (build ID").mentions("not found");
}

#[test]
fn a_list_that_takes_over_from_a_direct_call_is_no_second_call() {
    let (recorded, _) = with_app();
    let (callers, callees) = ((APP, "NE", 3), (app().address("work"), "E", 5));
    let fields =
        [callers, callees].map(|(start, atoms, count)| binary_field("/bin/app", &app(), start, atoms, count, &[]));
    let merged = recorded.put("lists", &older_form(&fields.concat())).run("merge lists --symfs sysroot --format bolt");
    let mut calls = merged.clean().lines();
    calls.retain(|line| line.starts_with('B') && line.split(' ').nth(2) == Some("40000c"));
    assert_eq!(calls, ["B 0 40000c 2 0", "B 400004 40000c 3 0"]);
}

#[test]
fn a_list_ends_at_a_loss_even_if_the_trace_resumes_where_it_would_go_on() {
    let (program, mut story) = (app(), Story::default());
    let steps = program.start("main").deciding("N").blocks(3);
    story.launch(1, "app", &program).cpu(0).thread(1).run(&steps[..1]).overflow().run(&steps[1..]).leave();
    let recorded = story.record();
    recorded.run("profile --symfs sysroot --format branch-list -o lists").exits(0).mentions("overflow");
    let lines = recorded.run("merge lists --symfs sysroot --format bolt").clean().lines();
    assert_eq!(lines[..2], ["F 400000 400000 1", "F 400004 400004 1"]);
}

#[test]
fn damage_costs_only_the_lists_that_it_touches() {
    let (recorded, runs) = with_app();
    let astray = binary_field("/bin/app", &app(), APP + 0x8000, "EE", 5, &[]);
    let cut = newer_form(&[runs(6), runs(1)], false);
    for (file, message) in [
        (cut[..cut.len() - 3].to_vec(), "cut short"),
        (newer_form(&[vec![0xff; 5], runs(6)], true), "damaged"),
        (older_form(&[runs(6), astray].concat()), "(10 branches)"),
    ] {
        let command = "profile -i lists --symfs sysroot --format bolt";
        assert_eq!(recorded.put("lists", &file).run(command).exits(0).mentions(message).stdout, SIX_RUNS);
        assert_eq!(recorded.run(&format!("{command} --strict")).exits(1).stdout, "");
    }
}

#[test]
fn millions_of_empty_entries_are_refused_before_they_fill_the_memory() {
    let (recorded, _) = with_app();
    recorded.put("lists", &older_form(&nested(2, &[]).repeat(12 << 20)));
    recorded.run("profile -i lists --symfs sysroot --format bolt").exits(1).mentions("larger than 1 GiB");
}

#[test]
fn the_kernels_lists_may_have_the_addresses_at_which_it_ran() {
    const SHIFT: u64 = 0x20_0000;
    let (recorded, _) = with_app();
    let vmlinux = Program::at(KERNEL).function("_stext").nops(4).function("handler").nops(1).ret();
    recorded.put("built", &vmlinux.elf()).put("other", &kernel().elf());
    for (start, stext) in [(KERNEL + 16, 0), (KERNEL + SHIFT + 16, KERNEL + SHIFT)] {
        let more = [number(4, 1), nested(5, &number(1, stext))].concat();
        recorded.put("lists", &older_form(&binary_field("[kernel.kallsyms]", &vmlinux, start, "E", 3, &more)));
        let lines = recorded.run("profile -i lists --format bolt --binary-file built").clean().lines();
        assert_eq!(lines[0], format!("F {:x} {:x} 3", KERNEL + 16, KERNEL + 20));
    }
    recorded.run("profile -i lists --format bolt -k other").exits(1).mentions("wrong build ID");
}

#[test]
fn the_lists_of_a_trace_end_as_many_ranges_at_each_branch_as_the_trace_does() {
    let ends = |lines: Vec<String>| {
        let mut counts = BTreeMap::new();
        for fields in lines.iter().map(|line| line.split(' ').collect::<Vec<_>>()).filter(|fields| fields[0] != "B") {
            let last = u64::from_str_radix(fields[2], 16).unwrap();
            *counts.entry(last).or_insert(0_u64) += fields[3].parse::<u64>().unwrap();
        }
        counts
    };
    for (seed, protocol) in (1..).zip([Protocol::Etm4, Protocol::Ete, Protocol::Ptm]) {
        let unit = Unit { protocol, ..kernel_time() };
        let setup = Setup { unit, cpus: vec![0, 1], choices: Choices::seeded(seed), ..Setup::default() };
        let is_32_bit = protocol.is_32_bit_only();
        let workload = Workload { seed, is_32_bit, processes: 4, functions: 20, turns: 60, longest_turn: 400 };
        let recorded = workload.record(setup, |_, _| {}).record();
        recorded.run("profile --symfs sysroot --format branch-list -o lists -j3 --piece-size 700").clean();
        for tid in Workload::FIRST_PID..Workload::FIRST_PID + 4 {
            let command = format!("profile --symfs sysroot --format bolt --binary random{tid} -i");
            let [direct, listed] =
                ["perf.data", "lists"].map(|input| ends(recorded.run(&format!("{command} {input}")).clean().lines()));
            // The last turn may end where there is no atom, which moves the end of one range.
            let difference = |last| direct.get(last).unwrap_or(&0_u64).abs_diff(*listed.get(last).unwrap_or(&0));
            let lasts: BTreeSet<_> = direct.keys().chain(listed.keys()).collect();
            assert!(lasts.into_iter().map(difference).sum::<u64>() <= 2, "{protocol:?}: {direct:x?} {listed:x?}");
            assert!(direct.values().sum::<u64>() > 100);
        }
    }
}
