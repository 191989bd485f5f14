//! Every form that a recording comes in gives what it holds.

use crate::cast::{APP, assert_same_lines, caller, ips, kernel_time};
use crate::support::elf::CODE_OFFSET;
use crate::support::path::Isa;
use crate::support::perf_data::{AUX_OVERWRITE, AUX_RAW, Recorder, Ring};
use crate::support::random_program::random_program;
use crate::support::story::{Setup, Story};
use crate::support::trace::{Protocol, Unit};

/// A story with no trace yet, three fragments for it, and the addresses in each.
fn three_fragments(is_snapshot: bool) -> (Story, [Vec<u8>; 3], [Vec<String>; 3]) {
    let app = random_program(5, APP, &[Isa::A64], 12);
    let mut walker = app.start("f0").seeded(5);
    let paths = [(); 3].map(|()| walker.steps(3000));
    let mut story = Story::new(Setup { is_snapshot, sync_period: 80, ..Setup::default() });
    story.launch(1, "app", &app);
    let fragments = paths.each_ref().map(|path| {
        story.cpu(0).thread(1).run(path).leave();
        story.drain(&[0])
    });
    (story, fragments, paths.map(|path| ips(&path)))
}

fn whole_recording() -> (Story, [Vec<u8>; 3], Vec<String>) {
    let (mut story, fragments, paths) = three_fragments(false);
    for fragment in &fragments {
        story.fragment(0, fragment, 0);
    }
    (story, fragments, paths.concat())
}

#[test]
fn a_pipe_gives_the_same_as_a_file() {
    let (mut story, _, path) = whole_recording();
    let recorded = story.record();
    let arguments = "script --symfs sysroot --itrace=i1i -F ip";
    let piped = recorded.run_with_input(&format!("{arguments} -i -"), story.data.to_pipe());
    assert_same_lines(&piped.clean().lines(), &path, "standard input");
    let saved = recorded.put("pipe.data", &story.data.to_pipe()).run(&format!("{arguments} -i pipe.data"));
    assert_same_lines(&saved.clean().lines(), &path, "a pipe saved to a file");
}

#[test]
fn on_a_pipe_a_mapping_may_arrive_after_the_trace_that_needs_it() {
    let app = caller();
    let steps = app.start("main").blocks(3);
    let mut story = Story::default();
    let mapped = story.exec(1, "app").origin(1, 0);
    story.cpu(0).thread(1).run(&steps);
    story.flush(0).install("/bin/app", app.elf(), &app.build_id());
    story.data.mmap(mapped, APP, 0x1000, CODE_OFFSET, "/bin/app");

    let outcome = story.record().run_with_input("script -i - --symfs sysroot --itrace=i1i -F ip", story.data.to_pipe());
    assert_eq!(outcome.clean().lines(), ips(&steps));
}

#[test]
fn simpleperfs_files_are_decoded() {
    let app = caller();
    let steps = app.start("main").blocks(3);
    for protocol in [Protocol::Etm4, Protocol::Ete] {
        let unit = Unit { protocol, ..Unit::default() };
        let mut story =
            Story::new(Setup { recorder: Recorder::Simpleperf, unit, cpus: vec![0, 1], ..Setup::default() });
        story.launch(1, "app", &app).cpu(1).thread(1).run(&steps);
        let expected: Vec<_> = ips(&steps).iter().map(|ip| format!("app [001] {ip}")).collect();
        assert_eq!(story.script("--itrace=i1i -F comm,cpu,ip"), expected);
    }
}

#[test]
fn records_of_unknown_kinds_are_passed_over() {
    let (mut story, fragments, paths) = three_fragments(false);
    for (fragment, kind) in fragments.iter().zip([50, 63, 100]) {
        story.data.record(kind, 0, &[0xa5; 56]);
        story.fragment(0, fragment, 0);
    }
    assert_same_lines(&story.script("--itrace=i1i -F ip"), &paths.concat(), "the samples");
}

#[test]
fn a_killed_recorder_loses_nothing_that_it_wrote() {
    let (mut story, _, path) = whole_recording();
    let recorded = story.record();
    let outcome = recorded.put("perf.data", &story.data.to_unfinished_file()).script("--itrace=i1i -F ip").exits(0);
    assert_same_lines(&outcome.lines(), &path, "the samples");
}

#[test]
fn a_cut_file_gives_everything_up_to_the_cut() {
    let (mut story, [.., last], path) = whole_recording();
    let file = story.data.to_file();
    let last_starts = file.windows(last.len()).position(|window| window == last).unwrap();
    let recorded = story.record();
    recorded.put("perf.data", &file[..last_starts + last.len() * 3 / 4]);

    let outcome = recorded.script("--itrace=i1i -F ip").exits(0);
    let lines = outcome.lines();
    assert!((7500..9000).contains(&lines.len()), "{} samples", lines.len());
    assert_same_lines(&lines, &path[..lines.len()], "the samples");
    outcome.mentions("cut short").mentions("copy the file again");
    recorded.script("--itrace=i1i --strict").exits(1);
}

/// The AUX records of `fragments` as snapshot mode has them, and a snapshot of each of `windows` of the ring.
fn take_snapshots(story: &mut Story, fragments: &[Vec<u8>], windows: &[std::ops::Range<usize>]) {
    let mut end = 0;
    for fragment in fragments {
        end += fragment.len() as u64;
        let origin = story.origin(1, 0);
        story.data.aux(origin, end, fragment.len() as u64, AUX_OVERWRITE);
    }
    let ring = fragments.concat();
    for window in windows {
        story.data.auxtrace(Ring::Cpu(0), 0, window.start as u64, &ring[window.clone()]);
    }
}

#[test]
fn a_fragment_whose_start_was_overwritten_is_decoded_from_its_first_sync() {
    let (mut story, fragments, paths) = three_fragments(true);
    let overwritten = (fragments[0].len() / 4).next_multiple_of(16);
    take_snapshots(&mut story, &fragments, std::slice::from_ref(&(overwritten..fragments.concat().len())));

    let (lines, path) = (story.record().script("--itrace=i1i -F ip").exits(0).lines(), paths.concat());
    assert!((7000..9000).contains(&lines.len()), "{} samples", lines.len());
    assert_same_lines(&lines, &path[path.len() - lines.len()..], "the samples");
}

#[test]
fn overlapping_snapshots_give_each_instruction_once() {
    let (mut story, fragments, paths) = three_fragments(true);
    let [first, second, third] = fragments.each_ref().map(Vec::len);
    take_snapshots(&mut story, &fragments, &[0..first + second, first + 32..first + second + third]);
    assert_same_lines(&story.script("--itrace=i1i -F ip"), &paths.concat(), "the samples");
}

#[test]
fn trace_without_aux_records_is_decoded() {
    let (mut story, fragments, paths) = three_fragments(false);
    let mut offset = 0;
    for fragment in &fragments {
        story.data.auxtrace(Ring::Cpu(0), 0, offset, fragment);
        offset += fragment.len() as u64;
    }
    assert_same_lines(&story.script("--itrace=i1i -F ip"), &paths.concat(), "the samples");
}

#[test]
fn a_cpus_trace_stays_in_order_when_only_some_of_it_is_in_frames() {
    let (app, mut story) = (caller(), Story::with(kernel_time()));
    let mut path = Vec::new();
    story.launch(1, "app", &app);
    for turn in 0..6 {
        let steps = app.start("main").blocks(3 + turn);
        story.cpu(0).thread(1).run(&steps).leave();
        let (trace, flags) = if turn % 2 == 0 { (story.drain(&[0]), 0) } else { (story.cpu(0).drain(), AUX_RAW) };
        story.fragment(0, &trace, flags);
        path.extend(ips(&steps));
    }
    assert_eq!(story.script("--itrace=i1i -F ip"), path);
}
