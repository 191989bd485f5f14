//! `record`, with this machine's own tracepoints. Where it may not record them, each test says so and checks nothing more.
#![cfg(all(target_os = "linux", any(target_arch = "aarch64", target_arch = "x86_64")))]

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};

use crate::command::{CSDECODE, Outcome, Recorded};

const WRITES: &str = "-e syscalls:sys_enter_write";

/// A command that makes exactly `count` calls of `write`.
fn writer(count: u32) -> String {
    format!("dd if=/dev/zero of=/dev/null bs=1 count={count} status=none")
}

fn empty_folder() -> Recorded {
    Recorded::Temporary(tempfile::tempdir().unwrap())
}

/// A folder to record in, if this user may record tracepoints.
fn folder_if_allowed() -> Option<Recorded> {
    let folder = empty_folder();
    let trial = folder.run(&format!("record {WRITES} -o /dev/null -- true"));
    if trial.status == Some(0) {
        return Some(folder);
    }
    assert!(
        ["tracefs", "tracing", "cannot open", "no tracepoint"].iter().any(|cause| trial.stderr.contains(cause)),
        "{trial:?}"
    );
    // The test harness hides what `eprintln!` prints.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("skipped {test}: {}", trial.stderr).as_bytes()).unwrap();
    None
}

fn counts(folder: &Recorded, input: &str) -> Vec<(String, u64)> {
    let rows = folder.run(&format!("report --json -i {input}")).exits(0).objects();
    rows.iter().map(|row| (row["comm"].as_str().unwrap().into(), row["count"].as_u64().unwrap())).collect()
}

fn signal(name: &str, pid: u32) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap().success());
}

#[test]
fn every_system_call_of_a_command_is_recorded_and_an_earlier_recording_is_kept() {
    let Some(folder) = folder_if_allowed() else { return };
    folder.run(&format!("record {WRITES} -- {}", writer(1000))).exits(0).mentions("wrote 1000 samples to perf.data");
    folder.run(&format!("record {WRITES} --per-thread {}", writer(77))).exits(0).mentions("now perf.data.old");
    assert_eq!(counts(&folder, "perf.data.old"), [("dd".into(), 1000)]);
    assert_eq!(counts(&folder, "perf.data"), [("dd".into(), 77)]);
    assert!(folder.run("script").clean().stdout.contains("count=1"));
}

#[test]
fn an_archive_is_all_that_a_recording_with_its_binaries_leaves() {
    let Some(folder) = folder_if_allowed() else { return };
    let command = format!("record {WRITES} --archive -o run/ -- {}", writer(20));
    folder.run(&command).exits(0).mentions("wrote 20 samples to run/");
    assert_eq!(counts(&folder, "run"), [("dd".into(), 20)]);
    assert!(folder.folder().join("run/sysroot").read_dir().unwrap().next().is_some());
    assert_eq!(folder.folder().read_dir().unwrap().count(), 1);
    assert_eq!(folder.folder().join("run").metadata().unwrap().mode() & 0o077, 0, "others may read the recording");
    folder.run(&command).exits(1).mentions("run/ exists");
}

#[test]
fn a_command_that_cannot_run_leaves_the_earlier_recording_in_its_place() {
    let Some(folder) = folder_if_allowed() else { return };
    folder.run(&format!("record {WRITES} -- {}", writer(1))).exits(0).mentions("wrote 1 sample to");
    for options in ["", "", "-o new.data", "--archive -o run"] {
        folder.run(&format!("record {WRITES} {options} -- ./absent")).exits(1).mentions("cannot run ./absent");
    }
    assert_eq!(counts(&folder, "perf.data"), [("dd".into(), 1)]);
    assert_eq!(folder.folder().read_dir().unwrap().count(), 1);
}

#[test]
fn a_threads_id_stands_for_its_process() {
    let Some(folder) = folder_if_allowed() else { return };
    let record = || {
        let own_folder = std::fs::read_link("/proc/thread-self").unwrap();
        let tid = own_folder.file_name().unwrap().display();
        folder.run(&format!("record -e syscalls:sys_enter_reboot -p {tid} --duration 0.01")).exits(0);
    };
    std::thread::scope(|scope| scope.spawn(record).join().unwrap());
    let records = folder.run("script --show-mmap-events").exits(0).stdout;
    assert!(records.contains(&format!("PERF_RECORD_MMAP2 {0}/{0}:", std::process::id())), "{records}");
}

#[test]
fn a_folder_with_other_files_is_not_moved_out_of_the_way() {
    let Some(folder) = folder_if_allowed() else { return };
    std::fs::create_dir(folder.folder().join("work")).unwrap();
    folder.put("work/data", b"1").put("work/notes", b"2");
    folder.run(&format!("record {WRITES} -o work -- true")).exits(1).mentions("not just a recording");
    assert!(folder.folder().join("work/notes").exists());
}

#[test]
fn what_a_small_ring_cannot_take_is_counted_as_lost() {
    let Some(folder) = folder_if_allowed() else { return };
    let recorded = folder.run(&format!("record {WRITES} -m 1 -- {}", writer(50_000))).exits(0);
    let number_before = |words| {
        recorded.stderr.split_once(words).map(|(text, _)| text.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
    };
    // The command's exit record may be among those that were lost.
    let accounted = number_before(" samples").unwrap() + number_before(" record").unwrap_or(0);
    assert!((50_000..50_020).contains(&accounted), "{}", recorded.stderr);
}

#[test]
fn a_pipe_leaves_out_what_the_command_prints() {
    let Some(folder) = folder_if_allowed() else { return };
    let line = format!("\"$0\" record {WRITES} -o - -- echo hello | \"$0\" script -i - -F comm,event");
    let piped =
        Outcome::from(Command::new("sh").args(["-c", &line, CSDECODE]).current_dir(folder.folder()).output().unwrap());
    assert_eq!((piped.lines(), &*piped.stderr), (vec!["echo syscalls:sys_enter_write:".into()], "hello\n"));
}

#[test]
fn a_running_process_is_named_and_a_stopped_recorder_leaves_what_it_had() {
    for (ending, is_finished) in [("INT", true), ("KILL", false)] {
        let Some(folder) = folder_if_allowed() else { return };
        let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut recorder =
            folder.command(&format!("record {WRITES} -p {}", cat.id())).stderr(Stdio::null()).spawn().unwrap();
        let mut echoes = BufReader::new(cat.stdout.take().unwrap()).lines();
        while !folder.run("script").stdout.contains("sys_enter_write") {
            assert!(recorder.try_wait().unwrap().is_none());
            writeln!(cat.stdin.as_mut().unwrap(), "again").unwrap();
            echoes.next().unwrap().unwrap();
        }
        signal(ending, recorder.id());
        assert_eq!(recorder.wait().unwrap().success(), is_finished);
        cat.wait().unwrap();
        let printed = folder.run("script -F comm,event,trace,ip,dso").exits(0);
        let line = &printed.lines()[0];
        assert!(
            line.starts_with("cat syscalls:sys_enter_write: ") && line.contains(" fd=1 ") && line.contains("(/"),
            "{line}"
        );
        assert_eq!(printed.stderr.contains("did not finish"), !is_finished);
    }
}

#[test]
fn the_end_of_the_command_is_told() {
    let Some(folder) = folder_if_allowed() else { return };
    folder.run(&format!("record {WRITES} -- ./absent")).exits(1).mentions("cannot run ./absent");
    folder.run(&format!("record {WRITES} -- false")).exits(0).mentions("exited with 1");
    folder
        .put("crash", b"kill -SEGV $$")
        .run(&format!("record {WRITES} sh crash"))
        .exits(0)
        .mentions("died of SIGSEGV");
    folder.run(&format!("record {WRITES} --duration 0.01 sleep 1000")).exits(0).mentions("wrote 0 samples");
}

#[test]
fn a_wrong_command_line_is_refused_before_anything_runs() {
    let folder = empty_folder();
    folder.run("record -e cycles -- touch ran").exits(2).mentions("record counters with perf");
    folder.run("record -m lots -- touch ran").exits(2).mentions("-m: a size is");
    folder.run("record --kcore -o - -- touch ran").exits(2).mentions("make a folder; name it with -o");
    folder.run("record -e no_such_pmu// -- touch ran").exits(1).mentions("no_such_pmu is not recorded");
    assert_eq!(std::fs::read_dir(folder.folder()).unwrap().count(), 0);
}

#[test]
fn a_command_that_is_never_released_ends_without_a_word() {
    let folder = empty_folder();
    // The command would outlive the recorder only now and then.
    for _ in 0..20 {
        let outcome = folder.run("record -e no_such_system:no_such_event -- touch ran").exits(1);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
    }
    assert_eq!(folder.folder().read_dir().unwrap().count(), 0);
}
