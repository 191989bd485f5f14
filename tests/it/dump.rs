//! `dump` lists records and packets without the binaries, and queue packets with them.

use crate::cast::{caller, two_cpus};
use crate::command::Recorded;
use crate::support::frames::{BARRIER, frames};
use crate::support::story::Story;
use crate::support::trace::{Protocol, Unit};

const SYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];

/// Threads 7 and 8 each run a round, on CPUs 0 and 1 of one sink.
fn shared_sink() -> Recorded {
    let (app, mut story) = (caller(), two_cpus(Unit::default()));
    for (cpu, tid) in [(0, 7), (1, 8)] {
        story.launch(tid, "app", &app).cpu(cpu).thread(tid).run(&app.start("main").blocks(3));
    }
    story.flush_sink(0, &[0, 1]).record()
}

fn starting_with(prefix: &str, lines: Vec<String>) -> Vec<String> {
    lines.into_iter().filter(|line| line.starts_with(prefix)).collect()
}

#[test]
fn packets_have_their_place_in_the_frames_and_their_id() {
    let bytes = frames(&[(0x10, &SYNC), (0x12, &SYNC), (0x30, &[1, 2, 3]), (0x10, &[0x81, 0x91, 7, 0, 0, 0, 0xd9])]);
    let lines = two_cpus(Unit::default()).fragment(0, &bytes, 0).record().run("dump").clean().lines();
    let packets = starting_with("Idx:", lines.clone());
    let (places, packets): (Vec<_>, Vec<_>) = packets.iter().map(|line| line.split_once("; ").unwrap()).unzip();
    let expected = [
        "ID:10; I_ASYNC : sync point",
        "ID:12; I_ASYNC : sync point",
        "ID:10; I_CTXT : AArch64 EL1 Secure; CID=0x00000007",
        "ID:10; I_ATOM_F2 : EN",
    ];
    assert_eq!(packets, expected);
    // A frame keeps bit 0 of its even bytes elsewhere.
    let headers: Vec<_> = places.iter().map(|place| bytes[place[4..].parse::<usize>().unwrap()] & !1).collect();
    assert_eq!(headers, [0, 0, 0x80, 0xd8]);
    assert_eq!(lines.last().unwrap(), "Skipped 3 bytes of trace ID 0x30 (an undeclared source)");
}

#[test]
fn a_raw_buffer_has_id_0_and_damage_is_marked() {
    let bytes = [&[0xf7][..], &SYNC, &[0x08, 0xf7], &SYNC, &[0x04]].concat();
    let recorded = Story::with(Unit { protocol: Protocol::Ete, ..Unit::default() }).fragment(0, &bytes, 0).record();
    let lines = starting_with("Idx:", recorded.run("dump").exits(0).mentions("damage").lines());
    let names: Vec<_> = lines.iter().map(|line| line.split(" : ").next().unwrap()).collect();
    let expected = [
        "Idx:0; ID:0; I_NOT_SYNC",
        "Idx:1; ID:0; I_ASYNC",
        "Idx:13; ID:0; I_BAD_SEQUENCE",
        "Idx:15; ID:0; I_ASYNC",
        "Idx:27; ID:0; I_TRACE_ON",
    ];
    assert_eq!(names, expected);
    recorded.run("dump --strict").exits(1);
}

#[test]
fn after_a_barrier_packets_wait_for_a_sync() {
    let bytes = [frames(&[(0x10, &SYNC)]), BARRIER.to_vec(), frames(&[(0x10, &[0xf7])])].concat();
    let lines = Story::default().fragment(0, &bytes, 0).record().run("dump").exits(0).lines();
    assert_eq!(lines[lines.len() - 2], "Barrier at 16: trace was lost");
    assert!(lines[lines.len() - 1].starts_with("Idx:33; ID:10; I_NOT_SYNC"));
}

#[test]
fn records_are_listed_with_their_text_escaped() {
    let text = Story::default().launch(7, "app", &caller()).rename(7, "a\nb").record().run("dump").clean().stdout;
    for words in ["PERF_RECORD_COMM exec: app:7/7\n", "PERF_RECORD_COMM: a\\x0ab:7/7\n", "]: r-xp /bin/app\n"] {
        assert!(text.contains(words), "{words:?} is not in {text}");
    }
}

#[test]
fn script_has_the_same_listing() {
    let recorded = shared_sink();
    assert_eq!(recorded.run("script -D").clean().stdout, recorded.run("dump").clean().stdout);
}

#[test]
fn a_cpu_or_a_trace_id_limits_the_packets() {
    let recorded = shared_sink();
    let mut expected = starting_with("Idx:", recorded.run("dump").lines());
    expected.retain(|line| line.contains("ID:12;"));
    assert!(expected.iter().any(|line| line.contains("CID=0x00000008")));
    for limit in ["--cpu 1", "--trace-id 0x12", "--trace-id 18,40"] {
        assert_eq!(starting_with("Idx:", recorded.run(&format!("dump {limit}")).clean().lines()), expected);
    }
    recorded.run("dump --cpu 5").exits(1).mentions("CPU 1 (trace ID 0x12)");
    recorded.run("dump --trace-id 0x80").exits(2);
}

#[test]
fn decoded_packets_are_those_of_the_queue() {
    let expected = [
        "PAUSE",
        "CONTEXT : app 8/8; CPU 1; EL0",
        "RANGE : 0x400000 to 0x400004; 2 A64; ends Call taken; /bin/app",
        "RANGE : 0x40000c to 0x400014; 3 A64; ends Return taken; /bin/app",
        "RANGE : 0x400008 to 0x400008; 1 A64; ends Jump taken; /bin/app",
    ];
    let recorded = shared_sink();
    for limit in ["--trace-id 0x12", "--cpu 1"] {
        let mut lines = recorded.run(&format!("dump --decoded --symfs sysroot {limit}")).clean().lines();
        lines.dedup();
        assert_eq!(lines, expected.map(|packet| format!("Queue:1; ID:12; {packet}")));
    }
}
