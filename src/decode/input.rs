//! A recording made ready to decode.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use super::follow::{CodeSource, FollowerConfig, ThreadSource, Timing, TraceClock};
use super::patches::KernelPatches;
use crate::base::{Architecture, RecordTime};
use crate::code::Program;
use crate::input::{Recording, TimeConversion, UnitId};
use crate::process::Interval;
use crate::queue::{Order, PacketPool};

/// The choices that change how trace is read.
#[derive(Clone, Copy, Debug, Default)]
pub struct DecodeOptions {
    /// Take timestamps for kernel time, whatever the recording says.
    pub trust_timestamps: bool,
    /// How many bytes of trace one job decodes. The output does not depend on it.
    pub piece_size: Option<NonZeroUsize>,
}

/// A recording with its code: all that the decoder reads.
pub struct DecodeInput {
    pub recording: Recording,
    pub program: Program,
    pub(super) options: DecodeOptions,
    pub(super) spares: Arc<PacketPool>,
    /// Worked out when a follower first needs kernel code.
    pub(super) patches: OnceLock<KernelPatches>,
    /// For each fragment, the time of the one before it in its ring.
    fragment_starts: Vec<RecordTime>,
    has_timestamps: bool,
    has_kernel_time: bool,
    /// What turns timestamps that are not kernel time into an estimate of it.
    estimated_time: Option<TimeConversion>,
    timing: Timing,
}

impl DecodeInput {
    pub fn new(recording: Recording, program: Program, options: DecodeOptions) -> Self {
        let mut ring_times = Vec::new();
        let fragment_starts = recording.fragments.iter().map(|fragment| {
            let ring = fragment.ring.0 as usize;
            ring_times.resize(ring_times.len().max(ring + 1), RecordTime(0));
            std::mem::replace(&mut ring_times[ring], fragment.moment).min(fragment.moment)
        });
        let has_timestamps = recording.units.iter().any(|unit| unit.protocol.has_timestamps());
        let counts_kernel_time = options.trust_timestamps || recording.units.iter().all(|unit| unit.counts_kernel_time);
        Self {
            program,
            fragment_starts: fragment_starts.collect(),
            has_timestamps,
            has_kernel_time: has_timestamps && counts_kernel_time,
            estimated_time: None,
            spares: Arc::default(),
            patches: OnceLock::new(),
            timing: Timing::Exact,
            recording,
            options,
        }
    }

    /// Leaves out the timestamps that only a sample would need.
    #[must_use]
    pub fn without_sample_times(mut self) -> Self {
        self.timing = Timing::EventsOnly;
        self
    }

    /// Has timestamps that are not kernel time converted all the same. They still say nothing of threads and mappings.
    #[must_use]
    pub fn with_estimated_time(mut self, conversion: TimeConversion) -> Self {
        self.estimated_time = Some(conversion);
        self
    }

    /// Whether timestamp packets hold nanoseconds, be they kernel time or an estimate of it.
    pub fn has_time(&self) -> bool {
        self.has_kernel_time || self.estimated_time.is_some()
    }

    pub fn has_timestamps(&self) -> bool {
        self.has_timestamps
    }

    /// Whether timestamp packets hold nanoseconds of kernel time.
    pub fn has_kernel_time(&self) -> bool {
        self.has_kernel_time
    }

    pub(super) fn has_return_stacks(&self) -> bool {
        self.recording.units.iter().any(|unit| unit.protocol.has_return_stack())
    }

    /// The truest order that the trace allows. A thread's ring of CoreSight trace is in order as it is.
    pub fn natural_order(&self) -> Order {
        let is_coresight = self.recording.architecture() == Architecture::Arm;
        let is_per_thread = is_coresight && self.recording.fragments.iter().any(|fragment| fragment.per_thread);
        let by_time = self.has_timestamps && !is_per_thread && !self.recording.recorder.is_bare_metal();
        if by_time { Order::Time } else { Order::Fragments }
    }

    pub(super) fn setting(&self, fragment_index: usize, unit: UnitId) -> FollowerConfig<'_> {
        let (recording, fragment) = (&self.recording, &self.recording.fragments[fragment_index]);
        let unit = &recording.units[unit.0 as usize];
        let protocol = &unit.protocol;
        let tid = fragment.thread.map(|(_, tid)| tid).filter(|tid| tid.0 >= 0);
        // The registers can promise thread IDs that never come: in a PID namespace the driver leaves them off.
        let assumed = tid.filter(|_| fragment.per_thread || !self.program.history.has_switches());
        let threads = match assumed {
            _ if protocol.has_thread_in_vmid() && !recording.recorder.is_bare_metal() => ThreadSource::Vmid(assumed),
            _ if protocol.has_context_id() => ThreadSource::ContextId(assumed),
            Some(tid) => ThreadSource::Fixed(tid),
            None => ThreadSource::Switches,
        };
        // Only the patches of an Arm kernel can be worked out.
        let knows_patches = protocol.architecture() == Architecture::Arm;
        let clock = match (protocol.has_timestamps(), self.has_kernel_time) {
            (false, _) => TraceClock::None,
            (true, false) => match self.estimated_time {
                None => TraceClock::Counter,
                conversion => TraceClock::Kernel { conversion, dates_records: false },
            },
            (true, true) => {
                TraceClock::Kernel { conversion: recording.time_conversion, dates_records: recording.has_time }
            }
        };
        FollowerConfig {
            program: &self.program,
            cpu: unit.cpu,
            protocol,
            has_return_stack: protocol.has_return_stack(),
            clock,
            timing: self.timing,
            interval: Interval { first: self.fragment_starts[fragment_index], last: fragment.moment },
            threads,
            traces_user: recording.trace_modifiers.contains('u') || !recording.trace_modifiers.contains('k'),
            ring_owner: tid.filter(|_| fragment.per_thread),
            // On bare metal, the only record is of a kernel that the user gave.
            kernel: (!recording.recorder.is_bare_metal() || !recording.side_band.is_empty())
                .then_some(self as _)
                .filter(|_| knows_patches),
            code_source: if recording.recorder.is_bare_metal() { CodeSource::Dumps } else { CodeSource::Mappings },
        }
    }
}
