//! Scripts that were written for perf get its layouts, or a refusal that names what to use instead.

use crate::cast::{APP, caller, kernel_time};
use crate::command::Recorded;
use crate::support::perf_data::Ring;
use crate::support::story::{Setup, Story};

/// Ten rounds of `caller`, in two buffers. Half of the instructions are in each function.
fn recorded() -> Recorded {
    let (program, mut story) = (caller(), Story::with(kernel_time()));
    let mut walker = program.start("main");
    story.launch(1, "app", &program);
    for _ in 0..2 {
        story.wait(5000);
        story.cpu(0).thread(1).timestamp().run(&walker.blocks(15));
        story.flush(0);
    }
    story.record()
}

#[test]
fn report_with_itrace_prints_the_table_of_perf() {
    let table = recorded().run("report --symfs sysroot --itrace=i2i --stdio -n").clean().stdout;
    let expected = "\
# Samples: 30  of event 'instructions:u'
# Event count (approx.): 60
#
# Overhead       Samples  Command  Shared Object  Symbol  \n\
# ........  ............  .......  .............  ........
#
    66.67%            20  app      app            [.] main
    33.33%            10  app      app            [.] work
";
    assert!(table.contains(expected), "{table}");
}

#[test]
fn rows_are_left_out_without_changing_the_shares() {
    let recorded = recorded();
    let rows =
        |options: &str| recorded.run(&format!("report --symfs sysroot --itrace=i2i -q {options}")).clean().lines();
    assert_eq!(rows("--sort sym --percent-limit 50")[..2], ["66.67% [.] main", ""]);
    assert_eq!(rows("--sort pid,cpu --symbols work")[..2], ["33.33% 1:app 000", ""]);
    recorded.run("report --itrace=i2g").exits(2).mentions("--itrace=g");
    recorded.run("report -n").exits(2).mentions("--itrace");
}

#[test]
fn a_raw_dump_has_each_buffers_packets_after_its_record_and_the_index_runs_on() {
    let recorded = recorded();
    let dump = recorded.run("report -D").clean().stdout;
    assert_eq!(recorded.run("report --stdio --dump").clean().stdout, dump);
    let buffers: Vec<_> = dump.split("PERF_RECORD_AUXTRACE ").skip(1).collect();
    assert_eq!(buffers.len(), 2);
    for buffer in buffers {
        let words: Vec<_> = buffer.split_whitespace().collect();
        let [size, offset] = [1, 3].map(|index| u64::from_str_radix(&words[index][2..], 16).unwrap());
        let own = buffer.split("PERF_RECORD_").next().unwrap().lines();
        let indexes: Vec<u64> =
            own.filter_map(|line| line.strip_prefix("\tIdx:")?.split(';').next()?.parse().ok()).collect();
        assert!(indexes.len() > 5 && indexes.iter().all(|index| (offset..offset + size).contains(index)), "{buffer}");
    }
}

#[test]
fn trace_that_two_snapshots_hold_is_listed_under_the_first() {
    const OVERWRITE: u64 = 2;
    let (program, mut story) = (caller(), Story::new(Setup { is_snapshot: true, ..Setup::default() }));
    let mut walker = program.start("main");
    let origin = story.launch(1, "app", &program).origin(1, 0);
    let mut ring = Vec::new();
    for _ in 0..2 {
        story.cpu(0).thread(1).run(&walker.blocks(15));
        let trace = story.drain(&[0]);
        ring.extend(&trace);
        story.data.aux(origin, ring.len() as u64, trace.len() as u64, OVERWRITE);
        story.data.auxtrace(Ring::Cpu(0), 0, 0, &ring);
    }
    let dump = story.record().run("report -D").exits(0).stdout;
    let fragments = dump.split("PERF_RECORD_AUXTRACE ").skip(1).map(|buffer| buffer.matches("Trace data").count());
    assert_eq!(Vec::from_iter(fragments), [1, 1]);
}

#[test]
fn times_can_count_from_the_first_line_or_from_the_one_before() {
    let recorded = recorded();
    let times = |option: &str| {
        let samples = recorded.script(&format!("--itrace=b --json {option}")).clean().objects();
        samples.iter().map(|sample| sample["time"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    let absolute = times("");
    assert!(absolute[0] > 0 && absolute.last() > absolute.first());
    assert_eq!(times("--reltime"), Vec::from_iter(absolute.iter().map(|time| time - absolute[0])));
    assert_eq!(times("--deltatime")[1..], Vec::from_iter(absolute.windows(2).map(|pair| pair[1] - pair[0])));
    assert_eq!(recorded.script("--reltime -F time").clean().lines()[0], "0.000000:");
}

#[test]
fn brstackinsn_lists_what_ran_since_the_oldest_branch() {
    let recorded = recorded();
    let sample = &recorded.script("--itrace=i7il2 -F brstackinsn --json").clean().objects()[0];
    let instructions = sample["brstackinsn"].as_array().unwrap().iter();
    let listed: Vec<_> = instructions.map(|it| (it["ip"].as_str().unwrap().to_owned(), it["taken"] == true)).collect();
    assert_eq!(
        listed,
        [(20, true), (8, true), (0, false)].map(|(offset, taken)| (format!("{:#x}", APP + offset), taken))
    );
    let lines = recorded.script("--itrace=i4il2 -F brstackinsn").clean().lines();
    assert_eq!(
        lines[1..5],
        ["main+4:", "0000000000400004 insn: 02 00 00 94 #", "work:", "000000000040000c insn: 1f 20 03 d5"]
    );
}

#[test]
fn call_chains_can_be_cut_and_the_header_shown_alone() {
    let recorded = recorded();
    let deepest = |option: &str| {
        let samples = recorded.script(&format!("--itrace=i1g --json {option}")).clean().objects();
        samples.iter().map(|sample| sample["callchain"].as_array().unwrap().len()).max()
    };
    assert_eq!([deepest(""), deepest("--max-stack 1")], [Some(2), Some(1)]);
    let header = recorded.run("script --header-only").clean().lines();
    assert!(header.len() > 3 && header.iter().all(|line| line.starts_with('#')));
}

#[test]
fn records_of_lost_records_are_shown_on_request() {
    const LOST: u32 = 2;
    let mut story = Story::default();
    story.data.record(LOST, 0, &[[7_u64, 42].map(u64::to_le_bytes).concat(), vec![0; 32]].concat());
    let lines = story.record().run("script --show-lost-events").exits(0).lines();
    assert!(lines[0].ends_with("PERF_RECORD_LOST: id:7: lost:42"), "{lines:?}");
}

#[test]
fn build_ids_are_listed_by_path() {
    let id: String = caller().build_id().iter().map(|byte| format!("{byte:02x}")).collect();
    for options in ["", "--with-hits --symfs sysroot"] {
        assert_eq!(recorded().run(&format!("buildid-list {options}")).clean().lines(), [format!("{id} /bin/app")]);
    }
}

#[test]
fn perfs_other_options_and_commands_are_refused_by_name_and_never_with_a_look_alike() {
    let recorded = recorded();
    for (arguments, name, instead) in [
        ("script --script=python:a.py", "--script", "--json"),
        ("--buildid-dir . script -s a.py", "-s", "--json"),
        ("script --xed", "--xed", "--insn-trace=disasm"),
        ("report --hier", "--hierarchy", "folded"),
        ("report --no-tui", "--no-tui", "leave it out"),
        ("inject --itrace=i1 --aslr", "--aslr", "perf inject"),
        ("diff a b --stream", "--stream", "--first-divergence"),
        ("info -v", "-v", "csdecode info"),
        ("evlist -i perf.data", "`evlist`", "--header-only"),
    ] {
        let refusal = recorded.run(arguments).exits(2).mentions(&format!("{name} is not supported")).mentions(instead);
        assert_eq!(refusal.stderr.lines().count(), 1);
    }
}

#[test]
fn a_command_that_reads_one_recording_says_so_when_given_several() {
    let recorded = recorded();
    recorded.run("report -i perf.data perf.data").exits(2).mentions("reads one recording");
    recorded.run("export --format folded -i perf.data perf.data").exits(2).mentions("reads one recording");
    recorded.script("-i other.data -i perf.data").exits(0).mentions("-i other.data is ignored");
}
