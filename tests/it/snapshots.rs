//! An Arm trace snapshot is an input like any other.

use std::fs;

use crate::cast::{APP, caller, ips, kernel_time};
use crate::command::Recorded;
use crate::support::story::Story;
use crate::support::trace::{Protocol, Unit};

/// A snapshot of one core that ran two rounds of [`caller`], and the addresses that ran.
pub fn snapshot(unit: Unit) -> (Recorded, Vec<String>) {
    let app = caller();
    let (steps, mut story) = (app.start("main").blocks(6), Story::with(unit));
    story.cpu(0).run(&steps);
    let (kind, format) = if unit.protocol == Protocol::Ete { ("ETE", "source_data") } else { ("ETM4", "coresight") };
    let names = ["TRCCONFIGR", "TRCTRACEIDR", "TRCIDR0", "TRCIDR1", "TRCIDR2"].iter();
    let registers = names.zip(unit.registers(story.trace_id(0)).1).map(|(name, value)| format!("{name}={value:#x}\n"));
    let source = format!("[device]\nname=etm\ntype={kind}\n[regs]\n{}", registers.collect::<String>());
    let core = format!("[device]\nname=cpu\nclass=core\n[dump]\nfile=code.bin\naddress={APP:#x}\n");
    let buffers = format!("[trace_buffers]\nbuffers=etb\n[etb]\nfile=trace.bin\nformat={format}\n");

    let recorded = Recorded::Temporary(tempfile::tempdir().unwrap());
    recorded.put("snapshot.ini", b"[device_list]\ndevice0=core.ini\ndevice1=source.ini\n");
    recorded.put("core.ini", core.as_bytes()).put("source.ini", source.as_bytes()).put("trace.ini", buffers.as_bytes());
    recorded.put("code.bin", &app.code()).put("trace.bin", &story.drain(&[0]));
    (recorded, ips(&steps))
}

#[test]
fn a_snapshot_is_decoded_with_or_without_frames() {
    for protocol in [Protocol::Etm4, Protocol::Ete] {
        let (recorded, path) = snapshot(Unit { protocol, ..Unit::default() });
        assert_eq!(recorded.run("script -i . --itrace=i1i -F ip").clean().lines(), path);
    }
}

#[test]
fn every_command_that_prints_takes_a_snapshot() {
    let (recorded, _) = snapshot(Unit::default());
    for (command, expected) in [
        ("dump", "I_ASYNC"),
        ("dump --decoded", "RANGE : 0x400000 to 0x400004"),
        ("info", "12 instructions"),
        ("report", "code.bin"),
        ("profile --format autofdo", "0-4:2"),
    ] {
        let stdout = recorded.run(&format!("{command} -i .")).exits(0).stdout;
        assert!(stdout.contains(expected), "{command}: {stdout}");
    }
}

#[test]
fn a_missing_dump_loses_only_the_code_in_it() {
    let (recorded, path) = snapshot(Unit::default());
    let work = caller().address("work");
    let core = fs::read_to_string(recorded.folder().join("core.ini")).unwrap();
    let core = format!("{core}length={}\n[dump2]\nfile=gone.bin\naddress={work}\nlength=12\n", work - APP);
    let outcome = recorded.put("core.ini", core.as_bytes()).run("script -i . --itrace=i1i -F ip");
    let in_main: Vec<_> = path.into_iter().filter(|ip| u64::from_str_radix(ip, 16).unwrap() < work).collect();
    assert_eq!(outcome.exits(0).mentions("gone.bin").mentions(".ini file").lines(), in_main);
}

#[test]
fn a_dump_of_other_code_gets_advice_that_suits_a_snapshot() {
    let (recorded, _) = snapshot(Unit::default());
    let outcome = recorded.put("code.bin", &caller().code()[12..]).run("script -i . --itrace=i1i");
    assert!(!outcome.mentions("the code that ran").stderr.contains("perf record"));
}

#[test]
fn code_outside_every_dump_gets_advice_that_suits_a_snapshot() {
    let (recorded, _) = snapshot(Unit::default());
    let core = fs::read_to_string(recorded.folder().join("core.ini")).unwrap();
    let core = format!("{core}length={}\n", caller().address("work") - APP);
    let outcome = recorded.put("core.ini", core.as_bytes()).run("script -i . --itrace=i1i");
    assert!(!outcome.mentions("add a memory dump").stderr.contains("as root"));
}

#[test]
fn a_source_may_feed_several_buffers() {
    for (protocol, format) in [(Protocol::Etm4, "coresight"), (Protocol::Ete, "source_data")] {
        let (recorded, path) = snapshot(Unit { protocol, ..kernel_time() });
        let buffers = ["etb", "etr"].map(|name| format!("[{name}]\nfile=trace.bin\nformat={format}\n")).concat();
        let metadata = format!("[trace_buffers]\nbuffers=etb,etr\n{buffers}[source_buffers]\netm=etb,etr\n");
        let outcome = recorded.put("trace.ini", metadata.as_bytes()).run("script -i . --itrace=i1i -F ip");
        assert_eq!(outcome.clean().lines(), [&path[..], &path].concat());
    }
}
