//! The library gives what the command prints.

use std::sync::{Arc, mpsc};

use csdecode::{
    Address, Decoder, Etm3Registers, Etm4Registers, Event, ExceptionLevel, LossCause, MemoryContext, MemoryRegion,
    OpenErrorKind, OpenOptions, Packet, Protocol, Recording, Sampling, Security, TraceId,
};

use crate::cast::{APP, assert_same_lines, spinner};
use crate::command::Recorded;
use crate::support::choices::Choices;
use crate::support::path::Isa;
use crate::support::random_program::random_program;
use crate::support::story::Story;
use crate::support::trace::{self, Timestamps, Tracer, Unit};

const NOP: u32 = 0xd503_201f;
const RETURN: u32 = 0xd65f_03c0;
const TAKEN: u8 = 0xf7;

fn open(recorded: &Recorded) -> Recording {
    let folder = recorded.folder();
    OpenOptions::new().symfs(folder.join("sysroot")).open(folder.join("perf.data")).unwrap()
}

#[test]
fn ranges_hold_every_instruction_under_its_context() {
    for name in ["pingpong", "sort", "checksum", "primes-etm3"] {
        let recorded = Recorded::fixture(name);
        let (recording, mut contexts, mut lines) = (open(&recorded), std::collections::HashMap::new(), Vec::new());
        for (queue, packet) in recording.packets() {
            match packet {
                Packet::Context(context) => drop(contexts.insert(queue, context)),
                Packet::Range(range) => lines.extend(range.instructions().map(|instruction| {
                    let (context, (symbol, offset)) = (contexts[&queue], instruction.symbol().unwrap_or(("?", 0)));
                    let bytes: Vec<_> = instruction.bytes().iter().map(|byte| format!("{byte:02x}")).collect();
                    let who = format!("{} {} [{:03}]", context.name(), context.tid().unwrap().0, context.cpu().0);
                    let (address, binary) = (instruction.address(), instruction.binary());
                    format!("{who} {address:x} {symbol}+{offset:#x} ({binary}) insn: {}", bytes.join(" "))
                })),
                _ => {}
            }
        }
        let printed = recorded.script("--itrace=i1i -F comm,tid,cpu,ip,sym,symoff,dso,insn").clean().lines();
        let printed: Vec<_> = printed.iter().map(|line| line.replace("[unknown]", "?+0x0")).collect();
        assert_same_lines(&lines, &printed, name);
    }
}

#[test]
fn samples_are_those_of_script() {
    let recorded = Recorded::fixture("sort");
    let recording = open(&recorded);
    assert!(recording.has_kernel_time());
    let lines = recording.samples(Sampling::instructions(7).and_branches()).map(|sample| {
        let (pid, time) = (sample.context.pid().unwrap().0, sample.time.unwrap());
        let address = match sample.event {
            Event::Instruction(instruction) => instruction.address(),
            Event::Branch { from, .. } => from.map_or(Address(0), |from| from.address()),
            other => panic!("{other:?}"),
        };
        format!("{pid} {}.{:09}: {address:x}", time / 1_000_000_000, time % 1_000_000_000)
    });
    let printed = recorded.script("--itrace=i7ib --ns -F pid,time,ip").clean().lines();
    let printed: Vec<_> = printed.iter().map(|line| line.split(" =>").next().unwrap().to_owned()).collect();
    assert_same_lines(&lines.collect::<Vec<_>>(), &printed, "the samples");
}

#[test]
fn a_missing_binary_is_a_loss_that_names_it() {
    let recording = Recording::open(Recorded::fixture("sort").folder().join("perf.data")).unwrap();
    let Event::Loss(loss) = recording.samples(Sampling::branches()).next().unwrap().event else { panic!() };
    assert_eq!(loss.cause, LossCause::MissingCode);
    assert!(loss.binary.unwrap().ends_with("/sort"));
}

#[test]
fn what_cannot_be_opened_says_why_and_what_is_cut_says_so() {
    let recorded = Story::default().record();
    let whole = std::fs::read(Recorded::fixture("sort").folder().join("perf.data")).unwrap();
    recorded.put("notes.txt", b"no recording, but long enough").put("cut.data", &whole[..whole.len() * 3 / 4]);
    let open = |name| Recording::open(recorded.folder().join(name));
    assert!(open("notes.txt").unwrap_err().to_string().contains("not a perf.data"));
    assert!(open("perf.data").unwrap_err().to_string().contains("no trace"));
    let kinds = ["absent", "notes.txt", "perf.data"].map(|name| open(name).unwrap_err().kind());
    assert_eq!(
        kinds,
        [OpenErrorKind::Io(std::io::ErrorKind::NotFound), OpenErrorKind::Invalid, OpenErrorKind::NoTrace]
    );
    assert!(open("cut.data").unwrap().defects().any(|defect| defect.contains("cut short")));
}

#[test]
fn a_rebuilt_binary_can_be_forced_and_its_names_left_mangled() {
    let (app, mut story) = (spinner(APP, "main", 2), Story::default());
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").blocks(2));
    let recorded = story.record();
    recorded.put("sysroot/bin/app", &spinner(APP, "_Z4workv", 2).elf());
    let first_symbol = |options: OpenOptions| {
        let recording =
            options.symfs(recorded.folder().join("sysroot")).open(recorded.folder().join("perf.data")).unwrap();
        let Event::Instruction(first) = recording.samples(Sampling::instructions(1)).next()?.event else { return None };
        first.symbol().map(|(name, _)| name.to_owned())
    };
    assert_eq!(first_symbol(OpenOptions::new()), None);
    assert_eq!(first_symbol(OpenOptions::new().ignore_build_ids(true)).unwrap(), "work()");
    assert_eq!(first_symbol(OpenOptions::new().ignore_build_ids(true).demangle(false)).unwrap(), "_Z4workv");
}

/// An ETMv4 unit that traces context IDs.
fn unit() -> Protocol {
    let mut registers = Etm4Registers::default();
    (registers.configr, registers.idr2) = (1 << 6, 4 << 5);
    Protocol::Etm4(registers)
}

/// Trace of code at 0x1000 that runs to its first branch, under each context ID in turn.
fn trace(context_ids: &[u8]) -> Vec<u8> {
    let mut trace = [&[0; 11][..], &[0x80, 0x01, 0x00]].concat();
    for &id in context_ids {
        trace.extend([0x04, 0x82, 0x00, 0x08, 0x00, 0x00, 0xb0, id, 0, 0, 0, TAKEN]);
    }
    trace
}

/// `nops` of them, and a return.
fn function(nops: usize) -> MemoryRegion {
    let opcodes = std::iter::repeat_n(NOP, nops).chain([RETURN]);
    MemoryRegion::new(Address(0x1000), opcodes.flat_map(u32::to_le_bytes).collect::<Vec<_>>())
}

fn story(recording: &Recording) -> Vec<String> {
    recording.packets().filter_map(|(_, packet)| range_or_loss(packet)).collect()
}

fn range_or_loss(packet: Packet<'_>) -> Option<String> {
    match packet {
        Packet::Range(range) => Some(format!("{range:?}")),
        Packet::Loss(loss) => Some(loss.cause.name().into()),
        _ => None,
    }
}

#[test]
fn each_context_has_its_own_memory_which_is_asked_for_once() {
    let (asking, asked) = mpsc::channel();
    let memory = move |address: Address, context_id: Option<u32>| {
        asking.send((address.0, context_id)).unwrap();
        context_id.filter(|&id| id < 3).map(|id| function(id as usize))
    };
    let recording = Recording::from_raw(unit(), trace(&[1, 2, 3, 1]), memory);
    assert_eq!(story(&recording), ["0x1000..=0x1004", "0x1000..=0x1008", "missing-code", "0x1000..=0x1004"]);
    assert_eq!(Vec::from_iter(asked.try_iter()), [1, 2, 3].map(|id| (0x1000, Some(id))));
}

#[test]
fn a_region_that_lacks_the_address_is_no_answer() {
    let recording = Recording::from_raw(unit(), trace(&[1]), |_, _| Some(MemoryRegion::new(Address(0x2000), [0; 64])));
    assert_eq!(story(&recording), ["missing-code"]);
}

#[test]
fn frames_are_taken_apart_by_trace_id() {
    // Each frame names its ID and holds one byte. The rest is padding, under ID 0.
    let frame = |id: u8, byte| [&[id << 1 | 1, byte, 1][..], &[0; 13]].concat();
    let frames = [(7, 1), (9, 2), (5, 3)]
        .iter()
        .flat_map(|&(id, context)| trace(&[context]).into_iter().flat_map(move |byte| frame(id, byte)));
    let units = [(TraceId(9), unit()), (TraceId(7), unit())];
    let memory = |_, context_id: Option<u32>| context_id.map(|id| function(id as usize));
    let recording = Recording::from_frames(&units, frames.collect::<Vec<_>>(), memory);
    let samples = recording.samples(Sampling::instructions(1));
    assert_eq!(Vec::from_iter(samples.map(|sample| sample.context.cpu().0)), [1, 1, 0, 0, 0]);
}

fn decode(decoder: &mut Decoder, trace: &[u8], memory: &mut impl csdecode::MemoryReader) -> Vec<String> {
    let mut story = Vec::new();
    decoder.decode(trace, memory, |packet| story.extend(range_or_loss(packet)));
    story
}

#[test]
fn a_decoder_tells_the_reader_each_context_once_over_all_traces() {
    let mut registers = Etm4Registers::default();
    registers.configr = 1 << 6 | 1 << 7;
    registers.idr2 = 4 << 5 | 1 << 10;
    // Each is a level and security state, a VMID and a context ID.
    let contexts = [[0xf0, 5, 1], [0xf1, 5, 1], [0xd1, 5, 1], [0xd1, 6, 1], [0xd1, 6, 2]];
    let mut bytes = trace(&[]);
    for [state, vmid, id] in contexts {
        bytes.extend([0x04, 0x82, 0x00, 0x08, 0x00, 0x00, state, vmid, id, 0, 0, 0, TAKEN]);
    }
    let mut asked = Vec::new();
    let mut memory = |_, context: MemoryContext| {
        asked.push((context.level.unwrap(), context.security.unwrap(), context.vmid.unwrap(), context.context_id));
        Some(function(asked.len()))
    };
    let mut decoder = Decoder::new(Protocol::Etm4(registers));
    let expected = [0x1004, 0x1008, 0x100c, 0x1010, 0x1014].map(|last| format!("0x1000..={last:#x}"));
    assert_eq!(decode(&mut decoder, &bytes, &mut memory), expected);
    assert_eq!(decode(&mut decoder, &bytes, &mut memory), expected);
    let expected = [
        (ExceptionLevel::El0, Security::NonSecure, 5, Some(1)),
        (ExceptionLevel::El1, Security::NonSecure, 5, Some(1)),
        (ExceptionLevel::El1, Security::Secure, 5, Some(1)),
        (ExceptionLevel::El1, Security::Secure, 6, Some(1)),
        (ExceptionLevel::El1, Security::Secure, 6, Some(2)),
    ];
    assert_eq!(asked, expected);
}

#[test]
fn a_global_region_serves_every_context() {
    let mut reads = 0;
    let mut memory = |_, _| {
        reads += 1;
        Some(function(1).global())
    };
    assert_eq!(decode(&mut Decoder::new(unit()), &trace(&[1, 2, 3]), &mut memory), ["0x1000..=0x1004"; 3]);
    assert_eq!(reads, 1);
}

#[test]
fn a_summary_counts_what_one_trace_lost() {
    let mut decoder = Decoder::new(unit());
    let mut memory = |_, context: MemoryContext| (context.context_id == Some(1)).then(|| function(2));
    let summary = decoder.decode(&[&[0xff; 5][..], &trace(&[1, 2])].concat(), &mut memory, |_| ());
    assert_eq!((summary.instructions, summary.losses, summary.unsynced_bytes), (3, 1, 5));
    let summary = decoder.decode(&trace(&[1]), &mut memory, |_| ());
    assert_eq!((summary.instructions, summary.losses, summary.unsynced_bytes), (3, 0, 0));
}

#[test]
fn code_that_changes_within_a_trace_is_read_again_and_the_old_is_freed() {
    let mut decoder = Decoder::new(unit());
    let mut versions = Vec::new();
    decoder.feed(&trace(&[1]), &mut function(0), |_| ());
    for round in 0..100 {
        let opcodes = std::iter::repeat_n(NOP, round % 3).chain([RETURN]);
        let code: Arc<[u8]> = opcodes.flat_map(u32::to_le_bytes).collect();
        versions.push(Arc::downgrade(&code));
        decoder.invalidate(Address(0x1000)..=Address(0x1000));
        let mut story = Vec::new();
        // The return goes to 0x1000 again.
        decoder.feed(&[0x95, 0x00, TAKEN], &mut MemoryRegion::new(Address(0x1000), code), |packet| {
            story.extend(range_or_loss(packet));
        });
        assert_eq!(story, [format!("0x1000..={:#x}", 0x1000 + round % 3 * 4)]);
    }
    assert!(versions.iter().filter(|code| code.strong_count() > 0).count() <= 2);
}

#[test]
fn only_a_region_that_overlaps_is_forgotten() {
    let is_forgotten = |addresses: std::ops::Range<u64>| {
        let mut decoder = Decoder::new(unit());
        let before = decode(&mut decoder, &trace(&[1]), &mut function(1));
        decoder.invalidate(Address(addresses.start)..Address(addresses.end));
        decode(&mut decoder, &trace(&[1]), &mut function(0)) != before
    };
    assert_eq!([0..0x1000, 0x1004..0x1004, 0x1008..0x2000].map(is_forgotten), [false; 3]);
    assert_eq!([0..0x1001, 0x1002..0x1003, 0x1007..0x2000, 0..u64::MAX].map(is_forgotten), [true; 4]);
}

/// The public form of an emulated unit's registers.
fn protocol_of(unit: &Unit) -> Protocol {
    let words = Vec::from_iter(unit.registers(1).1.into_iter().map(|word| word as u32));
    if unit.protocol.is_32_bit_only() {
        let mut registers = Etm3Registers::default();
        registers.cr = words[0];
        registers.ccer = words[2];
        registers.idr = words[3];
        return if unit.protocol == trace::Protocol::Ptm {
            Protocol::Ptm(registers)
        } else {
            Protocol::Etm3(registers)
        };
    }
    let mut registers = Etm4Registers::default();
    registers.configr = words[0];
    registers.idr0 = words[2];
    registers.idr1 = words[3];
    registers.idr2 = words[4];
    Protocol::Etm4(registers)
}

#[test]
fn a_decoder_follows_the_path_however_the_trace_is_cut_and_whenever_code_is_forgotten() {
    let protocols = [trace::Protocol::Etm4, trace::Protocol::Etm3, trace::Protocol::Ptm];
    for (seed, protocol) in (1..=12).zip(protocols.into_iter().cycle()) {
        let unit = Unit { protocol, return_stack: seed % 2 == 0, timestamps: Timestamps::OwnClock, ..Unit::default() };
        let isas = if protocol.is_32_bit_only() { &[Isa::A32, Isa::T32][..] } else { &[Isa::A64] };
        let program = random_program(seed, APP, isas, 12);
        let steps = program.start("f0").seeded(seed).blocks(300);
        let bytes = Tracer::new(unit, Choices::seeded(seed)).run(&steps).drain();
        let ran = Vec::from_iter(steps.iter().map(|step| step.at.address));

        let mut memory = MemoryRegion::new(Address(APP), program.code());
        let mut decoder = Decoder::new(protocol_of(&unit));
        let mut ranges_of = |piece_size: usize, forgets: bool| {
            let mut ranges: Vec<Vec<u64>> = Vec::new();
            let mut take = |packet: Packet<'_>| match packet {
                Packet::Range(range) => ranges.push(range.instructions().map(|each| each.address().0).collect()),
                Packet::Loss(loss) => panic!("{loss:?} in {unit:?}"),
                _ => {}
            };
            for piece in bytes.chunks(piece_size) {
                decoder.feed(piece, &mut memory, &mut take);
                if forgets {
                    decoder.invalidate(..);
                }
            }
            decoder.finish(&mut memory, take);
            ranges
        };
        let whole = ranges_of(usize::MAX, false);
        assert_eq!(whole.concat(), ran, "{unit:?}");
        assert_eq!(ranges_of(1, false), whole, "{unit:?}");
        assert_eq!(ranges_of(3, true).concat(), ran, "{unit:?}");
    }
}

#[test]
fn edges_are_those_of_profile_on_any_number_of_threads() {
    let recorded = Recorded::fixture("sort");
    let (recording, on_three) = (open(&recorded), open(&recorded).with_jobs(3.try_into().unwrap()));
    let edges = recording.edges();
    assert_eq!(edges, on_three.edges());

    let sort = edges.binaries.iter().find(|counts| counts.binary.ends_with("/sort")).unwrap();
    // A profile counts from the address at which the file is loaded.
    let offset = |address: u64| address - 0x40_0000;
    let ranges =
        sort.ranges.iter().map(|each| format!("{:x}-{:x}:{}", offset(each.first), offset(each.last), each.count));
    let branches = sort
        .branches
        .iter()
        .filter_map(|each| Some(format!("{:x}->{:x}:{}", offset(each.from?), offset(each.to?), each.count)));
    let mut printed = recorded.run("profile --symfs sysroot --format autofdo --binary bin/sort").lines();
    printed.retain(|line| line.contains('-') && line.contains(':') && !line.contains("->0:") && !line.starts_with('/'));
    assert_same_lines(&Vec::from_iter(ranges.chain(branches)), &printed, "the counts");
}

#[test]
fn edges_of_bare_trace_have_the_traced_addresses() {
    let code: Arc<[u8]> = [NOP, RETURN].map(u32::to_le_bytes).concat().into();
    let memory = move |address: Address, _| Some(MemoryRegion::new(Address(address.0 & !7), Arc::clone(&code)));
    // The return goes to the same bytes at 0x1010, twice.
    let recording = Recording::from_raw(unit(), [trace(&[1]), [0x95, 0x04, TAKEN].repeat(2)].concat(), memory);
    let edges = recording.edges();
    let [counts] = &edges.binaries[..] else { panic!("{edges:?}") };
    let ranges = Vec::from_iter(counts.ranges.iter().map(|range| (range.first, range.last, range.count)));
    assert_eq!(ranges, [(0x1000, 0x1004, 1), (0x1010, 0x1014, 2)]);
    let branches = Vec::from_iter(counts.branches.iter().filter_map(|branch| branch.from.zip(branch.to)));
    assert_eq!(branches, [(0x1004, 0x1010), (0x1014, 0x1010)]);
}

#[test]
fn call_stacks_and_source_lines_are_those_of_script() {
    let recorded = Recorded::fixture("sort");
    let recording = open(&recorded).with_jobs(2.try_into().unwrap());
    let (mut chains, mut sources) = (Vec::new(), Vec::new());
    let summary = recording.for_each_sample(Sampling::instructions(101), |sample, stack| {
        let Event::Instruction(instruction) = sample.event else { panic!("{sample:?}") };
        let addresses =
            std::iter::once(instruction.address()).chain(stack.callers().map(|caller| caller.return_address));
        chains.extend(addresses.map(|address| format!("{address:x}")));
        sources.extend(
            instruction.source_line().map(|at| format!("{}:{}", at.path.file_name().unwrap().display(), at.line)),
        );
    });
    assert!(summary.instructions > 10_000);
    let mut printed = recorded.script("--itrace=i101ig64 -F ip").clean().lines();
    printed.retain(|line| !line.is_empty() && !line.ends_with("(inlined)"));
    assert_same_lines(&chains, &printed, "the call chains");
    let mut printed = recorded.script("--itrace=i101i -F ip,srcline").clean().lines();
    printed.retain(|line| line.contains(':'));
    assert_same_lines(&sources, &printed, "the source lines");
}

#[test]
fn the_call_tree_is_that_of_export() {
    let recorded = Recorded::fixture("sort");
    let recording = open(&recorded);
    let tree = recording.call_tree();
    let (mut chain, mut folded) = (vec!["sort"], Vec::new());
    for node in &tree.nodes {
        chain.truncate(node.depth + 1);
        chain.push(node.symbol.unwrap());
        folded.push(format!("{} {}", chain.join(";"), node.own_instructions));
    }
    assert_same_lines(&folded, &recorded.run("export --symfs sysroot --format folded").lines(), "the stacks");
    let roots = tree.nodes.iter().filter(|node| node.depth == 0);
    assert_eq!(roots.map(|node| node.total_instructions).sum::<u64>(), tree.summary.instructions);
}
