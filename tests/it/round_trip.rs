//! A random path through a random program, in any legal encoding, decodes to that path.

use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::cast::{KERNEL, assert_same_lines, ips};
use crate::command::Recorded;
use crate::support::choices::Choices;
use crate::support::opcodes::Operation;
use crate::support::path::{Isa, Kind, Step};
use crate::support::program::Program;
use crate::support::random_program::random_program;
use crate::support::story::{Setup, Story, TraceIds};
use crate::support::trace::{Protocol, ThreadIn, Timestamps, Unit};
use crate::support::workload::{Turn, Workload};

const EVERY_FIELD: &str = "-F comm,pid,tid,cpu,period,event,flags,ip,addr,sym,symoff,dso,insn";

/// Seeded and short by default. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` search further.
fn config() -> Config {
    let mut config = Config { failure_persistence: None, max_shrink_iters: 64, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 24;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

fn units(protocols: &'static [Protocol]) -> impl Strategy<Value = Unit> {
    let timestamps = select(&[Timestamps::Off, Timestamps::KernelTime, Timestamps::OwnClock][..]);
    (select(protocols), timestamps, any::<[bool; 4]>(), prop::bool::weighted(0.2)).prop_map(
        |(protocol, timestamps, [in_vmid, cycle_counts, return_stack, exceptions_give_targets], branch_broadcast)| {
            let thread_in = if in_vmid && !protocol.is_32_bit_only() { ThreadIn::Vmid } else { ThreadIn::ContextId };
            Unit {
                protocol,
                thread_in,
                timestamps,
                cycle_counts,
                return_stack,
                branch_broadcast,
                exceptions_give_targets,
                exits_before_target: false,
            }
        },
    )
}

fn machines(protocols: &'static [Protocol], is_32_bit: bool) -> impl Strategy<Value = (Setup, Workload)> {
    let cpus = select(vec![vec![0], vec![0, 1], vec![1, 4, 70]]);
    let trace_ids = select(&[TraceIds::InHeader, TraceIds::Global, TraceIds::PerSink][..]);
    let setups = (units(protocols), cpus, trace_ids, 20..600_usize, any::<u64>()).prop_map(
        |(unit, cpus, trace_ids, sync_period, seed)| Setup {
            unit,
            cpus,
            trace_ids,
            sync_period,
            choices: Choices::seeded(seed),
            ..Setup::default()
        },
    );
    let workloads = (any::<u64>(), 1..4_usize, select(&[1, 4, 16, 80][..]), 1..24_usize, select(&[3, 40, 400][..]))
        .prop_map(move |(seed, processes, functions, turns, longest_turn)| Workload {
            seed,
            is_32_bit,
            processes,
            functions,
            turns,
            longest_turn,
        });
    (setups, workloads)
}

fn any_machine() -> impl Strategy<Value = (Setup, Workload)> {
    prop_oneof![
        machines(&[Protocol::Etm4, Protocol::Ete], false),
        machines(&[Protocol::Etm4, Protocol::Etm3, Protocol::Ptm], true),
    ]
}

/// The samples of `-F tid,cpu,...` for one CPU.
fn samples_of(cpu: u32, lines: &[String]) -> Vec<String> {
    let column = format!("[{cpu:03}]");
    lines.iter().filter(|line| line.contains(&column)).cloned().collect()
}

/// Instructions that a CPU ran with trace on throughout, each with its thread.
type Stretch = Vec<(i32, Step)>;

fn assert_decodes_to(recorded: &Recorded, stretches: &BTreeMap<u32, Vec<Stretch>>) {
    let instructions = recorded.script("--itrace=i1i -F tid,cpu,ip --strict").clean().lines();
    assert_eq!(instructions.len(), stretches.values().flatten().flatten().count());
    let mut branches = recorded.script("--itrace=b -F tid,cpu,ip,addr").clean().lines();
    branches.retain(|line| !line.split(' ').any(|column| column == "0"));

    for (&cpu, stretches) in stretches {
        let sample = |(tid, step): &(i32, Step)| format!("{tid} [{cpu:03}] {:x}", step.at.address);
        let path: Vec<_> = stretches.iter().flatten().map(sample).collect();
        assert_same_lines(&samples_of(cpu, &instructions), &path, "the instructions");

        let (mut taken, mut barriers) = (Vec::new(), HashSet::new());
        for pair in stretches.iter().flat_map(|stretch| stretch.windows(2)) {
            let (from, to) = (pair[0].1, pair[1].1);
            let line = format!("{} => {:x}", sample(&pair[0]), to.at.address);
            if from.is_taken_branch() || from.next != to.at {
                taken.push(line);
            } else if from.kind == Kind::Barrier {
                barriers.insert(line);
            }
        }
        // Whether `isb` counts as a branch is a matter of the protocol.
        let mut decoded = samples_of(cpu, &branches);
        decoded.retain(|line| !barriers.contains(line));
        assert_same_lines(&decoded, &taken, "the branches");
    }
}

fn user_code_decodes_to_its_path((setup, workload): (Setup, Workload)) {
    let mut stretches: BTreeMap<u32, Vec<Stretch>> = BTreeMap::new();
    let mut story = workload.record(setup, |cpu, Turn { tid, steps }| {
        stretches.entry(cpu).or_default().push(steps.into_iter().map(|step| (tid, step)).collect());
    });
    assert_decodes_to(&story.record(), &stretches);
}

/// Trace stays on through every exception, and the kernel switches threads in its handler.
fn whole_system_decodes_to_its_path((setup, workload): (Setup, Workload)) {
    let (base, isa) = if setup.unit.protocol.is_32_bit_only() { (0xc000_8000, Isa::A32) } else { (KERNEL, Isa::A64) };
    let kernel = random_program(workload.seed, base, &[isa], 3).function("vector").call("f0").then(Operation::Eret);
    let (cpu, level) = (setup.cpus[0], if setup.unit.thread_in == ThreadIn::Vmid { 2 } else { 1 });
    let mut story = Story::new(Setup { traces_kernel: true, ..setup });
    let programs = workload.programs();
    let mut threads = Vec::new();
    for (tid, program) in (1..).zip(&programs) {
        story.launch(tid, &format!("random{tid}"), program);
        threads.push((tid, program.start("f0").seeded(workload.seed)));
    }

    let mut choices = Choices::seeded(workload.seed);
    let (tracer, mut stretch) = (story.boot(&kernel).cpu(cpu), Stretch::new());
    let mut handler = kernel.start("vector").seeded(workload.seed);
    for _ in 0..workload.turns {
        let (tid, walker) = &mut threads[choices.below(workload.processes)];
        let user = walker.steps(1 + choices.below(workload.longest_turn));
        let mut rest_of_handler = handler.through(|step| step.kind == Kind::ExceptionReturn);
        rest_of_handler.last_mut().unwrap().next = user[0].at;
        tracer.thread(*tid).level(level).run(&rest_of_handler).level(0).run(&user);
        let entry = handler.blocks(1);
        tracer.exception().level(level).run(&entry);
        stretch.extend([rest_of_handler, user, entry].concat().into_iter().map(|step| (*tid, step)));
    }
    assert_decodes_to(&story.record(), &BTreeMap::from([(cpu, vec![stretch])]));
}

/// A chain of 40 functions, of which each mostly calls the next, directly or not. Its paths recur, and nest deeper
/// than any return stack.
fn deep_program(seed: u64, isas: &[Isa]) -> Program {
    const DEPTH: usize = 40;
    let (mut choices, mut program) = (Choices::seeded(seed), Program::at(0x40_0000));
    for depth in 0..DEPTH {
        let (next, end) = (format!("f{}", depth + 1), format!("f{depth}.end"));
        program = program.function_in(*choices.pick(isas), &format!("f{depth}")).nops(choices.below(3));
        if choices.one_in(12) {
            program = program.jump_if(&end);
        }
        if choices.one_in(3) {
            program = program.call(&format!("f{DEPTH}"));
        }
        let call = if choices.one_in(6) { Operation::IndirectCall } else { Operation::Call };
        program = program.branch(call, &next).label(&end).ret();
    }
    program.function_in(isas[0], &format!("f{DEPTH}")).label("spin").nops(1).jump_if("spin").ret()
}

fn is_the_same_however_it_is_cut(recorded: &Recorded, piece_size: usize, arguments: &str) {
    let whole = recorded.script(&format!("{arguments} -j1"));
    for cut in ["-j4".to_owned(), "-j1 --piece-size 1".to_owned(), format!("-j4 --piece-size {piece_size}")] {
        let outcome = recorded.script(&format!("{arguments} {cut}"));
        assert_same_lines(&outcome.lines(), &whole.lines(), &format!("{arguments} {cut}"));
        assert_eq!(outcome.status, whole.status);
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn etm4_with_a64(machine in machines(&[Protocol::Etm4], false)) {
        user_code_decodes_to_its_path(machine);
    }

    #[test]
    fn etm4_and_ete_with_a32_and_t32(machine in machines(&[Protocol::Etm4, Protocol::Ete], true)) {
        user_code_decodes_to_its_path(machine);
    }

    #[test]
    fn ete_with_a64(machine in machines(&[Protocol::Ete], false)) {
        user_code_decodes_to_its_path(machine);
    }

    /// With `misc`, the table of fields writes each line. Without it, most are copies of earlier ones.
    #[test]
    fn copied_lines_are_those_that_the_table_writes((setup, workload) in any_machine()) {
        let recorded = workload.record(setup, |_, _| ()).record();
        for fields in ["ip,sym,insn,insnlen", "ip,dso,disasm", "ip,insn,disasm"] {
            let lines = |more: &str| recorded.script(&format!("--itrace=i1i -F {fields}{more}")).clean().lines();
            let from_table: Vec<_> = lines(",misc").iter().map(|line| line.trim_start_matches("U ").to_owned()).collect();
            assert_same_lines(&lines(""), &from_table, fields);
        }
    }

    #[test]
    fn etm3(machine in machines(&[Protocol::Etm3, Protocol::Etm3Alternative], true)) {
        user_code_decodes_to_its_path(machine);
    }

    #[test]
    fn ptm(machine in machines(&[Protocol::Ptm], true)) {
        user_code_decodes_to_its_path(machine);
    }

    #[test]
    fn threads_known_only_from_switch_records((mut setup, workload) in machines(&[Protocol::Etm4, Protocol::Ete], false)) {
        (setup.unit.thread_in, setup.unit.timestamps) = (ThreadIn::Nowhere, Timestamps::KernelTime);
        user_code_decodes_to_its_path((setup, workload));
    }

    #[test]
    fn overflows_lose_only_what_was_dropped((setup, workload) in any_machine()) {
        let (cpu, program) = (setup.cpus[0], workload.programs().remove(0));
        let mut walker = program.start("f0").seeded(workload.seed);
        let (mut story, mut kept) = (Story::new(setup), Vec::new());
        story.launch(1, "random", &program);
        for turn in 0..workload.turns {
            let steps = walker.blocks(1 + turn * workload.longest_turn % 50);
            story.cpu(cpu).thread(1).run(&steps).overflow();
            kept.extend(ips(&steps));
            walker.steps(turn);
        }
        assert_same_lines(&story.record().script("--itrace=i1i -F ip").exits(0).lines(), &kept, "the instructions");
    }

    #[test]
    fn a_return_stack_that_overflows_changes_no_sample((setup, workload) in any_machine(), sync_period in 200..4000_usize) {
        let program = deep_program(workload.seed, if workload.is_32_bit { &[Isa::A32, Isa::T32] } else { &[Isa::A64] });
        let (cpu, steps) = (setup.cpus[0], program.start("f0").seeded(workload.seed).blocks(4000));
        let [without, with] = [false, true].map(|return_stack| {
            let unit = Unit { return_stack, branch_broadcast: false, ..setup.unit };
            let mut story = Story::new(Setup { unit, sync_period, ..setup.clone() });
            story.launch(1, "deep", &program).cpu(cpu).thread(1).run(&steps).leave();
            let recorded = story.record();
            assert_decodes_to(&recorded, &BTreeMap::from([(cpu, vec![steps.iter().map(|&step| (1, step)).collect()])]));
            recorded.script(&format!("{EVERY_FIELD} --itrace=i3ib --piece-size 700")).clean().lines()
        });
        assert_same_lines(&with, &without, "the samples");
    }

    #[test]
    fn user_and_kernel_code(machine in any_machine()) {
        whole_system_decodes_to_its_path(machine);
    }

    #[test]
    fn threads_and_piece_sizes_change_nothing(
        (setup, workload) in any_machine(),
        piece_size in 2..300_usize,
        itrace in select(&["i3ib", "i17il4 -F +brstack", "i1i", "cr"][..]),
    ) {
        let time = if setup.unit.has_timestamps() { ",time --ns" } else { "" };
        let recorded = workload.record(setup, |_, _| ()).record();
        let arguments = format!("{EVERY_FIELD}{time} --itrace={itrace}");
        recorded.script(&arguments).exits(0);
        is_the_same_however_it_is_cut(&recorded, piece_size, &arguments);
    }

    #[test]
    fn damaged_trace_decodes_alike_on_any_number_of_threads(
        (setup, workload) in any_machine(),
        noise in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..8),
    ) {
        let cpu = setup.cpus[0];
        let mut story = workload.record(setup, |_, _| ());
        let program = workload.programs().remove(0);
        story.cpu(cpu).thread(Workload::FIRST_PID).run(&program.start("f0").seeded(0).steps(2000)).leave();
        let mut trace = story.drain(&[cpu]);
        for (index, byte) in noise {
            *index.get_mut(&mut trace) = byte;
        }
        let recorded = story.fragment(cpu, &trace, 0).record();
        let [one, four] = [1, 4].map(|jobs| recorded.script(&format!("{EVERY_FIELD} --itrace=i3ibe --piece-size 64 -j{jobs}")));
        assert!(matches!(one.status, Some(0 | 1)), "{}", one.stderr);
        assert_same_lines(&four.lines(), &one.lines(), "the samples");
        assert_eq!((four.status, four.stderr), (one.status, one.stderr));
    }
}
