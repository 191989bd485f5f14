//! `csdecode record`.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::ArgGroup;

use super::search::SearchArgs;
use super::times::seconds;
use super::values::cpu_range;

/// Record trace or tracepoints on this machine, into a perf.data
#[derive(clap::Args)]
#[allow(dead_code, reason = "other hosts only parse the options")]
#[command(group(ArgGroup::new("scope").required(true).multiple(true).args(["command", "pid", "all_cpus", "cpu"])))]
#[command(after_help = "Examples:
  csdecode record -- ./app
  csdecode record -S -- ./app; csdecode postmortem
  csdecode record -a --kcore -e cs_etm//k --duration 1
  csdecode record -a -e 'sched:*' -o - | csdecode report -i - --interval 1")]
pub struct Args {
    /// cs_etm/TERMS/uk, intel_pt/TERMS/uk, or tracepoints as SYSTEM:NAME [default: the trace unit, in user mode]
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,

    /// Trace only some code, as with 'filter work @ ./app'; or an expression that the tracepoints must meet
    #[arg(long, value_name = "FILTER")]
    filter: Vec<String>,

    /// Record these running processes
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', conflicts_with = "all_cpus")]
    pid: Vec<i32>,

    /// Record all CPUs
    #[arg(short, long)]
    all_cpus: bool,

    /// Record only these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "LIST", value_delimiter = ',', value_parser = cpu_range)]
    cpu: Vec<RangeInclusive<u32>>,

    /// Give each thread a buffer, rather than each CPU; threads that start later are not recorded
    #[arg(long, conflicts_with_all = ["all_cpus", "cpu"])]
    per_thread: bool,

    /// The size of each buffer for records and for trace, such as 1M,64M or ,64M; a bare number counts pages
    #[arg(short, long, value_name = "SIZE[,SIZE]")]
    mmap_pages: Option<String>,

    /// Keep only the latest trace; save it on SIGUSR2 and after a crash, and with -Se always at the end
    #[arg(short = 'S', long, value_name = "e", num_args = 0..=1, default_missing_value = "")]
    snapshot: Option<String>,

    /// Stop after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,

    /// Pause the trace this often to empty its sink, for an ETR that gives it up only when it stops
    #[arg(long, value_name = "SECONDS", value_parser = seconds, conflicts_with = "snapshot")]
    flush_interval: Option<Duration>,

    /// Make the output a folder that also holds the kernel's code as it ran
    #[arg(long)]
    kcore: bool,

    /// Make the output a new folder that also holds the binaries, as the archive command does
    #[arg(long)]
    archive: bool,

    /// Where to write, or - for standard output; what is there already is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,

    /// The command to run; with -a, -C or -p it only says how long to record
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[cfg(not(all(
    any(target_os = "linux", target_os = "android"),
    any(target_arch = "aarch64", target_arch = "x86_64")
)))]
pub fn run(_: &Args, _: &SearchArgs) -> Result<()> {
    anyhow::bail!("recording needs Linux or Android, on AArch64 or x86-64; record there, and decode here")
}

#[cfg(all(any(target_os = "linux", target_os = "android"), any(target_arch = "aarch64", target_arch = "x86_64")))]
pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    use std::io::IsTerminal;

    use anyhow::{bail, ensure};

    use super::archive;
    use super::input::shown;
    use super::outcome::{Usage, note};
    use crate::base::Pid;
    use crate::diagnostics::recording::recording_notes;
    use crate::output::STANDARD_STREAM;
    use crate::record::{EventSpec, RecordOptions, SnapshotMode, record};

    let mut output = Some(args.output.clone()).filter(|path| path.as_os_str() != STANDARD_STREAM);
    if output.is_none() && (args.kcore || args.archive) {
        bail!(Usage("--kcore and --archive make a folder; name it with -o".into()));
    } else if output.is_none() && std::io::stdout().is_terminal() {
        bail!(Usage("a recording is not written to a terminal; pipe it into a command, or name a file with -o".into()));
    }
    if args.archive {
        ensure!(!args.output.exists(), "{} exists, and --archive makes a new folder", shown(&args.output));
        // If the recorder is killed or the archive fails, the recording stays under this name.
        output = Some(args.output.components().as_path().with_added_extension("recording"));
    }
    let events = args.event.iter().map(|list| EventSpec::parse_list(list)).collect::<Result<Vec<_>, _>>();
    let buffers = args.mmap_pages.as_deref().unwrap_or_default().parse();
    let options = RecordOptions {
        events: events.map_err(|reason| Usage(format!("-e: {reason}")))?.concat(),
        filters: args.filter.clone(),
        command: args.command.clone(),
        pids: args.pid.iter().copied().map(Pid).collect(),
        all_cpus: args.all_cpus,
        cpus: args.cpu.clone(),
        per_thread: args.per_thread,
        buffers: buffers.map_err(|reason| Usage(format!("-m: {reason}")))?,
        snapshot: match args.snapshot.as_deref() {
            None => None,
            Some("") => Some(SnapshotMode::OnDemand),
            Some("e") => Some(SnapshotMode::AlwaysAtExit),
            Some(other) => bail!(Usage(format!("-S takes only e, not '{other}'; put -- before the command"))),
        },
        duration: args.duration,
        flush_interval: args.flush_interval,
        kcore: args.kcore,
        is_folder: args.kcore || args.archive,
        output,
    };
    let summary = record(&options)?;
    let notes = |path| recording_notes(&summary, path).into_iter().for_each(note);
    let Some(recording) = options.output.as_deref().filter(|_| args.archive) else {
        notes(options.output.as_deref());
        return Ok(());
    };
    let archived = archive::complete(recording, &args.output, search);
    notes(Some(if archived.is_ok() { &args.output } else { recording }));
    archived
}
