//! Bare metal: raw captures, and the code and names that ELF files give them and snapshots.

use std::fs;

use crate::cast::{APP, KERNEL, as_editors_save, caller, ips, runs, spinner};
use crate::command::Recorded;
use crate::snapshots::snapshot;
use crate::support::frames::frames;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::{Protocol, ThreadIn, Unit};

const FLOW: &str = "--itrace=i1i -F ip";
const THERMOSTAT: &str = "--raw etm3 --elf thermostat.elf";
const PORT_SYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];

fn bare_unit() -> Unit {
    Unit { thread_in: ThreadIn::Nowhere, ..Unit::default() }
}

/// One unit's bytes for some blocks of a program, and the addresses that ran.
fn trace_of(unit: Unit, program: &Program, start: &str, blocks: usize) -> (Vec<u8>, Vec<String>) {
    let mut story = Story::new(Setup { unit, sync_period: 200, ..Setup::default() });
    let steps = program.start(start).blocks(blocks);
    (story.cpu(0).run(&steps).drain(), ips(&steps))
}

fn rounds() -> (Vec<u8>, Vec<String>) {
    trace_of(bare_unit(), &caller(), "main", 600)
}

/// A folder with `capture.bin`, and with [`caller`] as `app.elf`.
fn captured(capture: &[u8]) -> Recorded {
    let recorded = Recorded::Temporary(tempfile::tempdir().unwrap());
    recorded.put("capture.bin", capture).put("app.elf", &caller().elf());
    recorded
}

fn script(options: &str) -> String {
    format!("script -i capture.bin --raw etm4 {FLOW} {options}")
}

fn true_path(fixture: &Recorded) -> Vec<String> {
    let packed = fs::read(fixture.folder().join("truth/instructions.txt.zst")).unwrap();
    String::from_utf8(zstd::decode_all(&packed[..]).unwrap()).unwrap().lines().map(String::from).collect()
}

#[test]
fn the_microcontrollers_captures_give_the_path_that_it_ran() {
    let fixture = Recorded::fixture("thermostat");
    let path = true_path(&fixture);
    assert_eq!(fixture.run(&format!("script -i swo.bin {THERMOSTAT} {FLOW}")).clean().lines(), path);
    let last = fixture.run(&format!("script -i etb.bin --wrap-at 0x2a0 {THERMOSTAT} {FLOW}")).clean().lines();
    assert!(last.len() > 2000 && path.ends_with(&last), "{} instructions", last.len());
}

#[test]
fn every_command_takes_a_raw_capture() {
    let fixture = Recorded::fixture("thermostat");
    for (command, expected) in [
        ("dump", "I_SYNC"),
        ("script -D", "I_SYNC"),
        ("script --itrace=i1i --last 9 -F ip,srcline", "thermostat.c:"),
        ("info", "M-profile"),
        ("postmortem", "UsageFault"),
        ("calls", "regulate"),
        ("report", "mean_temperature"),
        ("export --format folded -o -", "regulate;mean_temperature;SysTick_Handler;read_sensor"),
        ("profile --format bolt", "B "),
    ] {
        let stdout = fixture.run(&format!("{command} -i swo.bin {THERMOSTAT}")).exits(0).stdout;
        assert!(stdout.contains(expected), "{command}: {stdout}");
    }
}

#[test]
fn each_protocol_decodes_with_no_register_given() {
    let thumb = Program::at(APP).function_in(crate::support::path::Isa::T32, "main").nops(2).jump("main");
    for (name, protocol, program) in [
        ("etm3", Protocol::Etm3, &thumb),
        ("ptm", Protocol::Ptm, &thumb),
        ("etm4", Protocol::Etm4, &caller()),
        ("ete", Protocol::Ete, &caller()),
    ] {
        let (trace, path) = trace_of(Unit { protocol, ..bare_unit() }, program, "main", 600);
        for capture in [frames(&[(0x21, &trace)]), trace] {
            let recorded = captured(&capture);
            let command = format!("script -i - --raw {name} --elf app.elf {FLOW}");
            assert_eq!(recorded.put("app.elf", &program.elf()).run_with_input(&command, capture).clean().lines(), path);
        }
    }
}

#[test]
fn a_port_is_read_from_any_byte_with_few_syncs_or_none() {
    let (trace, path) = rounds();
    let framed = [&[0; 16][..], &frames(&[(0x10, &trace)])].concat();
    let padded: Vec<u8> = framed.chunks(6).flat_map(|part| [part, &[0xff, 0x7f]].concat()).collect();
    let late_sync = [&framed[..160], &PORT_SYNC, &framed[160..]].concat();
    for capture in [framed, padded, late_sync] {
        for cut in [0, 1, 6, 11] {
            let recorded = captured(&[&capture[cut..], &[0x21, 0, 0]].concat());
            assert_eq!(recorded.run(&script("--elf app.elf --framing tpiu")).clean().lines(), path, "{cut} cut");
        }
    }
}

#[test]
fn several_trace_ids_become_several_cpus_unless_one_is_chosen() {
    let [first, second] = [3, 6].map(|blocks| trace_of(bare_unit(), &caller(), "main", blocks).0);
    let recorded = captured(&frames(&[(0x12, &second), (0x10, &first)]));
    let by_cpu = |options: &str| {
        let mut lines = runs(&recorded.run(&script(&format!("--elf app.elf -F cpu,ip {options}"))).lines(), 1);
        lines.sort();
        lines
    };
    assert_eq!(by_cpu(""), ["12 [001]", "6 [000]"]);
    assert_eq!(by_cpu("--registers TRCTRACEIDR=0x12"), ["12 [000]"]);
    for (unit, id, cpu) in [("etm4", "0x12\n", "4\n"), ("etm7", "0x10\n", "7\n")] {
        fs::create_dir_all(recorded.folder().join(format!("devices/{unit}/mgmt"))).unwrap();
        recorded.put(&format!("devices/{unit}/mgmt/trctraceid"), id.as_bytes());
        recorded.put(&format!("devices/{unit}/cpu"), cpu.as_bytes());
    }
    assert_eq!(by_cpu("--registers devices"), ["12 [004]", "6 [007]"]);
    assert_eq!(by_cpu("--registers devices/etm4"), ["12 [004]", "6 [005]"]);
}

#[test]
fn an_etm_that_cannot_be_told_from_the_itm_must_be_named() {
    let sync = [0, 0, 0, 0, 0, 0x80];
    let recorded = captured(&frames(&[(1, &sync), (1, &[0x01, b'a']), (2, &sync), (2, &[0x84])]));
    let command = "dump -i capture.bin --raw etm3 --core cortex-m4 --framing frames";
    recorded.run(command).exits(1).mentions("0x1 and 0x2 both have sync packets");
    assert!(recorded.run(&format!("{command} --registers ETMTRACEIDR=2")).clean().stdout.contains("P_HDR"));
}

#[test]
fn registers_come_from_the_command_line_or_from_a_file_however_it_was_saved() {
    let (trace, path) = trace_of(Unit { return_stack: true, ..bare_unit() }, &caller(), "main", 60);
    let recorded = captured(&trace);
    recorded.run(&script("--elf app.elf")).mentions("12 of TRCCONFIGR");
    assert_eq!(recorded.run(&script("--elf app.elf --registers trcconfigr=4096,TRCIDR9=0")).clean().lines(), path);
    let texts = ["[regs]\nTRCCONFIGR(id:0x4) = 0x1000 ; why\n", "etm0/cpu:0\netm0/mgmt/trcconfig:0x1000\n"];
    for saved in texts.into_iter().flat_map(as_editors_save) {
        assert_eq!(recorded.put("unit", &saved).run(&script("--elf app.elf --registers unit")).clean().lines(), path);
    }
    for (text, message) in [
        ("TRCCONFIGR 00001000", "line 1: TRCCONFIGR is '00001000'"),
        ("TRCIDR0=1\nTRCIDR0=2", "line 2: TRCIDR0 has a second value"),
        ("nothing", "no register of a trace unit"),
    ] {
        recorded.put("unit", text.as_bytes()).run(&script("--registers unit")).exits(2).mentions(message);
    }
}

/// Linux's `crc32_le` from 0, a bit at a time.
fn kernel_checksum(bytes: &[u8]) -> u32 {
    let step = |sum: u32, _| sum >> 1 ^ ((sum & 1) * 0xedb8_8320);
    bytes.iter().fold(0, |sum, &byte| (0..8).fold(sum ^ u32::from(byte), step))
}

#[test]
fn a_panics_metadata_unwraps_the_buffer_only_if_it_is_still_as_it_lay_in_memory() {
    let (trace, path) = rounds();
    let in_order = frames(&[(0x10, &trace)]);
    let mut in_memory = in_order.clone();
    in_memory.rotate_right(64);
    let words = [kernel_checksum(&in_memory), 1 << 16, 1, in_memory.len() as u32 / 4, 1, 0, 1, 2, 0];
    let pointers = [0x8000_0040_u64, 0x8000_0040, 0x8000_0000, 0x8000_0000, 0, 0, 0];
    let fields = [words.map(u32::to_le_bytes).concat(), pointers.map(u64::to_le_bytes).concat()].concat();
    let metadata = [&kernel_checksum(&fields).to_le_bytes()[..], &fields].concat();
    for capture in [in_memory, in_order] {
        let outcome = captured(&capture).put("metadata", &metadata).run(&script("--elf app.elf --registers metadata"));
        assert_eq!(outcome.clean().lines(), path);
    }
}

#[test]
fn code_that_was_moved_is_given_with_its_offset_or_as_memory() {
    let moved = spinner(APP + 0x10_0000, "spin", 3);
    let (trace, path) = trace_of(bare_unit(), &moved, "spin", 4);
    let recorded = captured(&trace);
    recorded.put("low.elf", &spinner(APP, "spin", 3).elf()).put("high.elf", &spinner(2 * APP, "spin", 3).elf());
    recorded.put("rom.bin", &moved.code()).put("names", b"0000000000500000 T listed\n");
    recorded.run(&script("--elf low.elf")).exits(1).mentions("no code for 0x500000").mentions("FILE@OFFSET");
    for (options, name) in [
        ("--elf low.elf@0x100000", "spin"),
        ("--elf high.elf@-0x300000", "spin"),
        ("--memory rom.bin@0x500000", "[unknown]"),
        ("--memory rom.bin@0x500000 --kallsyms names", "listed"),
    ] {
        let expected: Vec<_> = path.iter().map(|ip| format!("{ip} {name}")).collect();
        assert_eq!(recorded.run(&script(&format!("{options} -F ip,sym"))).clean().lines(), expected);
    }
}

#[test]
fn kallsyms_says_where_a_kernel_ran() {
    let (trace, path) = trace_of(bare_unit(), &spinner(KERNEL + 0x20_0000, "_stext", 3), "_stext", 4);
    let recorded = captured(&trace);
    recorded.put("vmlinux", &spinner(KERNEL, "_stext", 3).elf());
    recorded.put("kallsyms", format!("{:x} T _stext\n", KERNEL + 0x20_0000).as_bytes());
    assert_eq!(recorded.run(&script("-k vmlinux --kallsyms kallsyms")).clean().lines(), path);
}

#[test]
fn a_snapshot_gets_names_in_every_way_with_or_without_its_dump() {
    let (recorded, _) = snapshot(Unit::default());
    let names = |options: &str| recorded.run(&format!("script -i snapshot.ini {FLOW},sym {options}"));
    let assert_named = |options: &str| {
        assert_eq!(runs(&names(options).clean().lines(), 0), ["2 main", "3 work", "3 main", "3 work", "1 main"]);
    };
    fs::create_dir(recorded.folder().join("build")).unwrap();
    let other = Program::at(APP).function("other").ret().ret().ret().ret();
    recorded.put("build/app.elf", &caller().elf()).put("build/other.elf", &other.elf());
    ["--elf build/app.elf", "-k build/app.elf", "--symdir build"].into_iter().for_each(assert_named);
    assert!(names("--elf build/other.elf").mentions("code.bin has other code").stdout.contains("[unknown]"));

    let core = "[device]\nname=cpu\nclass=core\n";
    recorded.put("core.ini", core.as_bytes());
    ["--elf build/app.elf", "-k build/app.elf", "--symdir build/app.elf"].into_iter().for_each(assert_named);
    names("--symdir build").exits(1).mentions("have the same addresses");

    for place in ["", "address=0x400000", "address=0x400000\noffset=0x1000"] {
        recorded.put("core.ini", format!("{core}[dump]\nfile=build/app.elf\n{place}").as_bytes());
        assert_named("");
    }
}

#[test]
fn a_setting_that_looks_wrong_is_named() {
    let (trace, _) = rounds();
    let (bare, framed) = (captured(&trace), captured(&frames(&[(0x10, &trace)])));
    bare.run("script -i capture.bin").exits(1).mentions("--raw etm3|ptm|etm4|ete --elf");
    bare.run(&script("--framing frames")).exits(1).mentions("try --framing none");
    framed.run(&script("--framing none")).mentions("try --framing frames");
    framed.run(&script("--registers TRCTRACEIDR=2")).exits(1).mentions("but 0x10 has");
    framed.run("script -i capture.bin --raw ptm").exits(1).mentions("try --raw etm4");
    framed.run(&script("--wrap-at 0x20000000")).exits(1).mentions("subtract the buffer's address");
    framed.run("script -i app.elf --raw etm4").exits(1).mentions("give that with --elf");
    captured(b"0x20000000: 21000000\n").run(&script("")).exits(1).mentions("it is text");
    for (options, message) in [
        ("--core cortex-m3", "traces in etm3"),
        ("--core m3", "cortex-m3"),
        ("--registers ETMCR=0", "has ETMCR"),
        ("--registers TRCCONFIGER=0", "none of"),
        ("--elf capture.bin", "--memory FILE@ADDRESS"),
        ("--memory capture.bin", "give its address"),
    ] {
        bare.run(&script(options)).exits(2).mentions(message);
    }
    Story::default().record().put("app.elf", &caller().elf()).run("script --elf app.elf").exits(2).mentions("--symdir");
}
