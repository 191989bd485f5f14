//! Runs a recording from its start to its end.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Resource, Rlimit, Signal};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR2};

use super::kcore::Kcore;
use super::output::ClearedPath;
use super::plan::{EventRole, RecordPlan};
use super::rings::OpenRings;
use super::scope::RecordScope;
use super::writer::RecordingWriter;
use super::{RecordOptions, SnapshotMode};
use crate::base::Escaped;
use crate::platform::recording::HeldCommand;

/// How long records may wait in a ring that is not filling. The reader of a pipe wants them soon.
const FILE_PATIENCE: Duration = Duration::from_secs(1);
const PIPE_PATIENCE: Duration = Duration::from_millis(100);

/// What came of a recording.
#[derive(Default)]
pub struct RecordSummary {
    pub trace_bytes: u64,
    pub samples: u64,
    pub snapshots: u64,
    /// How many records the kernel dropped because a ring was full.
    pub lost_records: u64,
    /// How often the kernel said that trace was lost because its ring was full.
    pub full_trace_buffers: u64,
    /// How often trace could not be started at all, as when its sink is busy.
    pub failed_starts: u64,
    pub has_trace_event: bool,
    /// Whether the kernel was recorded, but its addresses are hidden from this user.
    pub lacks_kernel_addresses: bool,
    /// Where what had the output's name is now.
    pub kept_old: Option<PathBuf>,
    /// How the command ended, unless the recorder ended it.
    pub command_status: Option<ExitStatus>,
}

/// The signals that steer a recording. Each also ends the wait for the rings.
struct RecorderSignals {
    stop: Arc<AtomicBool>,
    snapshot: Arc<AtomicBool>,
    wake: UnixStream,
}

impl RecorderSignals {
    fn catch() -> io::Result<Self> {
        let (wake, waker) = UnixStream::pair()?;
        wake.set_nonblocking(true)?;
        let signals = Self { stop: Arc::default(), snapshot: Arc::default(), wake };
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&signals.stop))?;
        }
        signal_hook::flag::register(SIGUSR2, Arc::clone(&signals.snapshot))?;
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGUSR2, SIGCHLD] {
            signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
        }
        Ok(signals)
    }
}

/// The recorded command, which is ended if it outlives the recording.
struct RunningCommand(Child);

impl Drop for RunningCommand {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _already_gone = rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), Signal::TERM);
        }
    }
}

fn hold_command(options: &RecordOptions) -> Result<Option<HeldCommand>> {
    let Some((program, arguments)) = options.command.split_first() else { return Ok(None) };
    let mut command = Command::new(program);
    command.args(arguments);
    if options.output.is_none() {
        // What the command prints must stay out of the recording.
        command.stdout(io::stderr());
    }
    Ok(Some(HeldCommand::start(command).context("cannot start the command")?))
}

/// Records until the command or the processes end, the time is up, or a signal says to stop.
pub fn record(options: &RecordOptions) -> Result<RecordSummary> {
    let held = hold_command(options)?;
    let signals = RecorderSignals::catch()?;
    // The command has been forked, so it keeps the limit that it would have had.
    let most_files = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _keeps_the_limit =
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files });

    let scope = RecordScope::new(options, held.as_ref().map(|held| held.pid))?;
    let mut plan = RecordPlan::new(options, &scope, Path::new("/sys"))?;
    let kcore = options.kcore.then(Kcore::open).transpose()?;
    let rings = OpenRings::open(&mut plan, &scope)?;
    let cleared = options.output.as_deref().map(ClearedPath::new).transpose()?;
    let (mut recorder, command) = match ActiveRecording::start(options, &plan, &scope, rings, signals, held) {
        Ok(started) => started,
        Err(error) => {
            // A mistyped command must not cost the user the earlier recording.
            cleared.into_iter().for_each(ClearedPath::undo);
            return Err(error);
        }
    };
    let kept_old = cleared.and_then(|cleared| cleared.kept_old);
    let cannot_write = || cannot_write(options);
    let ran = recorder.run(command).with_context(cannot_write);

    recorder.stop(*ran.as_ref().unwrap_or(&None)).with_context(cannot_write)?;
    let (summary, bpf) = recorder.writer.finish(recorder.rings.lost_records()).with_context(cannot_write)?;
    // The events must still be open. When the last one closes, the kernel patches its code for them out again.
    if let (Some(kcore), Some(folder)) = (kcore, &options.output) {
        kcore.save(&folder.join("kcore_dir"), bpf.code()).context("cannot save the kernel's code")?;
    }
    Ok(RecordSummary { kept_old, command_status: ran?, ..summary })
}

fn cannot_write(options: &RecordOptions) -> String {
    format!("cannot write {}", Escaped::path(options.output.as_deref().unwrap_or(Path::new("the output"))))
}

/// A recording under way.
struct ActiveRecording<'o> {
    options: &'o RecordOptions,
    rings: OpenRings,
    /// For each event, whether its thread and all that this started have exited.
    hung_up: Vec<bool>,
    writer: RecordingWriter,
    signals: RecorderSignals,
}

impl<'o> ActiveRecording<'o> {
    /// Starts the output, enables the events, and lets the command run.
    fn start(
        options: &'o RecordOptions,
        plan: &RecordPlan,
        scope: &RecordScope,
        rings: OpenRings,
        signals: RecorderSignals,
        held: Option<HeldCommand>,
    ) -> Result<(Self, Option<RunningCommand>)> {
        let mut writer = RecordingWriter::start(options, plan, scope, &rings).with_context(|| cannot_write(options))?;
        if !scope.starts_at_exec {
            // What starts or is mapped from now on gets a record from the kernel, so nothing falls between.
            rings.enable(EventRole::SideBand)?;
        }
        writer.describe_present(plan, scope).with_context(|| cannot_write(options))?;
        if !scope.starts_at_exec {
            rings.enable(EventRole::Tracepoint)?;
            rings.enable(EventRole::Trace)?;
        }
        let cannot_run = || format!("cannot run {}", Escaped::path(options.command[0].as_ref()));
        let command = held.map(|held| held.release().map(RunningCommand).with_context(cannot_run)).transpose()?;
        // The recording does not wait for an event that outlives the recorded threads.
        let hung_up = rings.events.iter().map(|event| event.role == EventRole::KernelChanges).collect();
        Ok((Self { options, hung_up, rings, writer, signals }, command))
    }

    /// Returns how the command ended, if it did.
    fn run(&mut self, mut command: Option<RunningCommand>) -> io::Result<Option<ExitStatus>> {
        let deadline = self.options.duration.and_then(|duration| Instant::now().checked_add(duration));
        let patience = if self.options.output.is_some() { FILE_PATIENCE } else { PIPE_PATIENCE };
        let next_flush = || self.options.flush_interval.and_then(|interval| Instant::now().checked_add(interval));
        let mut flush_at = next_flush();
        loop {
            let until = [deadline, flush_at].into_iter().flatten().fold(Instant::now() + patience, Instant::min);
            self.wait(until.saturating_duration_since(Instant::now()))?;
            let status = command.as_mut().map(|command| command.0.try_wait()).transpose()?.flatten();
            let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= Instant::now());
            let are_gone = command.is_none() && !self.hung_up.contains(&false);
            if status.is_some() || are_gone || is_due(deadline) || self.signals.stop.load(Ordering::Relaxed) {
                return Ok(status);
            }
            let wants_snapshot =
                self.signals.snapshot.swap(false, Ordering::Relaxed) && self.options.snapshot.is_some();
            if wants_snapshot || is_due(flush_at) {
                self.rings.disable(EventRole::Trace)?;
                self.writer.collect(&mut self.rings, wants_snapshot, false)?;
                self.rings.enable(EventRole::Trace)?;
                flush_at = next_flush();
            } else {
                self.writer.collect(&mut self.rings, false, true)?;
            }
        }
    }

    /// Sleeps until a ring has filled to its watermark, a thread has exited, or a signal has come.
    fn wait(&mut self, longest: Duration) -> io::Result<()> {
        let living = || (0..self.hung_up.len()).filter(|&index| !self.hung_up[index]);
        let mut watched: Vec<_> =
            living().map(|index| PollFd::new(&self.rings.events[index].open, PollFlags::IN)).collect();
        watched.push(PollFd::new(&self.signals.wake, PollFlags::IN));
        match rustix::event::poll(&mut watched, Timespec::try_from(longest).ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let exited: Vec<_> =
            living().zip(&watched).filter(|(_, it)| it.revents().contains(PollFlags::HUP)).map(|it| it.0).collect();
        exited.into_iter().for_each(|index| self.hung_up[index] = true);
        let _nothing_came = (&self.signals.wake).read(&mut [0; 64]);
        Ok(())
    }

    /// Disables the events, and empties the rings for the last time.
    fn stop(&mut self, status: Option<ExitStatus>) -> io::Result<()> {
        for role in [EventRole::Trace, EventRole::Tracepoint, EventRole::SideBand, EventRole::KernelChanges] {
            self.rings.disable(role)?;
        }
        let has_crashed = status.is_some_and(|status| status.code().is_none());
        let saves_snapshot = self.options.snapshot.is_some_and(|mode| {
            let was_asked = self.signals.snapshot.load(Ordering::Relaxed);
            mode == SnapshotMode::AlwaysAtExit || has_crashed || was_asked || self.writer.summary.snapshots == 0
        });
        self.writer.collect(&mut self.rings, saves_snapshot, false)
    }
}
