//! Call chains, source, disassembly, cycle counts and JSON.

use std::fs;

use serde_json::{Value, json};

use crate::cast::{APP, assert_same_lines, caller};
use crate::command::Recorded;
use crate::support::elf::CODE_OFFSET;
use crate::support::events::Event;
use crate::support::opcodes::Operation;
use crate::support::path::Isa;
use crate::support::perf_data::Origin;
use crate::support::program::Program;
use crate::support::story::Story;
use crate::support::trace::{Protocol, Unit};
use crate::truth::FIXTURES;

const SOURCES: &str = "--source-dir ../programs";

fn one_round() -> Story {
    let (app, mut story) = (caller(), Story::with(Unit::default()));
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").blocks(3));
    story
}

fn objects(recorded: &Recorded, arguments: &str) -> Vec<Value> {
    recorded.script(&format!("--json {arguments}")).exits(0).objects()
}

#[test]
fn call_chains_name_the_functions_that_the_emulator_had_on_its_stack() {
    for fixture in FIXTURES.map(Recorded::fixture) {
        let truth = fs::read_to_string(fixture.folder().join("truth/stacks.txt")).unwrap();
        let names =
            |row: &str| row.split(' ').map(|word| word.rsplit(':').next().unwrap()).collect::<Vec<_>>().join(" ");
        let mut expected: Vec<_> = truth.lines().skip(1).map(names).collect();
        let chain = |sample: &Value| {
            let frames = sample["callchain"].as_array().unwrap().iter().map(|frame| frame["sym"].as_str().unwrap());
            format!("{} {} {}", sample["cpu"], sample["tid"], frames.collect::<Vec<_>>().join(" "))
        };
        let mut actual: Vec<_> =
            objects(&fixture, "--itrace=i101g1024 --no-inline -F trace:").iter().map(chain).collect();
        // The truth is in order within each CPU.
        [&mut expected, &mut actual].into_iter().for_each(|rows| rows.sort_by_key(|row| row.as_bytes()[0]));
        assert_same_lines(&actual, &expected, &fixture.folder().display().to_string());
    }
}

#[test]
fn a_call_chain_has_perfs_layout_and_can_be_cut_or_hidden() {
    let recorded = one_round().record();
    let text = |arguments| recorded.script(&format!("-F comm,ip,sym,symoff {arguments}")).clean().stdout;
    let (work, main) = (format!("{:16x} work+0x4", APP + 16), format!("{:16x} main+0x8", APP + 8));
    assert_eq!(text("--itrace=i4g"), format!("app \n\t{work}\n\t{main}\n\n"));
    assert_eq!(text("--itrace=i4g1"), format!("app \n\t{work}\n\n"));
    assert_eq!(text("--itrace=i4g -G"), text("--itrace=i4"));
}

#[test]
fn an_inlined_function_has_a_frame_of_its_own() {
    let lines = Recorded::fixture("sort").script("--itrace=i1000g2 -F ip,sym,srcline").clean().lines();
    assert!(
        lines[1].ends_with(" next_random") && lines[3].ends_with(" fill") && lines[5].ends_with(" main"),
        "{lines:?}"
    );
    assert!(lines[2].starts_with("runtime.h:") && lines[2].ends_with(" (inlined)"), "{}", lines[2]);
    assert!(lines[4].starts_with("sort.c:") && !lines[4].contains("inlined"), "{}", lines[4]);
}

#[test]
fn calls_and_returns_are_indented_by_their_depth() {
    let text = one_round().record().script("--call-ret-trace -F flags,callindent").clean().stdout;
    let lines: Vec<_> = text.lines().take(3).map(str::trim_end).collect();
    let line = |flags: &str, name: &str| format!("  {flags:22}{name}");
    assert_eq!(lines, [line("tr strt jmp", "main"), line("call", "    work"), line("return", "    work")]);
    let samples = objects(&one_round().record(), "--call-ret-trace");
    let calls: Vec<_> = samples[..3].iter().map(|sample| json!([sample["function"]["sym"], sample["depth"]])).collect();
    assert_eq!(calls, [json!(["main", 0]), json!(["work", 1]), json!(["work", 1])]);
}

#[test]
fn a_branchs_target_must_be_named_once_the_fields_are_changed() {
    let recorded = one_round().record();
    let has_target = |fields| recorded.script(&format!("-F {fields}")).clean().stdout.contains("=>");
    assert_eq!(["+flags", "+pid", "+pid,+addr", "sw:+pid"].map(has_target), [true, false, true, true]);
}

#[test]
fn source_is_shown_whenever_the_line_changes() {
    for (name, file) in [("sort", "sort.c"), ("checksum", "digest.c")] {
        let fixture = Recorded::fixture(name);
        let source = fs::read_to_string(fixture.folder().join("../programs").join(file)).unwrap();
        let text = fixture.script(&format!("--itrace=i1 -F ip,srcline,srccode --last 3000 {SOURCES}")).clean().stdout;
        let (lines, mut shown, mut checked) = (text.lines().collect::<Vec<_>>(), "", 0);
        for pair in lines
            .windows(2)
            .filter(|pair| pair[0].contains(':') && !pair[0].starts_with('|') && !pair[0].ends_with(":0"))
        {
            assert_eq!(pair[1].starts_with('|'), std::mem::replace(&mut shown, pair[0]) != pair[0], "{pair:?}");
            if let Some(number) = pair[0].strip_prefix(&format!("  {file}:")).filter(|_| pair[1].starts_with('|')) {
                let code = source.lines().nth(number.parse::<usize>().unwrap() - 1).unwrap();
                assert_eq!(pair[1], format!("|{number:8} {code}"));
                checked += 1;
            }
        }
        assert!(checked > 10, "{name}");
    }
}

#[test]
fn source_that_cannot_be_had_is_said_so() {
    Recorded::fixture("sort").script("--itrace=i1000 -F ip,srccode").exits(0).mentions("--source-dir");
    assert_eq!(one_round().script("--itrace=i4 -F ip,srcline"), ["400010", "app[400010]"]);
}

#[test]
fn the_whole_path_of_a_source_file_can_be_shown() {
    let lines = Recorded::fixture("sort").script("--itrace=i1000 -F ip,srcline --full-source-path").clean().lines();
    assert!(lines[1].starts_with("fixtures/programs/runtime.h:"), "{}", lines[1]);
}

#[test]
fn every_instruction_set_is_disassembled() {
    let call = format!("bl #{:#x}", APP + 12);
    assert_eq!(one_round().script("--insn-trace=disasm -F disasm")[..5], ["nop", &call, "nop", "nop", "ret"]);
    let samples = objects(&Recorded::fixture("primes-ptm"), "--itrace=i1 --last 20000 -F insnlen,disasm");
    let text = |sample: &Value| sample["disasm"].as_str().unwrap().to_owned();
    let block = samples.iter().position(|sample| text(sample) == "ite lo").unwrap();
    assert_eq!([1, 2].map(|step| text(&samples[block + step])), ["udivlo r0, r0, r1", "addhs r0, #5"]);
    let is_raw = |text: String| text.split(' ').all(|word| word.len() == 2 && u8::from_str_radix(word, 16).is_ok());
    assert!(!samples.iter().map(text).any(is_raw));
}

#[test]
fn a_thumb_instruction_has_its_condition_each_time_that_its_it_instruction_ran() {
    let app = Program::at(APP).function_in(Isa::T32, "main").nops(1).label("add").then(Operation::Add(5)).jump("add");
    let (mut elf, mut story) = (app.elf(), Story::with(Unit { protocol: Protocol::Ptm, ..Unit::default() }));
    // The nop becomes `it eq`.
    elf[CODE_OFFSET as usize] = 0x08;
    story.launch(1, "app", &app).install("/bin/app", elf, &app.build_id());
    story.cpu(0).thread(1).run(&app.start("main").blocks(3));
    let lines = story.script("--itrace=i1i -F ip,disasm");
    let adds = lines.iter().filter_map(|line| line.strip_prefix(&format!("{:x} ", app.address("add"))));
    assert_eq!(adds.collect::<Vec<_>>(), ["addeq r0, #5", "adds r0, #5", "adds r0, #5"]);
}

#[test]
fn cycles_are_set_against_the_instructions_that_they_cover() {
    // In the fixtures an instruction takes one cycle.
    let samples = objects(&Recorded::fixture("checksum"), "--itrace=b -F ipc");
    let counted: Vec<_> = samples.iter().filter(|sample| sample.get("ipc").is_some()).collect();
    let sum = |key| counted.iter().map(|sample| sample[key].as_u64().unwrap()).sum::<u64>();
    assert!(counted.len() > 100 && sum("instructions").abs_diff(sum("cycles")) < sum("cycles") / 50);
    assert!(
        Recorded::fixture("checksum").script("--itrace=i1000 -F ip,ipc").clean().stdout.contains(" \t IPC: 1.00 (")
    );
}

#[test]
fn json_keeps_names_as_text_and_shows_losses() {
    let (app, mut story) = (caller(), Story::with(Unit::default()));
    let round = app.start("main").blocks(3);
    story.launch(1, "app", &app).rename(1, "a\"b\\\n").cpu(0).thread(1).run(&round).overflow().run(&round);
    let samples = objects(&story.record(), "--itrace=ce -F comm,ip,addr,sym,flags");
    let to = json!({"ip": "0x40000c", "sym": "work"});
    assert_eq!(
        samples[1],
        json!({"type": "branch", "comm": "a\"b\\\\x0a", "flags": "call", "ip": "0x400004", "sym": "main", "to": to})
    );
    assert!(samples.iter().any(|sample| sample["type"] == "loss" && sample["cause"] == "overflow"));
}

#[test]
fn what_the_samples_cannot_have_is_refused_with_the_reason() {
    let recorded = one_round().record();
    for (arguments, status, reason) in [
        ("-F time", 1, "no timestamps"),
        ("--time 1,2", 1, "no timestamps"),
        ("-F +ipc", 1, "no cycle counts"),
        ("--itrace=i1 -F +brstack", 2, "branch history"),
        ("--itrace=i1 -F +callindent", 2, "branch samples"),
        ("--itrace=bg", 2, "instruction samples"),
        ("-F cache:ip", 2, "'cache'"),
    ] {
        assert_eq!(recorded.script(arguments).exits(status).mentions(reason).stdout, "");
    }
}

#[test]
fn a_question_mark_lists_the_choices_without_a_recording() {
    let recorded = one_round().record();
    assert!(recorded.run("script -i absent --itrace=?").clean().stdout.contains("g[N]"));
    assert!(recorded.run("script -i absent -F ?").clean().stdout.contains("callindent"));
}

/// A recording without trace, whose events have all that only ordinary samples can.
fn samples_with_every_part() -> Recorded {
    const REGISTERS_WEIGHTS_SOURCE_CGROUP_AND_PAGES: u64 = 1 << 12 | 1 << 15 | 3 << 18 | 15 << 21;
    const SOFTWARE: u32 = 1;
    const BPF_OUTPUT: u64 = 10;
    const CGROUP_RECORD: u32 = 19;
    let mut story = Story::with(Unit::default());
    let origin = Origin { pid: 1, tid: 1, cpu: 0, time: 1_000_000_000 };
    let mut access = Event::cycles();
    access.tail = REGISTERS_WEIGHTS_SOURCE_CGROUP_AND_PAGES;
    let tracepoint = Event::tracepoint("gpu:wait", 7, &[("u32 seqno", 4)], r#""%u", REC->seqno"#);
    let mut bpf = Event::tracepoint("bpf:output", 8, &[], "");
    bpf.kind = SOFTWARE;
    bpf.config = BPF_OUTPUT;
    let [access, tracepoint, bpf] = [access, tracepoint, bpf].map(|event| story.data.add_event(event));
    // The cgroup's ID and path, then a sample ID of zeros.
    story.data.record(CGROUP_RECORD, 0, &[&5_u64.to_le_bytes(), b"/shop\0\0\0".as_slice(), &[0; 32]].concat());
    // The builder puts the number of these words first, where it stands for the ABI of the user registers.
    story.data.sample(access, origin, APP, 1, &[3 << 48 | 2 << 32 | 1, 0x42, 2, 0x8000, 5, 4096, 4096]);
    story.data.tracepoint(tracepoint, origin, &[1, 0, 0, 0]);
    story.data.tracepoint(bpf, origin, &[]);
    story.record()
}

#[test]
fn every_field_appears_in_text_and_in_json() {
    let traced = Recorded::fixture("checksum");
    let sampled = samples_with_every_part();
    let listed = traced.run("script -F ?").clean().lines();
    let names: Vec<_> = listed.iter().map(|line| line.split(' ').next().unwrap()).collect();
    let first_ordinary = names.iter().position(|&name| name == "trace").unwrap();
    for (index, &name) in names.iter().enumerate() {
        // Some fields only add to another.
        let base = match name {
            "ip" => "comm",
            "symoff" => "ip,sym",
            "dsoff" => "ip,dso",
            _ => "ip",
        };
        for format in ["", "--json"] {
            let output = |fields: &str| {
                if index < first_ordinary || name == "misc" {
                    traced.script(&format!("--itrace=i500l2cr {SOURCES} -F trace: -F hw:{fields} {format}"))
                } else {
                    sampled.script(&format!("--no-itrace -F {fields} {format}"))
                }
            };
            let with = output(&format!("{base},{name}")).exits(0).stdout;
            assert!(with != output(base).exits(0).stdout, "-F {name} {format} shows nothing");
        }
    }
}
