//! Samples get the thread, name, mapping and CPU that they had when they ran.

use crate::cast::{
    APP, KERNEL, LIBRARY, assert_same_lines, going_to, ips, kernel, kernel_time, runs, spinner, two_cpus, with_kernel,
};
use crate::support::choices::Choices;
use crate::support::opcodes::Operation;
use crate::support::path::Isa;
use crate::support::program::Program;
use crate::support::story::{Setup, Story, TraceIds};
use crate::support::trace::{Protocol, ThreadIn, Timestamps, Unit};

/// Thread `tid` goes twice round the loop of `program`'s function `name`, and is interrupted.
fn spin(story: &mut Story, cpu: u32, tid: i32, program: &Program, name: &str) {
    story.cpu(cpu).thread(tid).run(&program.start(name).blocks(2)).leave();
}

/// Thread 1 runs `old` in 3 instructions a round; then comes `change`; then it runs `new`, in 5, at the same address.
///
/// The two are told apart by time within one fragment, and by their AUX records without kernel time.
fn before_and_after(base: u64, change: impl Fn(&mut Story, &Program)) -> Vec<String> {
    let (old, new) = (spinner(base, "old", 3), spinner(base, "new", 5));
    let outputs = [Timestamps::KernelTime, Timestamps::OwnClock, Timestamps::Off].map(|timestamps| {
        let mut story = Story::with(Unit { timestamps, ..Unit::default() });
        story.launch(1, "first", &old);
        spin(&mut story, 0, 1, &old, "old");
        if timestamps != Timestamps::KernelTime {
            story.flush(0);
        }
        change(&mut story, &new);
        spin(&mut story, 0, 1, &new, "new");
        runs(&story.script("--itrace=i1i -F comm,pid,ip,sym,dso"), 2)
    });
    assert_eq!(outputs[1], outputs[0], "with a clock of the trace's own");
    assert_eq!(outputs[2], outputs[0], "without timestamps");
    outputs[0].clone()
}

#[test]
fn exec_changes_the_name_and_the_code_from_then_on() {
    let samples = before_and_after(APP, |story, new| {
        story.launch(1, "second", new);
    });
    assert_eq!(samples, ["6 first 1 old (/bin/first)", "10 second 1 new (/bin/second)"]);
}

#[test]
fn a_library_loaded_over_another_replaces_it_from_then_on() {
    let samples = before_and_after(LIBRARY, |story, new| {
        story.load(1, "/lib/new.so", new);
    });
    assert_eq!(samples, ["6 first 1 old (/bin/first)", "10 first 1 new (/lib/new.so)"]);
}

#[test]
fn a_reused_thread_id_is_another_thread_from_then_on() {
    let samples = before_and_after(APP, |story, new| {
        story.exit(1).launch(50, "server", new).fork(50, 50, 1);
    });
    assert_eq!(samples, ["6 first 1 old (/bin/first)", "10 server 50 new (/bin/server)"]);
}

#[test]
fn a_renamed_thread_keeps_its_old_name_for_what_it_ran_before() {
    let app = spinner(APP, "main", 3);
    let mut story = Story::with(kernel_time());
    spin(story.launch(1, "before", &app), 0, 1, &app, "main");
    spin(story.rename(1, "after"), 0, 1, &app, "main");
    assert_eq!(runs(&story.script("--itrace=i1i -F comm,ip"), 1), ["6 before", "6 after"]);
}

#[test]
fn without_timestamps_an_earlier_mapping_is_used_where_only_it_fits() {
    let (old, new) = (spinner(APP, "old", 3), spinner(LIBRARY, "new", 5));
    let mut story = Story::default();
    spin(story.launch(1, "first", &old), 0, 1, &old, "old");
    spin(story.launch(1, "second", &new), 0, 1, &new, "new");
    assert_eq!(runs(&story.script("--itrace=i1i -F ip,sym"), 0), ["6 old", "10 new"]);
}

#[test]
fn trace_that_arrives_after_its_thread_exited_keeps_its_name_and_code() {
    let app = spinner(APP, "main", 3);
    for unit in [Unit::default(), kernel_time()] {
        let mut story = Story::with(unit);
        spin(story.launch(1, "app", &app), 0, 1, &app, "main");
        story.exit(1);
        assert_eq!(runs(&story.script("--itrace=i1i -F comm,ip,sym"), 1), ["6 app main"]);
    }
}

#[test]
fn a_forked_process_inherits_its_parents_code() {
    let app = spinner(APP, "main", 3);
    let mut story = Story::with(kernel_time());
    spin(story.launch(1, "app", &app).fork(1, 2, 2), 0, 2, &app, "main");
    assert_eq!(runs(&story.script("--itrace=i1i -F comm,pid,tid,ip,sym"), 2), ["6 app 2/2 main"]);
}

#[test]
fn the_end_of_trace_has_the_cpu_that_the_thread_left() {
    let app = spinner(APP, "main", 2);
    let mut story = two_cpus(kernel_time());
    story.launch(1, "app", &app);
    for cpu in [0, 1, 0] {
        story.cpu(cpu).thread(1).run(&app.start("main").steps(1)).leave();
        story.flush(cpu);
    }
    let lines = story.script("--itrace=b -F cpu,ip,addr");
    let of = |cpu: &str| lines.iter().filter_map(|line| line.strip_prefix(cpu)).collect::<Vec<_>>();
    assert_eq!(of("[000] ")[..3], ["0 => 400000", "400000 => 0", "0 => 400000"]);
    assert_eq!(of("[001] ")[0], "0 => 400000");
}

/// Each of CPU 0's four turns is at another address, and they land in the two rings alternately.
fn one_cpu_in_two_rings() -> Story {
    let app = spinner(APP, "main", 8);
    let mut walker = app.start("main");
    let mut story = two_cpus(Unit::default());
    story.launch(1, "app", &app);
    for ring in [1, 0, 1, 0] {
        story.cpu(0).thread(1).run(&walker.steps(1)).leave();
        story.flush_sink(ring, &[0, 1]);
    }
    story
}

#[test]
fn a_cpus_trace_stays_in_order_across_the_rings_of_a_shared_sink() {
    let lines = one_cpu_in_two_rings().script("--itrace=i1i -F cpu,ip");
    assert_eq!(lines, ["[000] 400000", "[000] 400004", "[000] 400008", "[000] 40000c"]);
}

#[test]
fn the_end_of_trace_comes_before_the_cpus_next_trace_in_another_ring() {
    let lines = one_cpu_in_two_rings().script("--itrace=b -F ip,addr");
    assert_eq!(lines[..5], ["0 => 400000", "400000 => 0", "0 => 400004", "400004 => 0", "0 => 400008"]);
}

#[test]
fn each_ring_has_its_own_place_in_the_period() {
    let recorded = one_cpu_in_two_rings().record();
    let lines = |options| recorded.script(&format!("--itrace={options} -F period,ip")).clean().lines();
    assert_eq!(lines("i2i"), ["2 400008", "2 40000c"]);
    assert_eq!(lines("i2i --last 9"), ["2 400008", "2 40000c"]);
    assert_eq!(lines("i2il"), ["1 400000", "1 400004", "1 400008", "1 40000c"]);
}

#[test]
fn the_cpu_comes_from_the_trace_id_wherever_that_is_declared() {
    let app = spinner(APP, "main", 3);
    for trace_ids in [TraceIds::InHeader, TraceIds::Global, TraceIds::PerSink] {
        let mut story = Story::new(Setup { cpus: vec![2, 130], trace_ids, ..Setup::default() });
        story.launch(1, "app", &app);
        for cpu in [130, 2] {
            spin(&mut story, cpu, 1, &app, "main");
            story.flush(cpu);
        }
        assert_eq!(runs(&story.script("--itrace=i1i -F cpu,ip"), 1), ["6 [130]", "6 [002]"], "{trace_ids:?}");
    }
}

#[test]
fn switch_records_give_the_thread_when_the_trace_does_not() {
    let (one, two) = (spinner(APP, "one", 3), spinner(APP, "two", 5));
    let mut story = Story::with(Unit { thread_in: ThreadIn::Nowhere, ..kernel_time() });
    story.launch(1, "one", &one).launch(2, "two", &two);
    spin(story.switch(0, 0, 1), 0, 1, &one, "one");
    spin(story.switch(0, 1, 2), 0, 2, &two, "two");
    spin(story.switch(0, 2, 1), 0, 1, &one, "one");
    assert_eq!(runs(&story.script("--itrace=i1i -F tid,ip,sym"), 1), ["6 1 one", "10 2 two", "6 1 one"]);
}

/// A packet that means nothing, but ends a series that is read in bulk. The next series then starts with the time known.
const EVENT: &[u8] = &[0x71];

/// The instructions of each row of a report.
fn reported(story: &mut Story, key: &str) -> Vec<String> {
    let rows = story.record().run(&format!("report --symfs sysroot -k sysroot/vmlinux --json --sort {key}")).clean();
    rows.objects().iter().map(|row| format!("{} {}", row["instructions"], row[key])).collect()
}

#[test]
fn counts_go_to_the_next_thread_from_the_first_timestamp_after_a_switch_in_the_kernel() {
    let (kernel, unit) = (spinner(KERNEL, "_text", 2), Unit { thread_in: ThreadIn::Nowhere, ..kernel_time() });
    for choices in (0..30).map(Choices::seeded) {
        let mut story = Story::new(Setup { unit, traces_kernel: true, choices, ..Setup::default() });
        story.boot(&kernel).exec(1, "one").exec(2, "two").switch(0, 0, 1);
        story.cpu(0).level(1).run(&kernel.start("_text").blocks(100)).timestamp().raw(EVENT);
        story.switch(0, 1, 2).cpu(0).timestamp().run(&kernel.start("_text").blocks(2000));
        assert_eq!(reported(&mut story, "tid"), ["4000 2", "200 1"]);
    }
}

#[test]
fn counts_go_to_new_code_from_the_first_timestamp_after_another_thread_has_mapped_it() {
    let (old, new) = (spinner(LIBRARY, "old", 3), spinner(LIBRARY, "new", 5));
    for choices in (0..30).map(Choices::seeded) {
        let mut story = Story::new(Setup { unit: kernel_time(), choices, ..Setup::default() });
        story.boot(&kernel()).launch(1, "app", &old);
        story.cpu(0).thread(1).run(&old.start("old").blocks(100)).timestamp().raw(EVENT);
        story.load(1, "/lib/new.so", &new).cpu(0).timestamp().run(&new.start("new").blocks(2000));
        assert_eq!(reported(&mut story, "sym"), [r#"10000 "new""#, r#"300 "old""#]);
    }
}

/// `perf record --per-thread` of thread 7, with no thread IDs in the trace.
fn per_thread(traces_kernel: bool) -> Story {
    let unit = Unit { thread_in: ThreadIn::Nowhere, ..Unit::default() };
    Story::new(Setup { unit, cpus: vec![0, 1], per_thread: Some(7), traces_kernel, ..Setup::default() })
}

#[test]
fn a_per_thread_ring_follows_its_thread_from_cpu_to_cpu() {
    let app = spinner(APP, "main", 8);
    let steps = app.start("main").steps(9);
    let mut story = per_thread(false);
    story.launch(7, "app", &app);
    for (cpu, turn) in [1, 0, 1].into_iter().zip(steps.chunks(3)) {
        story.cpu(cpu).run(turn).leave();
        story.flush(cpu);
    }
    let expected: Vec<_> = ips(&steps).iter().map(|ip| format!("app 7 {ip}")).collect();
    assert_eq!(story.script("--itrace=i1i -F comm,tid,ip"), expected);
}

#[test]
fn el1_without_context_ids_is_the_host_kernel() {
    let mut story = per_thread(true);
    story.boot(&kernel()).exec(7, "app").cpu(0).level(1).run(&kernel().start("handler").blocks(1));
    assert_eq!(runs(&story.script("--itrace=i1i -F tid,ip,sym"), 1), ["2 7 handler"]);
}

#[test]
fn a_guest_kernel_is_never_read_from_the_hosts_image() {
    let guest = spinner(KERNEL, "guest", 2).start("guest").blocks(3);
    let host = kernel().start("handler").blocks(1);
    for protocol in [Protocol::Etm4, Protocol::Ete] {
        let mut story = with_kernel(Unit { protocol, thread_in: ThreadIn::Vmid, ..Unit::default() });
        story
            .exec(7, "vmm")
            .cpu(0)
            .thread(7)
            .level(2)
            .run(&host)
            .pause()
            .level(1)
            .run(&guest)
            .pause()
            .level(2)
            .run(&host);
        assert_eq!(story.record().script("--itrace=i1i -F ip").exits(0).lines(), ips(&host.repeat(2)));
    }
}

#[test]
fn a_guests_programs_are_never_read_from_the_hosts_files() {
    let (app, host) = (spinner(APP, "main", 3), kernel().start("handler").blocks(1));
    let round = app.start("main").blocks(1);
    // Without a VMID, only its running at EL2 shows that the kernel has guests at EL1.
    for thread_in in [ThreadIn::Vmid, ThreadIn::ContextId] {
        let mut story = with_kernel(Unit { thread_in, ..Unit::default() });
        let tracer = story.launch(7, "vmm", &app).cpu(0).thread(7);
        for (level, steps) in [(2, &host), (1, &host), (0, &round), (2, &host), (0, &round)] {
            tracer.level(level).run(steps).pause();
        }
        let outcome = story.record().script("--itrace=i1i -F ip").exits(0).mentions("guest");
        assert_eq!(outcome.lines(), ips(&[&host[..], &host, &round].concat()), "{thread_in:?}");
    }
}

#[test]
fn user_code_is_never_blamed_on_a_kernel_whose_addresses_were_hidden() {
    let mut story = Story::default();
    story.data.kernel_mmap(0, u64::MAX);
    story.exec(1, "app").cpu(0).thread(1).run(&spinner(APP, "main", 3).start("main").blocks(1));
    assert_eq!(story.record().script("--itrace=e --json").objects()[0]["cause"], "unmapped");
}

#[test]
fn where_the_trace_has_no_levels_the_mapping_tells_the_kernel_from_user_code() {
    let app = Program::at(APP).function_in(Isa::A32, "main").nops(1).then(Operation::Svc);
    let kernel = Program::at(0xc000_8000).function_in(Isa::A32, "_text").nops(1).jump("_text");
    let unit = Unit { protocol: Protocol::Ptm, ..Unit::default() };
    let mut story = Story::new(Setup { unit, traces_kernel: true, ..Setup::default() });
    let tracer = story.boot(&kernel).launch(1, "app", &app).cpu(0).thread(1);
    tracer.run(&app.start("main").steps(2)).exception().run(&kernel.start("_text").blocks(1));
    assert_eq!(runs(&story.script("--itrace=i1i -F misc,ip"), 1), ["2 U", "2 K"]);
}

#[test]
fn a_thread_in_a_pid_namespace_runs_the_code_of_its_rings_owner() {
    let app = spinner(APP, "main", 3);
    let mut story = Story::new(Setup { per_thread: Some(7), ..Setup::default() });
    spin(story.launch(7, "app", &app), 0, 1, &app, "main");
    assert_eq!(runs(&story.script("--itrace=i1i -F tid,ip,sym"), 1), ["6 1 main"]);
}

#[test]
fn processes_with_different_code_at_one_address_never_take_each_others_paths() {
    // Both give the same atoms and addresses.
    let program = |name, nops| Program::at(APP).function(name).nops(nops).jump_if(name).nops(nops).ret();
    let programs = [(1, program("short", 1)), (2, program("long", 3))];
    for unit in [Unit::default(), kernel_time(), Unit { return_stack: true, ..Unit::default() }] {
        let (mut story, mut expected) = (Story::with(unit), Vec::new());
        story.launch(1, "short", &programs[0].1).launch(2, "long", &programs[1].1);
        for (turn, ((tid, program), name)) in programs.iter().zip(["short", "long"]).cycle().take(12).enumerate() {
            let steps = program.start(name).deciding("EEN").blocks(400);
            let tracer = story.cpu(0).thread(*tid).run(&steps);
            if turn % 3 == 0 {
                tracer.leave();
            }
            expected.extend(ips(&steps).iter().map(|ip| format!("{tid} {ip} {name}")));
        }
        assert_same_lines(&story.script("--itrace=i1i -F tid,ip,sym -j1"), &expected, "the samples");
    }
}

#[test]
fn without_timestamps_each_thread_is_fitted_to_its_own_code() {
    let (old, other) = (spinner(APP, "old", 3), spinner(APP, "other", 4));
    let mut story = Story::default();
    let tracer = story.launch(1, "first", &old).launch(2, "other", &other).cpu(0);
    tracer.thread(1).run(&old.start("old").blocks(2)).thread(2).run(&other.start("other").blocks(2));
    story.launch(1, "second", &spinner(LIBRARY, "new", 5));
    assert_eq!(runs(&story.script("--itrace=i1i -F ip,sym"), 0), ["6 old", "8 other"]);
}

#[test]
fn without_timestamps_the_latest_code_is_taken_where_none_fits_better() {
    let [old, new] = ["old", "new"].map(|name| Program::at(APP).function(name).nops(5).ret());
    let unmapped = spinner(LIBRARY, "unmapped", 2).start("unmapped").blocks(1);
    let mut story = Story::default();
    let tracer = story.launch(1, "app", &old).load(1, "/lib/new.so", &new).cpu(0).thread(1);
    tracer.run(&going_to(new.start("new").blocks(1), &unmapped)).run(&unmapped);
    assert_eq!(runs(&story.record().script("--itrace=i1i -F ip,sym").exits(0).lines(), 0), ["6 new"]);
}
