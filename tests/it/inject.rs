//! `inject` writes the samples that `script` prints, in a file that needs no decoder.

use std::fs;

use crate::cast::{APP, LIBRARY, assert_same_lines, caller, kernel_time, spinner};
use crate::command::Recorded;
use crate::support::story::Story;
use crate::support::trace::{Timestamps, Unit};

const MMAP2: u32 = 10;
const SAMPLE: u32 = 9;
const AUX: u32 = 11;
const SWITCH_CPU_WIDE: u32 = 15;
const AUXTRACE: u32 = 71;

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap())
}

/// The type and the bytes of each record of a perf.data file.
fn records(file: &[u8]) -> Vec<(u32, &[u8])> {
    let (mut rest, mut records) = (&file[word(file, 40) as usize..][..word(file, 48) as usize], Vec::new());
    while !rest.is_empty() {
        let record = rest.split_off(..(word(rest, 0) >> 48) as usize).unwrap();
        records.push((word(record, 0) as u32, record));
    }
    records
}

fn inject(recorded: &Recorded, arguments: &str) -> Vec<u8> {
    recorded.run(&format!("inject --symfs sysroot -o out.data {arguments}")).clean();
    fs::read(recorded.folder().join("out.data")).unwrap()
}

fn calling(unit: Unit) -> Story {
    let (mut story, program) = (Story::with(unit), caller());
    story.launch(1, "app", &program);
    story.cpu(0).thread(1).run(&program.start("main").blocks(300)).leave();
    story
}

#[test]
fn the_samples_read_back_as_script_prints_them_from_a_file_and_from_a_pipe() {
    for timestamps in [Timestamps::KernelTime, Timestamps::OwnClock, Timestamps::Off] {
        let recorded = calling(Unit { timestamps, ..Unit::default() }).exit(1).record();
        for (itrace, fields) in [
            ("i7", "-F +pid --ns"),
            ("i7l4", "-F ip,period,brstack"),
            ("b", ""),
            ("b", "-F +pid"),
            ("b", "-F comm,event,ip,addr,sym,srcline,insn,insnlen"),
            ("i5", "-F ip,disasm"),
            ("i5g3l2s9", "-F ip,sym,brstack"),
        ] {
            let expected = recorded.script(&format!("--itrace={itrace} {fields}")).clean().lines();
            inject(&recorded, &format!("--itrace={itrace}"));
            assert_same_lines(&recorded.script(&format!("-i out.data {fields}")).clean().lines(), &expected, itrace);

            let piped = recorded.command(&format!("inject --symfs sysroot --itrace={itrace} -o -")).output().unwrap();
            let read = recorded.run_with_input(&format!("script --symfs sysroot -i - {fields}"), piped.stdout);
            assert_same_lines(&read.clean().lines(), &expected, "the pipe");
        }
    }
}

#[test]
fn samples_keep_their_own_name_and_binary_across_exec_and_dlopen_whatever_the_clock() {
    let (old, new, library) = (spinner(APP, "old", 3), spinner(APP, "new", 5), spinner(LIBRARY, "plugin", 2));
    for timestamps in [Timestamps::KernelTime, Timestamps::OwnClock, Timestamps::Off] {
        let mut story = Story::with(Unit { timestamps, ..Unit::default() });
        for (name, program) in [("old", &old), ("new", &new)] {
            story.launch(1, name, program).load(1, &format!("/lib/{name}.so"), &library);
            story.cpu(0).thread(1).run(&program.start(name).blocks(2)).leave();
            story.cpu(0).run(&library.start("plugin").blocks(2)).leave();
            story.flush(0);
        }
        let recorded = story.exit(1).record();
        inject(&recorded, "--itrace=i1");
        let mut lines = recorded.script("-i out.data -F comm,ip,sym,dso").clean().lines();
        assert_eq!(lines, recorded.script("--itrace=i1 -F comm,ip,sym,dso").lines(), "{timestamps:?}");
        lines.retain(|line| line.ends_with("(/lib/old.so)"));
        assert_eq!(lines.len(), 4);
    }
}

#[test]
fn a_branch_stack_has_no_hardware_index() {
    let file = inject(&calling(kernel_time()).record(), "--itrace=i100l4 --strip");
    let branch_sample_type = word(&file, word(&file, 24) as usize + 72);
    assert_eq!(branch_sample_type & 1 << 17, 0);
    let (_, sample) = records(&file).into_iter().find(|&(kind, _)| kind == SAMPLE).unwrap();
    // The header, identifier, ip, thread, time, CPU and period come first.
    assert_eq!((word(sample, 56), sample.len()), (4, 64 + 4 * 24));
}

#[test]
fn a_mapping_comes_between_samples_without_branches_and_the_first_with_some() {
    let file = inject(&calling(kernel_time()).record(), "--itrace=i1l4");
    let records = records(&file);
    let first = records.iter().position(|&(kind, sample)| kind == SAMPLE && word(sample, 56) > 0).unwrap();
    assert_eq!([records[first - 2].0, records[first - 1].0], [SAMPLE, MMAP2]);
}

#[test]
fn the_trace_always_goes_but_other_records_only_with_strip() {
    let mut story = calling(kernel_time());
    let origin = story.switch(0, 1, 0).origin(1, 0);
    // An ordinary sample: its identifier, ip, thread, time and CPU.
    let sample = [0, APP + 4, 1 << 32 | 1, origin.time, 0];
    story.data.record(SAMPLE, 2, sample.map(u64::to_le_bytes).as_flattened());
    let recorded = story.record();
    for (option, kept) in [("", true), ("--strip", false)] {
        let file = inject(&recorded, &format!("--itrace=i500 {option}"));
        let has = |wanted| records(&file).iter().any(|&(kind, _)| kind == wanted);
        assert_eq!([MMAP2, SWITCH_CPU_WIDE, AUX, AUXTRACE].map(has), [true, kept, false, false]);
        let lines = recorded.script("-i out.data -F event,ip").clean().lines();
        let ordinary: Vec<_> = lines.iter().filter(|line| !line.starts_with("instructions")).collect();
        assert_eq!((ordinary.len(), lines.len()), (usize::from(kept), 1 + usize::from(kept)), "{lines:?}");
        assert!(ordinary.iter().all(|line| line.ends_with(" 400004")));
    }
}

#[test]
fn the_file_is_the_same_on_any_number_of_threads() {
    let (fixture, out) = (Recorded::fixture("sort"), |jobs| format!("inject --symfs sysroot --itrace=i3bl2 {jobs}"));
    let [one, many] = ["-j1", "-j3 --piece-size 64"].map(|jobs| fixture.command(&out(jobs)).output().unwrap().stdout);
    assert!(one.len() > 1 << 20 && one == many);
}

#[cfg(unix)]
#[test]
fn the_input_is_not_overwritten_under_any_name() {
    let recorded = calling(kernel_time()).record();
    let path = |name| recorded.folder().join(name);
    let before = fs::read(path("perf.data")).unwrap();
    std::os::unix::fs::symlink("perf.data", path("soft")).unwrap();
    fs::hard_link(path("perf.data"), path("hard")).unwrap();
    fs::create_dir(path("folder")).unwrap();
    fs::write(path("folder/data"), &before).unwrap();
    for arguments in ["-o ./perf.data", "-o soft", "-o hard", "-i soft -o perf.data", "-i folder -o folder/data"] {
        recorded.run(&format!("inject --symfs sysroot --itrace=i4 {arguments}")).exits(2).mentions("overwrite");
    }
    let mut appending = recorded.command("inject --symfs sysroot --itrace=i4");
    appending.stdout(fs::File::options().append(true).open(path("hard")).unwrap());
    assert_eq!(appending.output().unwrap().status.code(), Some(2));
    assert_eq!(fs::read(path("perf.data")).unwrap(), before);
}

#[test]
fn a_failed_run_leaves_the_old_output() {
    let recorded = calling(kernel_time()).record();
    recorded.put("out.data", b"old").run("inject --symfs nowhere --itrace=i4 -o out.data").exits(1);
    assert_eq!(fs::read(recorded.folder().join("out.data")).unwrap(), b"old");
}

#[test]
fn a_filter_leaves_the_samples_that_script_prints_with_it() {
    let recorded = calling(kernel_time()).record();
    let all = recorded.script("--itrace=i3 -F ip,sym").clean().lines();
    let expected = recorded.script("--itrace=i3 -F ip,sym -S work").clean().lines();
    assert!(!expected.is_empty() && expected.len() < all.len());
    // A call chain has all samples made on one thread.
    for letters in ["i3", "i3g"] {
        inject(&recorded, &format!("--itrace={letters} -S work"));
        assert_eq!(recorded.script("-i out.data -G -F ip,sym").clean().lines(), expected);
    }
}
