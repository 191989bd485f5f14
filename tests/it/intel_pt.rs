//! Intel PT: round trips of random programs, and a story for each thing that is particular to it.

mod commands;
mod text_pokes;

use csdecode::fuzzing::{ProtocolKind, check_following, check_packets};
use csdecode::{Address, Decoder, IntelPtConfig, MemoryRegion, Packet, Protocol};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use crate::cast::assert_same_lines;
use crate::command::Recorded;
use crate::support::choices::Choices;
use crate::support::intel_pt::encoder::{MTC_TICKS, PtEncoder, PtOptions};
use crate::support::intel_pt::program::X86Op::{Call, CallRegister, Iret, Jcc, Jmp, Ret, Syscall, Sysret};
use crate::support::intel_pt::program::{NOP, X86Program};
use crate::support::intel_pt::story::{PtSetup, PtStory};
use crate::support::intel_pt::{X86Kind, X86Step};
use crate::support::perf_data::AUX_TRUNCATED;
use crate::support::story::Story;

const BASE: u64 = 0x40_1000;
const KERNEL: u64 = 0xffff_ffff_8100_0000;
const BRANCHES: &str = "--itrace=b -F flags,ip,addr";
const INSTRUCTIONS: &str = "--itrace=i1i -F ip";

/// Packets that say nothing of the flow: PIP, VMCS, MNT, PTW, MWAIT, PWRE, PWRX, EVD, CFE, TRIG, and a block of PEBS.
const IGNORED: [&[u8]; 11] = [
    &[0x02, 0x43, 0x10, 2, 3, 4, 5, 6],
    &[0x02, 0xc8, 1, 2, 3, 4, 5],
    &[0x02, 0xc3, 0x88, 1, 2, 3, 4, 5, 6, 7, 8],
    &[0x02, 0x32, 1, 2, 3, 4, 5, 6, 7, 8],
    &[0x02, 0xc2, 1, 2, 3, 4, 5, 6, 7, 8],
    &[0x02, 0x22, 1, 2],
    &[0x02, 0xa2, 1, 2, 3, 4, 5],
    &[0x02, 0x53, 0, 1, 2, 3, 4, 5, 6, 7, 8],
    &[0x02, 0x13, 1, 14],
    &[0xd9, 0x40, 1, 2, 3],
    &[0x02, 0x63, 0x81, 0x04, 1, 2, 3, 4, 0x0c, 1, 2, 3, 4, 0x02, 0x33],
];
/// Packets that a FUP locates: MODE.TSX in and out, PTW, EXSTOP, BEP, CFE and TRIG.
const LOCATED: [&[u8]; 7] = [
    &[0x99, 0x21],
    &[0x99, 0x20],
    &[0x02, 0x92, 1, 2, 3, 4],
    &[0x02, 0xe2],
    &[0x02, 0xb3],
    &[0x02, 0x13, 0x82, 0],
    &[0xd9, 0x80, 1],
];

impl PtStory {
    fn record(&mut self) -> Recorded {
        let folder = TempDir::new().unwrap();
        self.write(folder.path()).unwrap();
        Recorded::Temporary(folder)
    }

    /// Runs steps, after which an interrupt ends the trace.
    fn run_out(&mut self, steps: &[X86Step]) -> &mut Self {
        self.core.run(steps).interrupt(steps[steps.len() - 1].next, None);
        self
    }
}

fn running(program: &X86Program, setup: PtSetup) -> PtStory {
    let mut story = PtStory::new(setup);
    story.launch(100, "app", program);
    story
}

fn ips(steps: &[X86Step]) -> Vec<String> {
    steps.iter().map(|step| format!("{:x}", step.at)).collect()
}

/// The addresses are 401000, 1, 6, 8, a, 10 in `main`, and 401011, 12 in `leaf`.
fn small() -> X86Program {
    X86Program::new(BASE, &[("main", &[NOP, Call(6), CallRegister, Syscall, Jcc(0), Ret]), ("leaf", &[NOP, Ret])])
}

fn options() -> impl Strategy<Value = PtOptions> {
    (any::<[bool; 5]>(), 30..3000_usize).prop_map(
        |([is_32_bit, has_mtc, has_cyc, compresses_returns, defers_tips], sync_period)| PtOptions {
            is_32_bit,
            has_mtc,
            has_cyc,
            compresses_returns,
            defers_tips,
            sync_period,
        },
    )
}

/// Traces a path with all that can come between its steps, and returns those that the trace proves.
fn trace_eventfully(core: &mut PtEncoder, steps: &[X86Step], choices: &mut Choices) -> Vec<X86Step> {
    let (mut proven, mut rest) = (Vec::new(), steps);
    while let Some(step) = rest.split_off_first() {
        core.run(&[*step]);
        proven.push(*step);
        match choices.below(200) {
            0 | 1 => _ = core.interrupt(step.next, None).wait(choices.below(500) as u64),
            2 | 3 => _ = core.packet(IGNORED[choices.below(IGNORED.len())]),
            4 | 5 => _ = core.located_packet(LOCATED[choices.below(LOCATED.len())], step.next),
            6 if step.kind == X86Kind::Conditional && rest.len() > 50 => {
                rest = &rest[choices.below(50)..];
                core.overflow(rest[0].at);
            }
            _ => {}
        }
    }
    core.interrupt(steps[steps.len() - 1].next, None).flush();
    proven
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::with_cases(20) })]

    #[test]
    fn a_random_path_comes_back_however_the_trace_is_cut(seed: u64, options in options(), is_per_thread: bool) {
        let mut choices = Choices::seeded(seed);
        let program = X86Program::random(if options.is_32_bit { 0xf7ff_f000 } else { 0x7fff_ffff_0000 }, options.is_32_bit, &mut choices);
        let per_thread = is_per_thread.then_some(100);
        let mut story = running(&program, PtSetup { options, per_thread, choices: choices.split(), ..PtSetup::default() });
        // Without MTC packets, only a sync point tells that the program has been launched.
        story.core.sync(None);
        let steps = program.walk(12_000, &mut choices);
        let mut proven = Vec::new();
        for part in steps.chunks(9000) {
            proven.extend(trace_eventfully(&mut story.core, part, &mut choices));
            story.save(0);
        }
        let recorded = story.record();
        assert_same_lines(&recorded.script(INSTRUCTIONS).exits(0).lines(), &ips(&proven), "the instructions");

        let branches = recorded.script(BRANCHES).lines();
        let taken = branches.iter().filter(|line| !line.starts_with("tr ")).map(|line| line.split_once(' ').unwrap().1);
        let expected = proven.iter().filter(|step| step.is_taken_branch()).map(|step| format!("{:x} => {:x}", step.at, step.next));
        assert_same_lines(&taken.map(String::from).collect::<Vec<_>>(), &expected.collect::<Vec<_>>(), "the branches");

        let all = |cuts: &str| recorded.script(&format!("--itrace=i13ibel8 --ns -F time,flags,ip,addr,brstack {cuts}")).exits(0).lines();
        assert_same_lines(&all("-j3 --piece-size 1100"), &all("-j1"), "the samples in pieces");

        // These need no time for each range, so their paths go on past MTC packets.
        let rows = recorded.run("report --symfs sysroot --sort tid --json").exits(0).objects();
        prop_assert_eq!(rows.iter().map(|row| row["instructions"].as_u64().unwrap()).sum::<u64>(), proven.len() as u64);
        let profile = |options: &str| recorded.run(&format!("profile --symfs sysroot --format autofdo {options}")).exits(0).lines();
        assert_same_lines(&profile("-j3 --piece-size 1100"), &profile("-j1"), "the profile in pieces");
    }

    #[test]
    fn damaged_trace_decodes_alike_in_any_pieces(seed: u64, options in options(), setup: [u8; 18], damage in vec(any::<(usize, u8)>(), 0..30)) {
        let mut choices = Choices::seeded(seed);
        let program = X86Program::random(0, options.is_32_bit, &mut choices);
        let mut core = PtEncoder::new(options, choices.split());
        trace_eventfully(&mut core, &program.walk(4000, &mut choices), &mut choices);
        let len = core.bytes.len();
        damage.into_iter().for_each(|(place, byte)| core.bytes[place % len] = byte);
        check_packets(ProtocolKind::IntelPt, &[&setup[..], &core.bytes].concat());
        check_following(&[&[ProtocolKind::IntelPt as u8][..], &program.code()[..256], &setup, &core.bytes].concat());
    }
}

#[test]
fn samples_have_perfs_flags() {
    let program = small();
    let mut story = running(&program, PtSetup::default());
    story.run_out(&program.path(&[0, 1, 6])).run_out(&program.path(&[6, 7, 2, 6, 7, 3, 4, 0, 1]));
    let recorded = story.record();
    let expected = [
        "tr strt jmp 0 => 401000",
        "call 401001 => 401011",
        "tr end async 401011 => 0",
        "tr strt jmp 0 => 401011",
        "return 401012 => 401006",
        "call 401006 => 401011",
        "return 401012 => 401008",
        "tr end syscall 401008 => 0",
        "tr strt jmp 0 => 40100a",
        "jcc 40100a => 401000",
        "tr end async 401001 => 0",
    ];
    assert_eq!(recorded.script(BRANCHES).clean().lines(), expected);
    for (letter, kinds) in [('c', ["call", "tr end"]), ('r', ["return", "tr strt"])] {
        let wanted: Vec<_> =
            expected.into_iter().filter(|line| kinds.iter().any(|kind| line.starts_with(kind))).collect();
        assert_eq!(recorded.script(&format!("--itrace={letter} -F flags,ip,addr")).clean().lines(), wanted);
    }
    assert_eq!(recorded.script("--itrace=i1i -F disasm").clean().lines()[1], "callq 0x401011");
    let piped = recorded.run_with_input(&format!("script -i - --symfs sysroot {BRANCHES}"), story.data.to_pipe());
    assert_eq!(piped.clean().lines(), expected);
}

#[test]
fn an_aborted_transaction_goes_to_its_handler() {
    let program = small();
    let mut story = running(&program, PtSetup::default());
    story.core.start(BASE).located_packet(LOCATED[0], BASE).run(&program.path(&[0, 1]));
    story.core.abort_transaction(program.at(1), program.at(6));
    let lines = story.run_out(&program.path(&[6, 7])).record().script(BRANCHES).clean().lines();
    assert_eq!(lines[1..], ["tx abrt 401001 => 401011", "tr end async 401012 => 0"]);
}

#[test]
fn under_an_address_filter_trace_ends_at_a_direct_branch() {
    let program = small();
    let mut story = running(&program, PtSetup::default());
    story.core.start(BASE).stop(Some(program.at(6))).start(program.at(4)).stop(Some(program.at(5)));
    let lines = story.record().script(BRANCHES).clean().lines();
    assert_eq!([&lines[1], &lines[3]], ["tr end call 401001 => 401011", "tr end jcc 40100a => 401010"]);
}

#[test]
fn missing_code_is_lost_only_up_to_the_next_address() {
    let program = small();
    let mut story = running(&program, PtSetup::default());
    let outside = |kind, next| X86Step { at: 0x7000_0000, size: 2, kind, next };
    story.core.run(&[program.step(2, 0x7000_0000), outside(X86Kind::Conditional, 0x7000_0000)]);
    story.core.run(&[outside(X86Kind::IndirectJump, program.at(6))]);
    let outcome = story.run_out(&program.path(&[6, 7, 3])).record().script(BRANCHES).exits(0);
    assert_eq!(outcome.lines()[1..], ["call 401006 => 70000000", "tr strt jmp 0 => 401011"]);
    outcome.mentions("no recorded mapping").mentions("the return stack lacks");
}

#[test]
fn a_jump_to_itself_does_not_hang() {
    let mut story = running(&X86Program::new(BASE, &[("spin", &[Jmp(0)])]), PtSetup::default());
    story.core.start(BASE).packet(&[0x06]).stop(None).start(BASE).interrupt(BASE + 1, None).start(BASE).stop(None);
    story.record().script(INSTRUCTIONS).mentions("3 places").mentions("runs on too long");
}

#[test]
fn the_wrong_code_is_a_loss_and_none_of_it_is_shown() {
    let (ran, other) = (small(), X86Program::new(BASE, &[("main", &[NOP, NOP, Jmp(3), CallRegister])]));
    let mut story = running(&other, PtSetup::default());
    story.core.run(&ran.path(&[0, 1, 6, 7, 2])).stop(None);
    assert_eq!(story.record().script(INSTRUCTIONS).mentions("does not match").stdout, "");
}

#[test]
fn a_guests_code_and_16_bit_code_are_losses() {
    for (packet, words) in [(&[0x02, 0x43, 1, 0, 0, 0, 0, 0][..], "guest"), (&[0x99, 0], "16-bit")] {
        let program = small();
        let mut story = running(&program, PtSetup::default());
        story.run_out(&program.path(&[0, 1])).core.packet(packet).packet(&[0x31, 0x11, 0x10, 0x06, 0x01]);
        assert_eq!(story.record().script(INSTRUCTIONS).mentions(words).lines(), ["401000"]);
    }
}

#[test]
fn the_time_at_which_tracing_starts_picks_the_thread() {
    for has_cyc in [false, true] {
        let (one, other) = (small(), X86Program::new(BASE, &[("other", &[NOP, NOP, Ret])]));
        let mut story =
            running(&one, PtSetup { options: PtOptions { has_cyc, ..PtOptions::default() }, ..PtSetup::default() });
        let mut starts = vec![story.core.now];
        story.run_out(&one.path(&[0, 1])).launch(200, "other", &other);
        starts.push(story.core.now);
        story.run_out(&other.path(&[0, 1, 2])).switch_to(100);
        starts.push(story.core.now);
        let recorded = story.run_out(&one.path(&[1, 6])).record();
        let lines = recorded.script("--itrace=i1i -F tid,ip,sym").clean().lines();
        assert_eq!(lines, ["100 401000 main", "200 401000 other", "200 401001 other", "100 401001 main"]);

        let time = |tsc: u64| Story::EPOCH + if has_cyc { tsc } else { tsc - tsc % MTC_TICKS };
        let expected: Vec<_> =
            starts.into_iter().map(|tsc| format!("1000.{:09}:", time(tsc) % 1_000_000_000)).collect();
        assert_eq!(recorded.script("--itrace=r --ns -F time").clean().lines(), expected);
    }
}

#[test]
fn a_time_from_before_the_switch_is_explained() {
    let program = small();
    let mut story =
        PtStory::new(PtSetup { options: PtOptions { has_mtc: false, ..PtOptions::default() }, ..PtSetup::default() });
    story.switch_to(50).switch_to(0).core.sync(None);
    story.launch(100, "app", &program).run_out(&program.path(&[0, 1]));
    story.record().script(INSTRUCTIONS).mentions("the CPU idle").mentions("intel_pt/mtc/");
}

#[test]
fn a_traced_kernel_changes_the_thread_in_its_switch_function() {
    let functions = [("_text", &[Jcc(0), Jmp(3), Iret][..]), ("__switch_to", &[NOP, Sysret])];
    let (program, kernel) = (small(), X86Program::new(KERNEL, &functions));
    let mut story = PtStory::new(PtSetup { traces_kernel: true, ..PtSetup::default() });
    story.boot(&kernel).launch(200, "app", &program).launch(100, "app", &program);
    story.core.run(&[program.step(3, KERNEL)]);
    story.switch_to(200).core.run(&kernel.path(&[0, 0, 1, 3, 4])).run(&[kernel.step(4, BASE)]);
    story.core.interrupt(BASE, Some(kernel.at(2))).run(&[kernel.step(2, BASE)]);
    let recorded = story.run_out(&program.path(&[0, 1])).record();
    let lines = recorded.script("-k sysroot/vmlinux --itrace=b -F tid,flags,ip,sym").clean().lines();
    let expected = [
        "100 syscall 401008 main",
        "100 jcc ffffffff81000000 _text",
        "100 jmp ffffffff81000006 _text",
        "200 sysret ffffffff8100000e __switch_to",
        "200 hw int 401000 main",
        "200 iret ffffffff8100000b _text",
    ];
    assert_eq!(lines[1..7], expected);
}

#[test]
fn snapshots_repeat_nothing_and_a_gap_between_them_is_a_loss() {
    let mut choices = Choices::seeded(3);
    let program = X86Program::random(BASE, false, &mut choices);
    let options = PtOptions { sync_period: 200, ..PtOptions::default() };
    let mut story =
        running(&program, PtSetup { options, per_thread: Some(100), is_snapshot: true, ..PtSetup::default() });
    let steps = program.walk(12_000, &mut choices);
    story.core.run(&steps[..1000]);
    let size = story.core.bytes.len() + 100;
    story.take_snapshot(size).core.run(&steps[1000..1300]);
    story.take_snapshot(size).run_out(&steps[1300..1600]).take_snapshot(size);
    assert_same_lines(&story.record().script(INSTRUCTIONS).clean().lines(), &ips(&steps[..1600]), "overlapping");

    let lines =
        story.run_out(&steps[1600..]).take_snapshot(size).record().script(INSTRUCTIONS).mentions("overwritten").lines();
    assert!((1700..4000).contains(&lines.len()), "{}", lines.len());
    assert_same_lines(&lines[1600..], &ips(&steps[steps.len() + 1600 - lines.len()..]), "after the gap");
}

#[test]
fn a_truncated_buffer_ends_the_flow() {
    let program = small();
    let mut story = running(&program, PtSetup::default());
    story.core.run(&program.path(&[4, 0]));
    story.save(AUX_TRUNCATED).core.sync(Some(program.at(6)));
    let outcome = story.run_out(&program.path(&[6, 7])).record().script(INSTRUCTIONS).mentions("truncated");
    assert_eq!(outcome.lines(), ["40100a", "401011"]);
}

#[test]
fn dump_names_the_packets() {
    let program = small();
    let mut story = running(
        &program,
        PtSetup { options: PtOptions { has_mtc: false, ..PtOptions::default() }, ..PtSetup::default() },
    );
    story.core.run(&program.path(&[4, 0])).packet(IGNORED[3]).packet(&[0x02, 0xff]);
    let listing = story.record().run("dump --cpu 0").mentions("holes or damage").stdout;
    let names: Vec<_> = listing.lines().filter_map(|line| line.split_once('\t')?.1.split(' ').next()).collect();
    assert_eq!(names, ["PSB", "TSC", "CBR", "PSBEND", "MODE.Exec", "TIP.PGE", "TNT", "PTW", "BAD_PACKET"]);
}

#[test]
fn an_instruction_may_lie_across_the_end_of_a_block_table() {
    const WIDEST_TABLE: u64 = 32 << 20;
    let program = X86Program::new(BASE + WIDEST_TABLE - 3, &[("far", &[NOP, Jmp(2), NOP, Ret])]);
    let steps = program.path(&[0, 1, 2, 3]);
    let mut core = PtEncoder::new(PtOptions::default(), Choices::plain());
    core.run(&steps).interrupt(program.at(3), None);
    let code = [vec![0; WIDEST_TABLE as usize - 3], program.code()].concat();
    assert_eq!(decoded_by_the_library(&core.bytes, MemoryRegion::new(Address(BASE), code)), ips(&steps));
}

#[test]
fn the_librarys_decoder_takes_it_a_byte_at_a_time() {
    let mut choices = Choices::seeded(11);
    let program = X86Program::random(BASE, false, &mut choices);
    let mut core = PtEncoder::new(PtOptions { defers_tips: true, ..PtOptions::default() }, choices.split());
    let proven = trace_eventfully(&mut core, &program.walk(3000, &mut choices), &mut choices);
    let addresses = decoded_by_the_library(&core.bytes, MemoryRegion::new(Address(BASE), program.code()));
    assert_same_lines(&addresses, &ips(&proven), "the instructions");
}

/// The addresses of the instructions, when the trace is fed a byte at a time.
fn decoded_by_the_library(trace: &[u8], mut memory: MemoryRegion) -> Vec<String> {
    let (mut decoder, mut addresses) = (Decoder::new(Protocol::IntelPt(IntelPtConfig::default())), Vec::new());
    let mut take = |packet: Packet<'_>| {
        if let Packet::Range(range) = packet {
            addresses.extend(range.instructions().map(|instruction| format!("{:x}", instruction.address())));
        }
    };
    trace.iter().for_each(|&byte| decoder.feed(&[byte], &mut memory, &mut take));
    decoder.finish(&mut memory, take);
    addresses
}
