//! What the host does to a run: signals, limits, files that change, and outputs that are also inputs.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use crate::cast::APP;
use crate::command::{CSDECODE, Outcome, Recorded, fixtures};
use crate::support::events::Event;
use crate::support::perf_data::{Layout, Origin, PerfData, Recorder};

/// A copy of a fixture that a test may spoil.
fn copy_of_sort() -> Recorded {
    let folder = tempfile::tempdir().unwrap();
    assert!(Command::new("cp").arg("-r").arg(fixtures().join("sort/.")).arg(folder.path()).status().unwrap().success());
    Recorded::Temporary(folder)
}

/// Runs a line of shell in which `$0` is csdecode.
fn shell(recorded: &Recorded, line: &str) -> Outcome {
    Command::new("sh").args(["-c", line, CSDECODE]).current_dir(recorded.folder()).output().unwrap().into()
}

fn temporary_files(recorded: &Recorded) -> usize {
    let names = fs::read_dir(recorded.folder()).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.as_encoded_bytes().starts_with(b".csdecode")).count()
}

#[test]
fn output_to_an_open_descriptor_goes_between_what_else_is_written_there() {
    let recorded = copy_of_sort();
    let folded = recorded.run("export --symfs sysroot --format folded").clean().stdout;
    for (path, redirection) in [("/dev/stdout", ">>"), ("/dev/stdout", ">"), ("/dev/fd/7", ">")] {
        let export = format!("\"$0\" export --symfs sysroot --format folded -o {path} 7>&1");
        shell(&recorded, &format!(": > log; (echo before; {export}; echo after) {redirection} log")).clean();
        assert_eq!(fs::read_to_string(recorded.folder().join("log")).unwrap(), format!("before\n{folded}after\n"));
    }
}

#[test]
fn no_file_that_a_run_reads_is_replaced() {
    let recorded = copy_of_sort();
    recorded.put("names", b"main\n").put("inputs", b"perf.data\n");
    for (command, file) in [
        ("export --format folded", "sysroot/usr/bin/sort"),
        ("profile --format llvm", "sysroot/usr/bin/sort"),
        ("inject --itrace=i100", "sysroot/usr/bin/sort"),
        ("export --format folded --symbols file://names", "names"),
        ("profile --format llvm -i @inputs", "inputs"),
    ] {
        let before = fs::read(recorded.folder().join(file)).unwrap();
        recorded.run(&format!("{command} --symfs sysroot -o {file}")).exits(1).mentions("this run reads that file");
        assert_eq!(fs::read(recorded.folder().join(file)).unwrap(), before, "{command}");
    }
    assert_eq!(temporary_files(&recorded), 0);
}

#[test]
fn a_signal_leaves_no_temporary_file() {
    use std::os::unix::process::ExitStatusExt;
    let recorded = copy_of_sort();
    // The report of the missing binary blocks on a full pipe while the output is still unfinished.
    let (_reader, mut full) = std::io::pipe().unwrap();
    full.write_all(&vec![0; rustix::pipe::fcntl_getpipe_size(&full).unwrap()]).unwrap();
    let mut child = recorded.command("export --format folded -o out").stderr(full).spawn().unwrap();
    while temporary_files(&recorded) == 0 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    shell(&recorded, &format!("kill -TERM {}", child.id())).clean();
    assert_eq!(child.wait().unwrap().signal(), Some(15));
    assert_eq!(temporary_files(&recorded), 0);
    assert!(!recorded.folder().join("out").exists());
}

#[test]
fn lack_of_address_space_fails_the_run_and_is_named() {
    let recorded = copy_of_sort();
    let binary = fs::File::options().write(true).open(recorded.folder().join("sysroot/usr/bin/sort")).unwrap();
    binary.set_len(8 << 30).unwrap();
    let outcome = shell(&recorded, "ulimit -v 1000000; \"$0\" profile --symfs sysroot --format llvm -o out");
    outcome.exits(1).mentions("out of memory or address space");
    assert!(!recorded.folder().join("out").exists());
}

#[test]
fn many_threads_fit_in_little_address_space() {
    let recorded = Recorded::fixture("sort");
    let line = "ulimit -v 2000000; MALLOC_ARENA_MAX=512 \"$0\" script --symfs sysroot --itrace=i1 -j64 --piece-size 64";
    assert_eq!(shell(&recorded, line).clean().stdout, recorded.script("--itrace=i1").stdout);
}

#[test]
fn a_file_that_is_cut_while_it_is_read_is_named() {
    let recorded = copy_of_sort();
    let mut command = recorded.command("script --symfs sysroot --itrace=i1 -j1 --piece-size 64");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 100]).unwrap();
    for file in ["perf.data", "sysroot/usr/bin/sort"] {
        fs::write(recorded.folder().join(file), "").unwrap();
    }
    Outcome::from(child.wait_with_output().unwrap()).exits(1).mentions(" was cut short or became unreadable");
}

fn without_trace() -> PerfData {
    PerfData::new(Layout { recorder: Recorder::Perf, is_64_bit: true, timed: true, traces_kernel: false })
}

/// A pipe without trace in which process 100 forks many children, each of which is sampled and exits.
fn pipe_of_short_processes(children: i32) -> Vec<u8> {
    let mut pipe = without_trace();
    let event = pipe.add_event(Event::cycles());
    let origin = |pid, time: i32| Origin { pid, tid: pid, cpu: 0, time: time as u64 + 1 };
    pipe.comm(origin(100, 0), "app", true);
    pipe.mmap(origin(100, 0), APP, 0x1000, 0x1000, "/bin/app");
    for child in 1000..1000 + children {
        pipe.fork(origin(100, 3 * child), child, child);
        pipe.finish_round();
        pipe.sample(event, origin(child, 3 * child + 1), APP, 1, &[]);
        pipe.exit(origin(child, 3 * child + 2));
    }
    pipe.to_pipe()
}

#[test]
fn a_live_pipe_needs_no_temporary_folder_and_keeps_living_processes_when_it_forgets_others() {
    let recorded = copy_of_sort();
    recorded.put("pipe", &pipe_of_short_processes(9000));
    let lines = shell(&recorded, "cat pipe | TMPDIR=absent \"$0\" script -i - -F comm,tid,ip,dso").clean().lines();
    assert_eq!(lines, Vec::from_iter((1000..10_000).map(|tid| format!("app {tid} {APP:x} (/bin/app)"))));
}

#[test]
fn a_live_pipe_prints_its_records_before_its_first_sample() {
    let recorded = Recorded::fixture("sort");
    let mut pipe = without_trace();
    pipe.comm(Origin { pid: 7, tid: 7, cpu: 0, time: 1 }, "early", false);
    (0..3).for_each(|_| pipe.finish_round());
    let mut command = recorded.command("script -i - --show-task-events");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&pipe.to_pipe()).unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(line.contains("PERF_RECORD_COMM: early"), "{line}");
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_filters_list_is_read_however_it_was_saved() {
    let recorded = copy_of_sort();
    let expected = recorded.script("--itrace=i100 --symbols main,partition").clean().stdout;
    for saved in crate::cast::as_editors_save("main \n\npartition\n") {
        assert_eq!(recorded.put("list", &saved).script("--itrace=i100 --symbols file://list").clean().stdout, expected);
    }
}
