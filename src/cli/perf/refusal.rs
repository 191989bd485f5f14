//! Refuses perf's other commands and options by name, and says what to use instead.
//!
//! These tables are consulted only for what the parser does not know, whose own hint would be a look-alike.

/// Options or commands of perf's, with spaces between them, and what to do instead.
type Refused = (&'static str, &'static str);

const LEAVE_OUT: &str = "leave it out";
const USE_PERF: &str = "`csdecode inject --itrace=... -o FILE` writes the samples for perf itself to read";

const COMMANDS: &[Refused] = &[
    ("buildid-cache", "--symdir finds binaries by build ID with no cache, and `csdecode archive` packs them"),
    ("evlist", "`csdecode script --header-only` lists the events"),
    ("stat top", "`csdecode report` counts the instructions of a recording"),
    ("timechart sched trace ftrace kwork", "`csdecode export --format perfetto` shows a recording on a timeline"),
    ("data", "`csdecode script --json` converts a recording"),
    ("version", "use `csdecode --version`"),
    ("config", "the only setting that is read is buildid.dir, for which there is also --buildid-dir"),
    (
        "bench c2c check daemon iostat kallsyms kmem kvm list lock mem probe test",
        "it decodes no trace; use perf itself",
    ),
];

/// By command. Those under `""` are refused in all.
const OPTIONS: &[(&str, &[Refused])] = &[
    (
        "record",
        &[
            ("-g --call-graph", "call stacks are worked out from the trace when it is decoded; leave it out"),
            ("-F --freq -c --count", "trace and tracepoints are recorded whole, and not sampled; leave it out"),
            ("-t --tid", "record the thread's process with -p, and choose the thread with --tid when decoding"),
            ("-z --compression-level", "compress the file afterwards; zstd, gzip and bzip2 are read as they are"),
            (
                "-T --timestamp --sample-cpu --switch-events --buildid-mmap --buildid-all",
                "what a decode needs is always recorded; leave it out",
            ),
            ("-N --no-buildid-cache", "no cache is written; leave it out"),
            ("--all-user --all-kernel", "end the event with u or k, as in -e cs_etm//u"),
            ("-q --quiet", "the notes go to standard error, which `2> /dev/null` drops"),
            (
                "-D --delay -G --cgroup -u --uid -k --clockid -i --no-inherit --overwrite --switch-output --threads",
                "record with perf itself, whose files are read too",
            ),
        ],
    ),
    (
        "script",
        &[
            (
                "-s --script -g --gen-script -l --list -L --Latency --dlfilter --dlarg --list-dlfilters",
                "no interpreter or plug-in is built in; pipe `csdecode script --json` into your program",
            ),
            ("--dump-unsorted-raw-trace", "use -D, which keeps the order of the file"),
            ("--xed", "use --insn-trace=disasm"),
            ("--graph-function --stop-bt", "use --call-trace with --symbols, or `csdecode export --format perfetto`"),
            ("-a --all-cpus", "every CPU is shown unless --cpu is given; leave it out"),
            ("-d --debug-mode", "`csdecode info` says what was lost"),
            ("--show-kernel-path", "-F +dsoff shows the kernel's path"),
            (
                "--show-namespace-events --show-cgroup-events --show-round-events --show-bpf-events --show-text-poke-events",
                "`csdecode dump` lists every record",
            ),
            ("--per-event-dump", "pick an event from the output, whose column or JSON member `event` names it"),
            ("--max-blocks", "--itrace=lN sets how many branches brstackinsn covers"),
            ("--merge-callchains", "deferred call chains are always merged; leave it out"),
        ],
    ),
    (
        "report",
        &[
            ("--header --header-only", "use `csdecode script --header-only`"),
            ("--stats", "`csdecode report -D` ends with the counts of the records"),
            ("--tasks --mmaps", "use `csdecode script --show-task-events --show-mmap-events`, or `csdecode info`"),
            (
                "-g --call-graph --children -G --inverted --max-stack --ignore-callees -p --parent -x --exclude-other \
                 --show-ref-call-graph -H --hierarchy",
                "without --itrace, `report` has inclusive counts; `csdecode export --format folded` has every stack",
            ),
            (
                "-b --branch-stack --branch-history --total-cycles",
                "`csdecode annotate` and `csdecode profile` count branches",
            ),
            (
                "-F --fields -t --field-separator -w --column-widths --pretty --show-total-period",
                "--sort chooses the columns, and --json is for programs",
            ),
            ("-T --threads", "use --sort tid"),
            ("--show-cpu-utilization --showcpuutilization", "use --sort el"),
            ("-d", "use --dsos"),
            ("--symbol-filter -U --hide-unresolved", "use --symbols or --dsos"),
            ("--socket-filter", "use --cpu"),
            ("--time-quantum --ns", "use --time"),
            ("--full-source-path", "without --itrace, --sort srcline shows the whole path"),
            ("--source --asm-raw --prefix --prefix-strip --percent-type", "use `csdecode annotate`"),
            (
                "--parallelism --latency --group --group-sort-idx --mem-mode --samples --percentage --raw-trace \
                 --disable-order --skip-empty",
                USE_PERF,
            ),
        ],
    ),
    (
        "inject",
        &[
            (
                "-b --build-ids --buildid-all -B --mmap2-buildids --mmap2-buildid-all --known-build-ids",
                "the recording's build IDs are kept; add others with `perf inject` first",
            ),
            (
                "--jit -s --sched-stat --vm-time-correlation --guest-data --convert-callchain --aslr",
                "only --itrace is injected; do this with `perf inject` first",
            ),
        ],
    ),
    (
        "diff",
        &[
            ("--stream", "use --first-divergence"),
            ("-D --dump-raw-trace", "use `csdecode report -D`"),
            ("-d", "use --dsos"),
            (
                "-b --baseline-only --compute -p --period -F --formula --cycles-hist -s --sort -t --field-separator -o \
                 --order --percentage --itrace",
                "`csdecode diff OLD NEW` compares each function's exact counts; --json gives all of them",
            ),
        ],
    ),
    (
        "annotate",
        &[
            ("-s", "name the function as the argument: `csdecode annotate FUNCTION`"),
            ("-d", "use --dsos"),
            ("-D --dump-raw-trace", "use `csdecode report -D`"),
            ("--prefix --prefix-strip", "use --source-dir"),
            (
                "--itrace -n --show-nr-samples --show-total-period --percent-type --percent-limit --source -l --print-line",
                "every instruction is shown with its line and its exact count; leave it out",
            ),
            (
                "--skip-missing --group --asm-raw --data-type --type-stat --insn-stat --skip-empty \
                 --code-with-type",
                USE_PERF,
            ),
        ],
    ),
    (
        "buildid-list",
        &[("--kernel -m --kernel-maps", "only a recording is read, never the running kernel; use perf itself")],
    ),
    (
        "archive",
        &[
            ("--all", "the folder always holds the recording too; leave it out"),
            ("--unpack", "give the tarball to --buildid-dir as it is"),
            ("--exclude-buildids", "only the binaries that the recording needs are packed; leave it out"),
        ],
    ),
    (
        "",
        &[
            (
                "-v --verbose --debug --debug-file -I --show-info",
                "`csdecode info` says what was found and what was lost",
            ),
            ("-q --quiet", "a run without losses is silent; leave it out"),
            ("--tui --gtk --stdio --stdio-color", "the output is always plain text; leave it out"),
            ("-p --paginate", "there is no pager"),
            (
                "--objdump --addr2line --addr2line-style --unwind-style -M --disassembler-style --exec-path",
                "no other program or unwinder is used; leave it out",
            ),
            ("-m --modules --demangle-kernel --ignore-vmlinux", LEAVE_OUT),
            ("--switch-on --switch-off --show-on-off-events", "use --time"),
            (
                "--guestmount --guestvmlinux --guestkallsyms --guestmodules --guest-code",
                "a guest's code is not decoded; use perf itself",
            ),
            ("--stitch-lbr", "--itrace=g gives whole call chains"),
        ],
    ),
];

/// The message for a command that csdecode lacks, if it is perf's.
pub fn of_command(name: &str) -> Option<String> {
    let (_, instead) = COMMANDS.iter().find(|(names, _)| names.split(' ').any(|known| known == name))?;
    Some(format!("perf's command `{name}` is not supported: {instead}"))
}

/// The message for an argument that a command lacks, if it is perf's. perf also takes `--no-` before a long option,
/// and the start of one.
pub fn of_option(command: &str, argument: &str) -> Option<String> {
    let option = argument.split('=').next()?;
    let affirmed = option.strip_prefix("--no-").map(|name| format!("--{name}"));
    let tables = OPTIONS.iter().filter(|(name, _)| [command, ""].contains(name)).flat_map(|(_, table)| *table);
    let known = tables.flat_map(|&(names, instead)| names.split_whitespace().map(move |name| (name, instead)));
    let is_abbreviation = |name: &str| option.len() > "--xy".len() && name.starts_with(option);
    let (name, instead) = (known.clone().find(|&(name, _)| name == option))
        .or_else(|| known.clone().find(|&(name, _)| affirmed.as_deref() == Some(name)).map(|_| (option, LEAVE_OUT)))
        .or_else(|| known.clone().find(|&(name, _)| is_abbreviation(name)))?;
    Some(format!("perf's option {name} is not supported: {instead}"))
}
