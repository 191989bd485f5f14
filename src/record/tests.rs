//! Set-up against a made sysfs, and the reading of a made ring. No test here needs `perf_event_open`.

use std::cell::Cell;
use std::fs;

use object::{Object, ObjectSegment};
use tempfile::TempDir;

use super::kcore::{copy_ranges, joined};
use super::kernel::KernelSymbols;
use super::options::BufferSizes;
use super::plan::RecordPlan;
use super::ring_reader::{RingMemory, RingReader};
use super::scope::RecordScope;
use super::{EventSpec, RecordOptions, SnapshotMode, address_filter, explain, tasks};
use crate::base::{Cpu, Pid, Tid};
use crate::perf_data::{RingOwner, TimeConvRecord, attr_flag, attr_offset};

/// A sysfs with one PMU, whose files are given as `PATH=TEXT`.
fn sysfs(pmu: &str, files: &str) -> TempDir {
    let sys = TempDir::new().unwrap();
    for (name, text) in files.split_whitespace().filter_map(|file| file.split_once('=')) {
        let path = sys.path().join("bus/event_source/devices").join(pmu).join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }
    sys
}

fn skylake() -> TempDir {
    let formats = "pt=config:0 cyc=config:1 mtc=config:9 tsc=config:10 noretcomp=config:11 ptw=config:12 \
                   branch=config:13 mtc_period=config:14-17 cyc_thresh=config:19-22 psb_period=config:24-27";
    let formats: String = formats.split_whitespace().map(|format| format!("format/{format} ")).collect();
    let caps = "caps/mtc=1 caps/mtc_periods=249 caps/psb_cyc=1 caps/psb_periods=3f caps/ptwrite=0";
    sysfs("intel_pt", &format!("type=8 max_nonturbo_ratio=31 {formats} {caps}"))
}

/// CPU 0 has an ETMv4 unit without a return stack, and CPU 1 an ETE unit. CPU 2 has none.
fn arm_board() -> TempDir {
    let unit = |cpu, idr0, devarch| {
        format!(
            "cpu{cpu}/trcidr/trcidr0={idr0} cpu{cpu}/trcidr/trcidr1=0x4100f420 cpu{cpu}/trcidr/trcidr2=0x1088 \
             cpu{cpu}/trcidr/trcidr8=0x0 cpu{cpu}/mgmt/trcauthstatus=0x88 cpu{cpu}/mgmt/trcdevarch={devarch}"
        )
    };
    let formats = "format/cycacc=config:12 format/contextid=config:14 format/contextid1=config:14 \
                   format/timestamp=config:4-7 format/retstack=config:29 format/sinkid=config2:0-31 \
                   format/configid=config2:32-63 events/autofdo=configid=0x77 sinks/tmc_etr0=0xabc";
    let units = [unit(0, "0x28000ca1", "0x47724a13"), unit(1, "0x28000ea1", "0x47705a13")].join(" ");
    sysfs("cs_etm", &format!("type=9 {formats} {units} cpu1/ts_source=1"))
}

fn of_command() -> RecordScope {
    let cpus = vec![Cpu(0), Cpu(1), Cpu(2)];
    RecordScope { online: cpus.clone(), cpus, pids: vec![Pid(7)], threads: vec![Tid(7)], ..RecordScope::default() }
}

fn of_cpus() -> RecordScope {
    RecordScope { pids: Vec::new(), threads: Vec::new(), ..of_command() }
}

fn per_thread() -> RecordScope {
    RecordScope { is_per_thread: true, ..of_command() }
}

/// Adds a tracefs with the tracepoints `irq:entry` and `irq:exit`.
fn with_tracepoints(sys: TempDir) -> TempDir {
    for (name, id) in [("entry", "11"), ("exit", "12")] {
        let folder = sys.path().join("kernel/tracing/events/irq").join(name);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("id"), id).unwrap();
        fs::write(folder.join("format"), format!("name: {name}\n")).unwrap();
    }
    sys
}

fn plan(sys: &TempDir, scope: &RecordScope, events: &str) -> Result<RecordPlan, String> {
    plan_with(RecordOptions::default(), sys, scope, events)
}

fn plan_with(options: RecordOptions, sys: &TempDir, scope: &RecordScope, events: &str) -> Result<RecordPlan, String> {
    let events = if events.is_empty() { Vec::new() } else { EventSpec::parse_list(events)? };
    RecordPlan::new(&RecordOptions { events, ..options }, scope, sys.path()).map_err(|it| it.to_string())
}

fn filtering(filters: &[&str]) -> RecordOptions {
    RecordOptions { filters: filters.iter().map(ToString::to_string).collect(), ..RecordOptions::default() }
}

fn in_snapshot_mode() -> RecordOptions {
    RecordOptions { snapshot: Some(SnapshotMode::OnDemand), ..RecordOptions::default() }
}

#[test]
fn intel_pt_gets_the_usual_terms_and_is_described_by_masks() {
    let sys = skylake();
    let plan = plan(&sys, &of_command(), "").unwrap();
    let event = &plan.events[0].event;
    assert_eq!((event.pmu_type, event.config, event.modifiers()), (8, 0x300_e601, "u".into()));
    assert_ne!(plan.events[1].event.flags & attr_flag::CONTEXT_SWITCH, 0);

    let time = TimeConvRecord { shift: 31, multiplier: 700, zero: 5, short_counter: None };
    let (_, words) = plan.trace.unwrap().describe(&of_command(), Some(time)).unwrap();
    assert_eq!(words[..12], [8, 31, 700, 5, 1, 0x400, 0x800, 2, 0, 1, 0x200, 0x3_c000]);
    assert_eq!(words[14..], [2, 31, 0, 0]);
}

#[test]
fn with_kcore_the_patches_of_all_tasks_are_recorded_once() {
    let (sys, events) = (skylake(), EventSpec::parse_list("intel_pt//").unwrap());
    let options = RecordOptions { events, kcore: true, ..RecordOptions::default() };
    let plan = RecordPlan::new(&options, &of_command(), sys.path()).unwrap();
    let listeners: Vec<_> = plan.events.iter().filter(|it| it.event.flags & attr_flag::TEXT_POKE != 0).collect();
    let [listener] = listeners[..] else { panic!("{} events get the records", listeners.len()) };
    assert_eq!(listener.role, super::plan::EventRole::KernelChanges);
    assert_eq!(listener.event.flags & (attr_flag::DISABLED | attr_flag::INHERIT), 0);
}

#[test]
fn coresight_terms_sinks_and_registers_come_from_sysfs() {
    let sys = arm_board();
    let plan = plan(&sys, &of_command(), "cs_etm/cycacc,autofdo,@tmc_etr0/k").unwrap();
    let event = &plan.events[0].event;
    assert_eq!(event.config, 1 << 12 | 1 << 14 | 1 << 4);
    assert_eq!(event.attr[64..72], 0x77_0000_0abc_u64.to_le_bytes());
    assert_eq!((plan.events[0].cpus.len(), plan.events[1].cpus.len()), (2, 3));

    let (_, words) = plan.trace.unwrap().describe(&of_command(), None).unwrap();
    let configr = 1 << 4 | 1 << 6 | 1 << 11;
    let etm4 = [0x4040_4040_4040_4040, 0, 8, configr, 0x10, 0x2800_0ca1, 0x4100_f420, 0x1088, 0, 0x88, u64::MAX];
    let ete = [0x5050_5050_5050_5050, 1, 9, configr, 0x12, 0x2800_0ea1, 0x4100_f420, 0x1088, 0, 0x88, 0x4770_5a13, 1];
    assert_eq!(words, [&[2, 9 << 32 | 2, 0][..], &etm4, &ete].concat());
}

#[test]
fn thread_ids_and_timestamps_are_added_only_where_wanted() {
    let config = |scope, events| plan(&arm_board(), &scope, events).unwrap().events[0].event.config;
    assert_eq!(config(per_thread(), "cs_etm//u"), 0);
    assert_eq!(config(of_command(), "cs_etm/timestamp=0/u"), 1 << 14);
}

#[test]
fn a_default_that_a_unit_lacks_is_left_out() {
    let sys = arm_board();
    fs::write(sys.path().join("bus/event_source/devices/cs_etm/cpu1/trcidr/trcidr2"), "0x8").unwrap();
    assert_eq!(plan(&sys, &of_command(), "cs_etm//u").unwrap().events[0].event.config, 1 << 4);
}

#[test]
fn events_wait_for_a_commands_exec_and_follow_its_children_unless_each_thread_has_a_ring() {
    use attr_flag::{ENABLE_ON_EXEC, INHERIT};
    let before_exec = RecordScope { starts_at_exec: true, ..of_command() };
    for (scope, flags) in
        [(before_exec, ENABLE_ON_EXEC | INHERIT), (of_command(), INHERIT), (per_thread(), 0), (of_cpus(), 0)]
    {
        for planned in plan(&arm_board(), &scope, "").unwrap().events {
            assert_eq!(planned.event.flags & (ENABLE_ON_EXEC | INHERIT), flags);
        }
    }
    let rings =
        |scope: RecordScope| Vec::from_iter(scope.targets(&[Cpu(1)], false).iter().map(|it| (it.thread, it.ring)));
    assert_eq!(rings(of_command()), [(Some(Tid(7)), RingOwner::Cpu(Cpu(1)))]);
    assert_eq!(rings(per_thread()), [(Some(Tid(7)), RingOwner::Thread(Tid(7)))]);
    assert_eq!(rings(of_cpus()), [(None, RingOwner::Cpu(Cpu(1)))]);
}

#[test]
fn the_side_band_is_of_all_cpus_and_has_what_decoding_the_events_needs() {
    use attr_flag::{CONTEXT_SWITCH, KSYMBOL, TEXT_POKE};
    let sys = with_tracepoints(arm_board());
    for (scope, events, flags) in [
        (RecordScope { cpus: vec![Cpu(1)], ..of_cpus() }, "cs_etm//u", CONTEXT_SWITCH),
        (of_command(), "cs_etm//k", CONTEXT_SWITCH | KSYMBOL | TEXT_POKE),
        (per_thread(), "cs_etm//u", 0),
        (of_command(), "irq:exit", KSYMBOL),
    ] {
        let side_band = plan(&sys, &scope, events).unwrap().events.pop().unwrap();
        assert_eq!(side_band.event.flags & (CONTEXT_SWITCH | KSYMBOL | TEXT_POKE), flags, "{events}");
        assert_eq!(side_band.cpus, scope.online);
    }
}

#[test]
fn a_ring_wakes_the_recorder_at_a_quarter_unless_it_is_overwritten() {
    let watermarks = |options| {
        let options = RecordOptions { buffers: "1M,8M".parse().unwrap(), ..options };
        let attr = plan_with(options, &arm_board(), &of_command(), "").unwrap().events.remove(0).event.attr;
        [attr_offset::WAKEUP_WATERMARK, attr_offset::AUX_WATERMARK]
            .map(|at| u32::from_le_bytes(attr[at..at + 4].try_into().unwrap()))
    };
    assert_eq!(watermarks(RecordOptions::default()), [256 << 10, 2 << 20]);
    assert_eq!(watermarks(in_snapshot_mode()), [256 << 10, 0]);
}

#[test]
fn a_decoder_is_told_how_the_trace_was_collected() {
    for (sys, snapshot_at, head_wraps) in [(arm_board(), 2, false), (skylake(), 8, true)] {
        let trace = plan_with(in_snapshot_mode(), &sys, &of_command(), "").unwrap().trace.unwrap();
        assert_eq!((trace.describe(&of_command(), None).unwrap().1[snapshot_at], trace.head_wraps()), (1, head_wraps));
    }
    let sys = skylake();
    for (scope, switches_and_per_cpu) in [(of_cpus(), [3, 1]), (per_thread(), [0, 0])] {
        let (_, words) = plan(&sys, &scope, "").unwrap().trace.unwrap().describe(&scope, None).unwrap();
        assert_eq!([words[7], words[9]], switches_and_per_cpu);
    }
    let trace = plan_with(filtering(&["start 0x1000"]), &sys, &of_cpus(), "").unwrap().trace.unwrap();
    let (_, words) = trace.describe(&of_cpus(), None).unwrap();
    assert_eq!(words[16..], [12, u64::from_le_bytes(*b"start 0x"), u64::from_le_bytes(*b"1000\0\0\0\0"), 0]);
}

#[test]
fn each_filter_goes_to_its_kind_of_event_and_a_tracepoint_is_opened_once() {
    let sys = with_tracepoints(arm_board());
    let options = filtering(&["irq > 1", "filter 0x1000 / 8", "irq < 9"]);
    let plan = plan_with(options, &sys, &of_command(), "irq:exit,cs_etm//k,irq:e*").unwrap();
    let filters: Vec<_> = plan.events.iter().map(|planned| planned.filter.as_deref()).collect();
    let both = Some("(irq > 1) && (irq < 9)");
    assert_eq!(filters, [Some("filter 0x1000/0x8"), both, both, None]);

    for (options, events, message) in [
        (filtering(&["filter 0x1000 / 8"]), "irq:exit", "an address filter is for trace"),
        (filtering(&["irq > 1"]), "cs_etm//u", "a filter for trace starts with"),
        (in_snapshot_mode(), "irq:exit", "-S is for trace"),
    ] {
        assert!(plan_with(options, &sys, &of_command(), events).err().unwrap().contains(message), "{message}");
    }
}

#[test]
fn what_cannot_be_recorded_is_named() {
    for (sys, events, message) in [
        (skylake(), "cs_etm//u", "no cs_etm PMU"),
        (skylake(), "intel_pt/ptw/u", "lacks 'ptw'"),
        (skylake(), "intel_pt/mtc_period=4/", "one of [0, 3, 6, 9] for 'mtc_period'"),
        (skylake(), "intel_pt/mtc_period=16/", "does not fit"),
        (skylake(), "intel_pt/retstack/", "has no term 'retstack'"),
        (skylake(), "sched:sched_switch", "tracefs is not mounted"),
        (skylake(), "cycles", "neither trace"),
        (arm_board(), "cs_etm/retstack/", "CPU 0 lacks 'retstack'"),
        (arm_board(), "cs_etm/@etf/", "no sink 'etf'; there are: tmc_etr0"),
        (arm_board(), "cs_etm//u,cs_etm//k", "only one"),
        (sysfs("msr", "type=7"), "", "neither CoreSight nor Intel PT"),
    ] {
        let error = plan(&sys, &of_command(), events).err().unwrap();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_refusal_names_the_least_change_to_the_paranoia() {
    let plan = plan(&arm_board(), &of_command(), "cs_etm//").unwrap();
    assert!(
        explain::permission(&plan.events[0], false, Some(2))
            .contains("modifier u, or run `sysctl kernel.perf_event_paranoid=1`")
    );
    assert!(explain::permission(&plan.events[0], true, Some(2)).contains("paranoid=0"));
    assert!(explain::permission(&plan.events[0], false, Some(1)).contains("security policy"));
}

#[test]
fn buffer_sizes_are_pages_or_bytes_rounded_up() {
    let pages = Some(4 * rustix::param::page_size());
    assert_eq!("3,5M".parse(), Ok(BufferSizes { records: pages, trace: Some(8 << 20) }));
    assert_eq!(",128k".parse(), Ok(BufferSizes { records: None, trace: Some(128 << 10) }));
    assert!(["0", "1X", "M", "99999999999999G"].iter().all(|text| text.parse::<BufferSizes>().is_err()));
}

/// A ring that a test writes, as the kernel would.
struct MadeRing {
    bytes: Vec<u8>,
    head: u64,
    tail: Cell<u64>,
    counts_wraps: bool,
}

impl MadeRing {
    fn new(counts_wraps: bool) -> Self {
        Self { bytes: vec![0; 8], head: 0, tail: Cell::new(0), counts_wraps }
    }

    fn write(&mut self, text: &str) -> &Self {
        for byte in text.bytes() {
            self.bytes[self.head as usize % 8] = byte;
            self.head += 1;
        }
        self
    }
}

impl RingMemory for MadeRing {
    fn size(&self) -> usize {
        self.bytes.len()
    }

    fn head(&self) -> u64 {
        if self.counts_wraps { self.head } else { self.head % 8 }
    }

    fn set_tail(&self, tail: u64) {
        self.tail.set(tail);
    }

    fn copy(&self, offset: usize, len: usize, out: &mut Vec<u8>) {
        out.extend(&self.bytes[offset..offset + len]);
    }
}

/// What each of a series of reads gives, as `POSITION:TEXT`, when the texts are written before them.
fn reads(mut ring: MadeRing, texts: &[&str], read: fn(&mut RingReader, &MadeRing, &mut Vec<u8>) -> u64) -> Vec<String> {
    let mut reader = RingReader::default();
    let read = |text: &&str| {
        let mut bytes = Vec::new();
        let position = read(&mut reader, ring.write(text), &mut bytes);
        format!("{position}:{}", String::from_utf8(bytes).unwrap())
    };
    texts.iter().map(read).collect()
}

#[test]
fn a_drained_ring_gives_each_byte_once_across_its_end() {
    assert_eq!(
        reads(MadeRing::new(true), &["abcde", "", "fghijklm"], RingReader::drain),
        ["0:abcde", "5:", "5:fghijklm"]
    );
    let mut ring = MadeRing::new(true);
    RingReader::default().drain(ring.write("abc"), &mut Vec::new());
    assert_eq!(ring.tail.get(), 3);
}

#[test]
fn a_snapshot_has_the_newest_bytes_oldest_first() {
    let texts = ["abc", "de", "fghijklmnop", "qr"];
    assert_eq!(reads(MadeRing::new(true), &texts, RingReader::take), ["0:abc", "3:de", "8:ijklmnop", "16:qr"]);
    let without_count = reads(MadeRing::new(false), &texts, RingReader::take_without_count);
    assert_eq!(without_count, ["0:abc", "3:de", "8:ijklmnop", "18:klmnopqr"]);
    assert_eq!(reads(MadeRing::new(false), &["abcdefghijk"], RingReader::take_without_count), ["3:defghijk"]);
}

#[test]
fn only_executable_mappings_are_described() {
    let maps =
        b"400000-401000 r--p 00000000 fe:01 12    /bin/app\n401000-403000 r-xp 00001000 fe:01 12      /opt/my app\n\
                 7f00-8f00 rwxp 00000000 00:00 0 \n";
    let found: Vec<_> =
        tasks::code_mappings(Pid(1), maps).map(|it| (it.start.0, it.len, it.file_offset, it.path)).collect();
    assert_eq!(found, [(0x40_1000, 0x2000, 0x1000, &b"/opt/my app"[..]), (0x7f00, 0x1000, 0, b"//anon")]);
}

const PROGRAM: &str = "fixtures/sort/sysroot/usr/bin/sort";

#[test]
fn an_address_filter_takes_functions_by_name() {
    let path = fs::canonicalize(PROGRAM).unwrap();
    let translated =
        |filter: &str| address_filter::translate(&format!("{filter} @ {PROGRAM}")).map_err(|it| format!("{it:#}"));
    assert_eq!(translated("start main"), Ok(format!("start 0x600@{}", path.display())));
    assert_eq!(translated("tracestop main / 8"), Ok(format!("stop 0x600/0x8@{}", path.display())));
    assert!(translated("filter main").unwrap().starts_with("filter 0x600/0x"));
    assert_eq!(translated("filter main / main"), translated("filter main"));
    assert!(translated("filter absent").unwrap_err().contains("no function 'absent'"));

    let refusal = |filter: &str| format!("{:#}", address_filter::translate(filter).unwrap_err());
    assert!(refusal("filter not_in_any_kernel").contains("without `@ FILE`"));
    let folder = TempDir::new().unwrap();
    let spaced = folder.path().join("my app");
    fs::copy(PROGRAM, &spaced).unwrap();
    assert!(refusal(&format!("filter main @ {}", spaced.display())).contains("a space"));
}

#[test]
fn code_that_lies_far_apart_is_copied_as_separate_segments() {
    let kallsyms =
        "400000 T _text\n400800 T _etext\n400900 D data\n7fff00000010 t bpf_prog_1\t[bpf]\n7fff00000090 d end\n";
    let ranges = joined(KernelSymbols::parse(kallsyms.into()).functions().map(|(_, range)| range));
    assert_eq!(ranges, [0x40_0000..0x40_1000, 0x7fff_0000_0000..0x7fff_0000_1000]);

    let (file, mut copy) = (fs::File::open(PROGRAM).unwrap(), Vec::new());
    copy_ranges(&file, &[0x40_0010..0x40_0020, 0x40_0600..0x40_0608, ranges[1].clone()], &mut copy).unwrap();
    let original = fs::read(PROGRAM).unwrap();
    let segments = object::File::parse(&*copy).unwrap();
    let segments: Vec<_> = segments.segments().map(|it| (it.address(), it.data().unwrap())).collect();
    assert_eq!(segments, [(0x40_0010, &original[0x10..0x20]), (0x40_0600, &original[0x600..0x608])]);
}
