//! Ordinary samples and tracepoints, beside trace and without it.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::cast::{APP, caller, kernel_time};
use crate::command::{PATIENCE, Recorded};
use crate::support::events::Event;
use crate::support::perf_data::{EventId, Layout, Origin, PerfData, Recorder};
use crate::support::story::Story;
use crate::support::trace::Unit;

const SECOND: u64 = 1_000_000_000;

/// A recording with no trace, of a driver whose requests begin and end.
struct Driver {
    data: PerfData,
    begin: EventId,
    end: EventId,
}

/// Threads 10 and 11 are of the process `game`, and 20 is `desktop`.
fn at(tid: i32, seconds: u64) -> Origin {
    Origin { pid: tid / 10 * 10, tid, cpu: 0, time: seconds * SECOND }
}

impl Driver {
    fn new() -> Self {
        Self::with(Layout { recorder: Recorder::Perf, is_64_bit: true, timed: true, traces_kernel: false })
    }

    fn with(layout: Layout) -> Self {
        let mut data = PerfData::new(layout);
        let [begin, end] = [("gpu:wait_begin", 7), ("gpu:wait_end", 3)]
            .map(|(name, id)| data.add_event(Event::tracepoint(name, id, &[("u32 seqno", 4)], r#""%u", REC->seqno"#)));
        data.comm(at(10, 1), "game", true);
        data.fork(at(10, 1), 10, 11);
        data.comm(at(20, 1), "desktop", true);
        Self { data, begin, end }
    }

    fn begin(&mut self, origin: Origin, request: u32) -> &mut Self {
        self.data.tracepoint(self.begin, origin, &request.to_le_bytes());
        self
    }

    fn end(&mut self, origin: Origin, request: u32) -> &mut Self {
        self.data.tracepoint(self.end, origin, &request.to_le_bytes());
        self
    }

    fn record(&self) -> Recorded {
        let recorded = Recorded::Temporary(tempfile::TempDir::new().unwrap());
        std::fs::create_dir(recorded.folder().join("sysroot")).unwrap();
        recorded.put("perf.data", &self.data.to_file());
        recorded
    }
}

/// Two rounds of [`caller`], with a sample of `work` between them.
fn sampled(unit: Unit, event: Event, call_chain: &[u64]) -> Recorded {
    let (app, mut story) = (caller(), Story::with(unit));
    let (event, mut walker) = (story.data.add_event(event), app.start("main"));
    story.launch(1, "app", &app).cpu(0).thread(1).run(&walker.blocks(3)).leave();
    let origin = story.flush(0).origin(1, 0);
    story.data.sample(event, origin, APP + 20, 4000, call_chain);
    story.cpu(0).run(&walker.blocks(3)).leave();
    story.record()
}

#[test]
fn a_tracepoints_fields_are_read_by_its_format() {
    let fields = [
        ("char comm[8]", 8),
        ("int error", 4),
        ("__data_loc char[] path", 4),
        ("void * page", 8),
        ("u16 sizes[2]", 4),
        ("u32 mask", 4),
        ("u64 beyond", 8),
    ];
    let mut driver = Driver::new();
    let event = driver.data.add_event(Event::tracepoint("fs:open", 9, &fields, r#""%d %x", REC->error, REC->mask"#));
    // The path is the first six bytes of `comm`.
    let values = [
        b"a\"\n<b>c\0".as_slice(),
        &(-2_i32).to_le_bytes(),
        &[8, 0, 6, 0],
        &0xf00d_u64.to_le_bytes(),
        &[1, 0, 2, 1, 255, 0, 0, 0],
    ];
    driver.data.tracepoint(event, at(11, 2), &values.concat());
    let recorded = driver.record();
    let shown = "comm=a\"\\x0a<b>c error=-2 path=a\"\\x0a<b> page=0xf00d sizes=[1,258] mask=0xff beyond=?";
    assert_eq!(recorded.script("").clean().lines(), [format!("game 11 [000] 2.000000: fs:open: {shown}")]);
    let trace = json!({
        "comm": "a\"\\x0a<b>c", "error": -2, "path": "a\"\\x0a<b>", "page": "0xf00d", "sizes": [1, 258], "mask": "0xff", "beyond": null
    });
    let object = json!({
        "type": "sample", "comm": "game", "pid": 10, "tid": 11, "cpu": 0, "time": 2 * SECOND, "event": "fs:open", "id": 302, "trace": trace
    });
    assert_eq!(recorded.script("--json").clean().objects(), [object]);
}

#[test]
fn a_thread_keeps_its_name_up_to_and_in_its_exit_record() {
    let mut driver = Driver::new();
    driver.data.exit(at(11, 2));
    let lines = driver.begin(at(11, 3), 1).record().script("--show-task-events --tid 11").clean().lines();
    let [.., exit, after] = &lines[..] else { panic!("{lines:?}") };
    assert!(exit.starts_with("game 11 ") && exit.contains("PERF_RECORD_EXIT"), "{exit}");
    assert!(after.starts_with(":11 11 "), "{after}");
}

#[test]
fn a_filter_on_what_no_event_recorded_is_said_to_have_no_effect() {
    let layout = Layout { recorder: Recorder::Perf, is_64_bit: true, timed: false, traces_kernel: false };
    let mut driver = Driver::with(layout);
    let outcome = driver.begin(at(10, 2), 1).record().script("--time 5,6");
    assert_eq!(outcome.exits(0).mentions("--time had no effect").lines().len(), 1);
}

#[test]
fn samples_are_matched_to_their_events_by_id_and_sorted_by_time_from_a_file_and_a_pipe() {
    let mut driver = Driver::new();
    let cycles = driver.data.add_event(Event::cycles());
    driver.end(at(10, 4), 1).data.sample(cycles, at(20, 3), APP, 50, &[]);
    let recorded = driver.begin(at(10, 2), 1).record();
    let lines = [
        "game 10 [000] 2.000000: gpu:wait_begin: seqno=1",
        "desktop 20 [000] 3.000000: 50 cycles: 400000 [unknown] ([unknown])",
        "game 10 [000] 4.000000: gpu:wait_end: seqno=1",
    ];
    assert_eq!(recorded.script("").clean().lines(), lines);
    assert_eq!(recorded.run_with_input("script -i -", driver.data.to_pipe()).clean().lines(), lines);
    assert_eq!(recorded.script("--comms desktop").clean().lines(), lines[1..2]);
    assert_eq!(recorded.script("--time 2.5, --pid 10").clean().lines(), lines[2..]);
    assert_eq!(recorded.script("-F trace:").clean().lines(), lines[1..2]);
    recorded.script("--tid 5").exits(0).mentions("nothing matched --tid");
    recorded.script("-F +weight").exits(1).mentions("'weight'");
    recorded.script("--call-trace").exits(1).mentions("'callindent'");
}

#[test]
fn a_sample_comes_between_the_trace_before_it_and_after_it() {
    for unit in [kernel_time(), Unit::default()] {
        let recorded = sampled(unit, Event::cycles(), &[]);
        let lines = |options| recorded.script(&format!("-F period,event,ip,sym {options}")).clean().lines();
        let (traced, sample) = ("6 instructions:u: 400008 main", "4000 cycles: 400014 work");
        assert_eq!(lines("--itrace=i6"), [traced, sample, traced]);
        assert_eq!(lines("--no-itrace"), [sample]);
    }
}

#[test]
fn tracepoints_and_trace_are_in_one_order_of_time() {
    let objects = Recorded::fixture("interrupts").script("--itrace=i3b --json").clean().objects();
    assert!(objects.is_sorted_by_key(|object| object["time"].as_u64().unwrap()));
    let entries: Vec<_> = objects.windows(3).filter(|three| three[1]["event"] == "irq:irq_handler_entry").collect();
    assert!(entries.len() > 10);
    for three in entries {
        assert_eq!([&three[0]["edge"], &three[2]["event"]], ["end", "irq:irq_handler_exit"], "{three:?}");
        assert_eq!(three[0]["tid"], three[1]["tid"]);
    }
}

#[test]
fn a_sample_shows_its_call_chain_and_its_instruction() {
    const USER_MARKER: u64 = -512_i64 as u64;
    let recorded = sampled(kernel_time(), Event::cycles().with_call_chains(), &[USER_MARKER, APP + 20, APP + 8]);
    let lines = |options| recorded.script(&format!("--no-itrace {options}")).clean().lines();
    assert_eq!(lines("-F comm,ip,sym,symoff"), ["app", "400014 work+0x8", "400008 main+0x8", ""]);
    assert_eq!(lines("-G -F ip,insn,disasm"), ["400014 insn: c0 03 5f d6 ret"]);
    let chain = json!([{"ip": "0x400014", "sym": "work"}, {"ip": "0x400008", "sym": "main"}]);
    assert_eq!(
        recorded.script("--no-itrace --json -F ip,sym,insn,disasm").clean().objects(),
        [
            json!({"type": "sample", "ip": "0x400014", "sym": "work", "insn": "c0035fd6", "disasm": "ret", "callchain": chain})
        ]
    );
}

#[test]
fn injected_samples_have_the_source_and_the_json_of_those_from_trace() {
    let fixture = Recorded::fixture("sort");
    let same = |itrace: &str, options: &str| {
        let injected = fixture.command(&format!("inject --symfs sysroot --itrace={itrace}")).output().unwrap().stdout;
        let options = format!("--source-dir ../programs {options}");
        let read = fixture.run_with_input(&format!("script --symfs sysroot -i - {options}"), injected);
        [read, fixture.script(&format!("--itrace={itrace} {options}"))].map(|outcome| outcome.clean())
    };
    let [read, decoded] = same("i97", "-F tid,ip,sym,srcline,srccode");
    assert_eq!(read.stdout, decoded.stdout);
    let untyped = |mut object: Value| object.as_object_mut().map(|members| members.remove("type")).map(|_| object);
    let outcomes = same("c", "--json -F pid,ip,addr,sym,srcline,srccode,insn,insnlen,disasm");
    let [read, decoded] = outcomes.map(|outcome| outcome.objects().into_iter().map(untyped).nth(5).unwrap());
    assert_eq!(read, decoded);
    assert!(read.is_some_and(|object| object["to"]["sym"] == "quicksort" && object["srccode"].is_string()));
}

#[test]
fn a_pipe_is_printed_before_it_ends() {
    let mut driver = Driver::new();
    driver.begin(at(10, 3), 1).data.finish_round();
    driver.begin(at(20, 2), 2).end(at(10, 4), 1).data.finish_round();
    let recorded = driver.record();
    let mut command = recorded.command("script -i - -F comm,trace");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap().trim().to_owned())));
    let next_line = || lines.recv_timeout(PATIENCE).unwrap();

    input.write_all(&driver.data.to_pipe()).unwrap();
    assert_eq!([next_line(), next_line()], ["desktop seqno=2", "game seqno=1"]);
    drop(input);
    assert_eq!(next_line(), "game seqno=1");
    assert!(child.wait().unwrap().success());
}

#[test]
fn events_are_counted_for_each_process() {
    let recorded = Driver::new().begin(at(10, 2), 1).begin(at(11, 3), 2).end(at(20, 4), 1).record();
    let table = ["# count pid comm event", "2 10 game gpu:wait_begin", "1 20 desktop gpu:wait_end"];
    assert_eq!(recorded.run("report").clean().lines(), table);
    let first = json!({"pid": 10, "comm": "game", "event": "gpu:wait_begin", "count": 2});
    assert_eq!(recorded.run("report --json").clean().objects()[0], first);
}

#[test]
fn pairs_are_matched_by_thread_or_by_a_field() {
    let mut driver = Driver::new();
    driver.end(at(10, 2), 9).begin(at(10, 3), 1).begin(at(11, 4), 2).end(at(10, 6), 2).end(at(11, 9), 1);
    let recorded = driver.begin(at(11, 10), 3).end(at(20, 12), 3).record();
    let table = |pair| recorded.run(&format!("report --pair {pair}")).clean().lines()[1..].to_vec();
    assert_eq!(
        table("wait_begin,gpu:wait_end"),
        ["2 8.000000000 4.000000000 5.000000000 1 1 10 game", "0 0.000000000 0.000000000 0.000000000 0 1 20 desktop"]
    );
    assert_eq!(table("wait_begin,wait_end,seqno"), ["3 10.000000000 3.333333333 6.000000000 0 1 10 game"]);
    let row = recorded.run("report --json --pair wait_begin,wait_end,seqno").clean().objects().remove(0);
    assert_eq!([&row["count"], &row["total_ns"], &row["unmatched_ends"]], [3, 10 * SECOND, 1]);
}

#[test]
fn each_interval_has_the_events_in_it_and_the_pairs_that_ended_in_it() {
    let mut driver = Driver::new();
    driver.begin(at(10, 2), 1).begin(at(11, 3), 2).end(at(10, 4), 1).end(at(11, 11), 2).begin(at(20, 11), 3);
    let recorded = driver.record();
    let counts = recorded.run("report --interval 2").clean().lines();
    let headings: Vec<_> = counts.iter().filter(|line| line.starts_with("# from")).collect();
    assert_eq!(
        headings,
        ["2.000000000 to 4", "4.000000000 to 6", "10.000000000 to 12"]
            .map(|it| format!("# from {it}.000000000"))
            .each_ref()
    );
    assert_eq!(counts[2], "2 10 game gpu:wait_begin");
    assert_eq!(recorded.run_with_input("report -i - --interval 2", driver.data.to_pipe()).clean().lines(), counts);

    let pairs = recorded.run("report --interval 2 --pair wait_begin,wait_end --json").clean().objects();
    let summary =
        |row: &serde_json::Value| ["start_ns", "total_ns", "unmatched_begins"].map(|key| row[key].as_u64().unwrap());
    assert_eq!(
        pairs.iter().map(summary).collect::<Vec<_>>(),
        [[4 * SECOND, 2 * SECOND, 0], [10 * SECOND, 8 * SECOND, 0], [10 * SECOND, 0, 1]]
    );
    Recorded::fixture("sort").run("report --interval 1").exits(1).mentions("no tracepoints");
}

#[test]
fn a_pair_that_cannot_be_made_is_refused_with_the_reason() {
    let recorded = Driver::new().begin(at(10, 2), 1).record();
    for (pair, status, reason) in [
        ("wait_begin", 2, "two events"),
        ("wait_begin,absent", 1, "no event 'absent'"),
        ("wait_begin,gpu:wait_begin", 1, "the same event"),
        ("wait_begin,wait_end,ring", 1, "it has: seqno"),
    ] {
        assert_eq!(recorded.run(&format!("report --pair {pair}")).exits(status).mentions(reason).stdout, "");
    }
    recorded.run("report --sort sym").exits(1).mentions("--sort");
    Recorded::fixture("sort").run("report --no-itrace").exits(1).mentions("no tracepoints");
}
