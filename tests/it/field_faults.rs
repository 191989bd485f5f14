//! What real recorders and trace units write, where it differs from what their documents lead one to expect.

use std::fs;

use crate::cast::{APP, caller, handler_after, ips, kernel, kernel_time, runs, spinner};
use crate::command::Recorded;
use crate::support::events::Event;
use crate::support::frames::frames;
use crate::support::perf_data::{AUX_TRUNCATED, Origin, Recorder, Ring};
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::{Protocol, ThreadIn, Unit};

const SYNC: [u8; 15] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x01, 0x01, 0x00];
const TAKEN: u8 = 0xf7;
const REGISTERS: &str = "TRCTRACEIDR=0x10\nTRCIDR0=0x28000ea1\nTRCIDR1=0x4100f440\nTRCIDR2=0x20001088\n";
const FLOW: &str = "script -i . --itrace=i1i -F ip";

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Replaces the only run of these words in the recording's perf.data.
fn patch(recorded: &Recorded, old: &[u64], new: &[u64]) {
    let mut file = fs::read(recorded.folder().join("perf.data")).unwrap();
    let at = memchr::memmem::find(&file, &words(old)).unwrap();
    file[at..at + 8 * new.len()].copy_from_slice(&words(new));
    recorded.put("perf.data", &file);
}

/// An ETMv4 packet of a 32-bit address in A64 code.
fn address(at: u64) -> Vec<u8> {
    vec![0x9a, (at >> 2) as u8 & 0x7f, (at >> 9) as u8 & 0x7f, (at >> 16) as u8, (at >> 24) as u8]
}

/// A sync point, and the start of A64 trace.
fn start(at: u64) -> Vec<u8> {
    [&SYNC[..], &[0x04, 0x81, 0x30], &address(at)].concat()
}

/// A snapshot of one ETMv4 core whose code is at [`APP`].
fn snapshot(core: &str, configr: u32, format: &str, code: &[u8], trace: &[u8]) -> Recorded {
    let recorded = Recorded::Temporary(tempfile::tempdir().unwrap());
    let core = format!("[device]\nname=cpu\nclass=core\ntype={core}\n[dump]\nfile=code.bin\naddress={APP}\n");
    let unit = format!("[device]\nname=etm\ntype=ETM4\n[regs]\nTRCCONFIGR={configr}\n{REGISTERS}");
    let buffers = format!("[trace_buffers]\nbuffers=etb\n[etb]\nfile=trace.bin\nformat={format}\n");
    recorded.put("snapshot.ini", b"[device_list]\na=core.ini\nb=etm.ini\n").put("core.ini", core.as_bytes());
    recorded.put("etm.ini", unit.as_bytes()).put("trace.ini", buffers.as_bytes());
    recorded.put("code.bin", code).put("trace.bin", trace);
    recorded
}

/// Many rounds of [`caller`] as one unit's bytes, and the addresses that ran.
fn rounds(unit: Unit) -> (Vec<u8>, Vec<String>) {
    let mut story = Story::new(Setup { unit, sync_period: 100, ..Setup::default() });
    let steps = caller().start("main").blocks(900);
    (story.cpu(0).run(&steps).drain(), ips(&steps))
}

fn simpleperf() -> Story {
    Story::new(Setup { recorder: Recorder::Simpleperf, traces_kernel: true, ..Setup::default() })
}

#[test]
fn a_unit_is_what_its_id_registers_say_whatever_its_label() {
    let mut story = Story::new(Setup { traces_kernel: true, ..Setup::default() });
    let before = caller().start("main").blocks(1);
    let handler = handler_after(&before);
    let after = caller().start("work").blocks(2);
    story.boot(&kernel()).launch(7, "app", &caller());
    story.cpu(0).thread(7).run(&before).exception().level(1).run(&handler).level(0).run(&after);
    let recorded = story.record();
    // The word that held the source of timestamps becomes TRCDEVARCH.
    patch(&recorded, &[0x4040_4040_4040_4040], &[0x5050_5050_5050_5050]);
    patch(&recorded, &[0x2000_1088, 0, 0x88, 0], &[0x2000_1088, 0, 0x88, 0x4774_4a13]);
    assert_eq!(recorded.script("--itrace=i1i -F ip").clean().lines(), ips(&[before, handler, after].concat()));

    let recorded = Story::with(Unit { protocol: Protocol::Ete, ..Unit::default() }).record();
    patch(&recorded, &[0x5050_5050_5050_5050], &[0x4040_4040_4040_4040]);
    assert_eq!(recorded.run("info --json").stdout.matches(r#""protocol": "ETE""#).count(), 1);
}

/// Two processes on two CPUs of one sink, with context IDs that the header promises and the trace lacks.
fn in_a_container(has_switches: bool) -> Recorded {
    let unit = Unit { thread_in: ThreadIn::Nowhere, ..kernel_time() };
    let mut story = Story::new(Setup { unit, cpus: vec![0, 1], ..Setup::default() });
    for (cpu, tid, length) in [(0, 7, 3), (1, 8, 5)] {
        let program = spinner(APP, "spin", length);
        story.launch(tid, &format!("job{tid}"), &program);
        if has_switches {
            story.switch(cpu, 0, tid);
        }
        story.cpu(cpu).run(&program.start("spin").blocks(2)).pause();
    }
    let trace = story.drain(&[0, 1]);
    let origin = story.origin(8, 1);
    story.data.aux(origin, 0, trace.len() as u64, 0);
    story.data.auxtrace(Ring::Cpu(1), 1, 0, &trace);
    let recorded = story.record();
    // The ring becomes that of a recording of tasks.
    patch(&recorded, &[0xffff_ffff_0000_0001, 1], &[7 << 32 | 1, 1]);
    for id in [0x10, 0x12] {
        patch(&recorded, &[0x800, id], &[0x840, id]);
    }
    recorded
}

#[test]
fn context_ids_that_never_come_are_replaced_by_switch_records_or_reported() {
    let lines = in_a_container(true).script("--itrace=i1i -F tid,cpu,ip").clean().lines();
    assert_eq!(runs(&lines, 2), ["6 7 [000]", "10 8 [001]"]);
    in_a_container(false).script("--itrace=i1i").mentions("may be charged to the wrong one").mentions("PID namespace");
}

fn nested_calls() -> Program {
    let program = Program::at(APP).function("main").call("outer").label("in_main").jump("main");
    program.function("outer").call("inner").label("in_outer").ret().function("inner").ret()
}

fn addresses_of(program: &Program, labels: &str) -> Vec<String> {
    labels.split(' ').map(|label| format!("{:x}", program.address(label))).collect()
}

#[test]
fn a_return_that_was_predicted_just_before_a_sync_point_is_followed() {
    let app = nested_calls();
    let trace = [&start(APP)[..], &[TAKEN; 4], &SYNC, &[TAKEN], &address(APP), &[TAKEN]].concat();
    let lines = snapshot("Cortex-A53", 1 << 12, "source_data", &app.code(), &trace).run(FLOW).clean().lines();
    assert_eq!(lines, addresses_of(&app, "main outer inner in_outer in_main main"));
}

#[test]
fn an_exception_at_the_target_of_a_predicted_return_pops_the_return_stack() {
    let app = nested_calls();
    let resume = address(app.address("in_outer"));
    let trace = [&start(APP)[..], &[TAKEN; 3], &[0x06, 0x40 | 0x0b << 1], &resume, &resume, &[TAKEN; 2]].concat();
    let lines = snapshot("Cortex-A53", 1 << 12, "source_data", &app.code(), &trace).run(FLOW).clean().lines();
    assert_eq!(lines, addresses_of(&app, "main outer inner in_outer in_main"));
}

#[test]
fn only_an_m_profile_core_takes_an_exception_inside_an_instruction() {
    // nop; ldm.w r0, {r1-r8}; b .
    let code = [0x00, 0xbf, 0x90, 0xe8, 0xfe, 0x01, 0xfe, 0xe7];
    let thumb = |offset: u8| [0x9b, offset >> 1, 0, (APP >> 16) as u8, 0];
    let trace =
        [&SYNC[..], &[0x04, 0x81, 0x00], &thumb(0), &[0x06, 15 << 1 | 1], &thumb(4), &thumb(2), &[TAKEN]].concat();
    let lines = snapshot("Cortex-M7", 0, "source_data", &code, &trace).run(FLOW).clean().lines();
    assert_eq!(lines, ["400000", "400002", "400006"]);
    snapshot("Cortex-A7", 0, "source_data", &code, &trace).run(FLOW).mentions("does not match");
}

#[test]
fn a_return_without_an_address_is_not_blamed_on_the_dump() {
    let (trace, _) = rounds(Unit { return_stack: true, ..Unit::default() });
    let outcome = snapshot("Cortex-A53", 0, "source_data", &caller().code(), &trace).run(FLOW);
    assert!(
        !outcome.mentions("no address after an indirect branch").mentions("12 of TRCCONFIGR").stderr.contains("dump")
    );
}

#[test]
fn frames_are_found_wherever_the_capture_starts() {
    let (trace, path) = rounds(Unit::default());
    let framed = frames(&[(0x10, &[0; 15]), (0x10, &trace)]);
    for cut in 1..16 {
        let capture = [&[0; 16][cut..], &framed].concat();
        let recorded = snapshot("Cortex-A53", 0, "coresight", &caller().code(), &capture);
        assert_eq!(recorded.run(FLOW).clean().lines(), path, "{cut} bytes are cut");
    }
}

#[test]
fn a_format_that_is_declared_wrongly_is_named_as_the_cause() {
    let (trace, _) = rounds(Unit::default());
    snapshot("Cortex-A53", 0, "coresight", &caller().code(), &trace).run(FLOW).mentions("try format=source_data");
    let framed = frames(&[(0x10, &trace)]);
    snapshot("Cortex-A53", 0, "source_data", &caller().code(), &framed).run(FLOW).mentions("try format=coresight");
}

#[test]
fn cores_without_threads_each_keep_their_last_lines_and_their_own_count() {
    let recorded = snapshot("Cortex-A53", 0, "source_data", &caller().code(), &[&start(APP)[..], &[TAKEN]].concat());
    for file in ["core.ini", "etm.ini"] {
        let text = fs::read_to_string(recorded.folder().join(file)).unwrap();
        recorded.put(&format!("2{file}"), text.replace("name=", "name=2").as_bytes());
    }
    recorded.put("snapshot.ini", b"[device_list]\na=core.ini\nb=etm.ini\nc=2core.ini\nd=2etm.ini\n");
    let buffers = ["a", "b"].map(|name| format!("[{name}]\nfile=trace.bin\nformat=source_data\n")).concat();
    let link = |core: &str| {
        let links = format!("[source_buffers]\netm=a\n2etm=b\n[core_trace_sources]\ncpu=etm\n{core}=2etm\n");
        recorded.put("trace.ini", format!("[trace_buffers]\nbuffers=a,b\n{buffers}{links}").as_bytes())
    };
    let last = link("2cpu").run("script -i . --itrace=i1i -F cpu,ip --last 1").clean().lines();
    assert_eq!(last, ["[000] 400004", "[001] 400004"]);
    let info: serde_json::Value = serde_json::from_str(&link("cpu").run("info -i . --json").stdout).unwrap();
    assert_eq!([&info["units"][0], &info["units"][1], &info["trace"]].map(|it| &it["instructions"]), [2, 2, 4]);
}

#[test]
fn the_limit_on_cpus_holds_for_snapshots() {
    let recorded = snapshot("Cortex-A53", 0, "source_data", &[], &[]);
    // One file under many names is as many cores.
    let name = |number: usize| (0..14).map(|bit| ["./", ".//"][number >> bit & 1]).collect::<String>();
    let list: String = (0..8193).map(|number| format!("d{number}={}core.ini\n", name(number))).collect();
    recorded.put("snapshot.ini", format!("[device_list]\n{list}").as_bytes());
    recorded.run(FLOW).exits(1).mentions("more than 8192 CPUs");
}

#[test]
fn trace_under_an_id_that_two_cpus_have_is_reported() {
    for (cpu, is_reported) in [(70, true), (7, false)] {
        let mut story = Story::new(Setup { cpus: vec![6, 7, 70], ..Setup::default() });
        story.launch(7, "app", &caller()).cpu(cpu).thread(7).run(&caller().start("main").blocks(1));
        let recorded = story.record();
        patch(&recorded, &[0x40, 0x10], &[0x40, 0x14]);
        let outcome = recorded.script("--itrace=i1i -F cpu");
        assert_eq!(outcome.lines(), vec![format!("[{cpu:03}]"); 2]);
        assert_eq!(outcome.stderr.contains("CPUs 70 and 6 have the same trace ID, 0x14"), is_reported);
    }
}

#[test]
fn trace_under_a_reserved_id_is_not_taken_for_padding() {
    let mut story = Story::new(Setup { cpus: vec![50], ..Setup::default() });
    let recorded = story.fragment(50, &frames(&[(0x74, &start(APP))]), 0).record();
    patch(&recorded, &[0x40, 0x10], &[0x40, 0x74]);
    recorded.script("").exits(1).mentions("CPU 50 has the reserved trace ID 0x74");
}

#[test]
fn a_record_of_a_trace_id_needs_no_cpu_while_it_agrees_with_the_header() {
    for (id, is_reported) in [(0x10, false), (0x01, true)] {
        let mut story = Story::new(Setup { per_thread: Some(7), ..Setup::default() });
        story.data.hw_id(Origin { cpu: u32::MAX, ..Origin::default() }, id, None);
        story.launch(7, "app", &caller()).cpu(0).thread(7).run(&caller().start("main").blocks(1));
        let outcome = story.record().script("--itrace=i1i -F ip");
        assert_eq!((outcome.lines().len(), outcome.stderr.contains("--sample-cpu")), (2, is_reported));
        assert_eq!(outcome.stderr.is_empty(), !is_reported);
    }
}

#[test]
fn a_ring_that_never_held_a_byte_is_not_called_full() {
    let outcome = Story::default().fragment(0, &[], AUX_TRUNCATED).record().script("").exits(1);
    assert!(!outcome.mentions("could not enable").mentions("in use by another recorder").stderr.contains("full"));
}

#[test]
fn a_user_of_simpleperf_gets_advice_in_its_options() {
    let mut dropped = simpleperf();
    dropped.data.aux(Origin::default(), 0, 4096, 0);
    let outcome = dropped.record().script("").exits(1).mentions("--user-buffer-size");
    assert!(!outcome.mentions("none of it is in the file").stderr.contains("never ran"));

    let mut story = simpleperf();
    story.launch(7, "app", &caller()).cpu(0).thread(7).run(&caller().start("main").blocks(2));
    let trace = story.drain(&[0]);
    let outcome = story.fragment(0, &trace, AUX_TRUNCATED).record().script("--itrace=i1i");
    assert!(!outcome.mentions("--aux-buffer-size").stderr.contains("perf record"));
}

#[test]
fn a_file_of_branch_lists_is_not_said_to_have_the_wrong_event() {
    let mut story = simpleperf();
    story.data.record(80, 0, &words(&[133, 0]));
    story.record().script("").exits(1).mentions("--decode-etm");
}

#[test]
fn json_has_the_mode_of_instructions_and_no_address_for_a_loss_that_has_none() {
    let mut story = Story::default();
    story.launch(7, "app", &caller()).cpu(0).raw(&[&SYNC[..], &[0x00, 0x05]].concat());
    story.cpu(0).thread(7).run(&caller().start("main").blocks(1));
    let objects = story.record().script("--itrace=i1ie -F misc,ip --json").objects();
    assert_eq!((&objects[0]["cause"], objects[0].get("ip")), (&"overflow".into(), None));
    assert_eq!(objects[1]["misc"], 2);
}

#[test]
fn tracing_data_inside_its_record_is_read_and_its_names_are_escaped() {
    let event = Event::tracepoint("test:hit", 5, &[("int a\u{9b}b", 4)], "\"\"");
    let formats = crate::support::events::tracing_data(std::slice::from_ref(&event)).unwrap();
    let mut story = simpleperf();
    let mut body = [&(formats.len() as u32).to_le_bytes()[..], &formats].concat();
    body.resize(body.len().next_multiple_of(8), 0);
    story.data.record(66, 0, &body);
    story.launch(7, "app", &caller()).cpu(0).thread(7).run(&caller().start("main").blocks(1));
    assert_eq!(story.script("--itrace=i1i -F ip").len(), 2);

    let mut story = Story::default();
    let event = story.data.add_event(event);
    story.data.tracepoint(event, Origin::default(), &3_i32.to_le_bytes());
    assert_eq!(story.record().script("--no-itrace --json").objects()[0]["trace"][r"a\xc2\x9bb"], 3);
}

#[test]
fn a_deferred_call_chain_is_joined_to_each_of_its_samples_in_a_file_and_on_a_pipe() {
    const DEFERRED: u64 = (-640_i64).cast_unsigned();
    let layout = crate::support::perf_data::Layout {
        recorder: Recorder::Perf,
        is_64_bit: true,
        timed: true,
        traces_kernel: true,
    };
    let mut data = crate::support::perf_data::PerfData::new(layout);
    let event = data.add_event(Event::cycles().with_call_chains());
    for (time, tid) in [(1, 7), (2, 7), (3, 8)] {
        data.sample(event, Origin { pid: tid, tid, cpu: 0, time }, 0xa0, 1, &[0xa0, DEFERRED, 99]);
        data.finish_round();
    }
    data.record(22, 0, &words(&[99, 2, 0xb0, 0xc0, 7 << 32 | 7, 4, 0, 300]));
    let recorded = Recorded::Temporary(tempfile::tempdir().unwrap());
    let from_file = recorded.put("perf.data", &data.to_file()).run("script -F tid,ip");
    for outcome in [from_file, recorded.run_with_input("script -i - -F tid,ip", data.to_pipe())] {
        let printed = outcome.clean().stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(printed, "7 a0 b0 c0 7 a0 b0 c0 8 a0");
    }
}
