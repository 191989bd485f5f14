//! Makes fragments of trace out of AUX and AUXTRACE records.
//!
//! The two are matched by their offsets in the ring, and the file's AUXTRACE index is not used. In a ring without AUX
//! records, each buffer is a fragment. Trace that no AUX record marks is decoded, and reported.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::aux_records::{AnnouncedTrace, OFFSET_BIAS, SavedTrace};
use super::ring::{self, BufferSequence, BufferSlice, Ring};
use super::units::Topology;
use crate::base::{Pid, SharedBytes, Tid};
use crate::input::{Defect, Fragment, Recording, RingId};
use crate::perf_data::RingOwner;
use crate::perf_data::aux_flag::{COLLISION, OVERWRITE, PARTIAL, RAW, TRUNCATED};

const FRAME_SIZE: u64 = crate::base::FRAME_LEN as u64;
/// What the kernel pads a raw buffer with: ETE's Ignore packet.
const RAW_PADDING: u8 = 0x70;

/// A ring, and the AUX records that mark it.
struct RingWithRecords<'a> {
    owner: RingOwner,
    /// The thread that its first AUXTRACE record names.
    tid: Tid,
    ring: Ring,
    aux_records: Vec<&'a AnnouncedTrace>,
}

/// How a recording's rings were set up.
#[derive(Clone, Copy, Debug)]
pub(super) struct RingSetup {
    pub is_snapshot: bool,
    pub is_system_wide: bool,
    /// Whether trace without any AUX record is taken to be raw.
    pub expects_raw: bool,
}

/// How many bytes of trace were lost in each way, and how often tracing could not start.
#[derive(Default)]
struct LostTrace {
    missing: u64,
    unannounced: u64,
    undescribed: u64,
    full_buffers: u64,
    not_enabled: u64,
}

/// Makes the fragments of one recording.
struct Assembler<'a> {
    setup: RingSetup,
    topology: &'a mut Topology,
    /// With the place in the file that orders them.
    fragments: Vec<(u64, Fragment)>,
    losses: LostTrace,
}

/// Puts the fragments, and what was lost of them, into `recording`.
pub(super) fn assemble(
    aux_records: &[AnnouncedTrace],
    traces: Vec<SavedTrace>,
    mut setup: RingSetup,
    topology: &mut Topology,
    recording: &mut Recording,
) {
    setup.is_snapshot |= !aux_records.is_empty() && aux_records.iter().all(|aux| aux.has(OVERWRITE));
    let mut assembler = Assembler { setup, topology, fragments: Vec::new(), losses: LostTrace::default() };
    for (ring, number) in assembler.sort_into_rings(aux_records, traces).iter().zip(0..) {
        assembler.read_ring(RingId(number), ring);
    }
    let Assembler { mut fragments, losses, .. } = assembler;
    // The file has ring after ring, so only time shows the order in which a shared sink was read.
    fragments.sort_by_key(|(place, fragment)| (fragment.moment, *place));
    recording.fragments = fragments.into_iter().map(|(_, fragment)| fragment).collect();
    let defects = [
        (losses.missing, Defect::MissingTrace { bytes: losses.missing }),
        (losses.unannounced, Defect::UnannouncedTrace { bytes: losses.unannounced }),
        (losses.undescribed, Defect::UndescribedTrace { bytes: losses.undescribed }),
        (losses.full_buffers, Defect::FullBuffer { count: losses.full_buffers }),
        (losses.not_enabled, Defect::NotEnabled { count: losses.not_enabled }),
    ];
    recording.defects.extend(Defect::that_happened(defects));
}

fn len(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

/// An AUX record, with the sequence of buffers that holds some of its trace.
struct LocatedAux<'a> {
    sequence: usize,
    aux: &'a AnnouncedTrace,
    gap_before: bool,
}

impl Assembler<'_> {
    fn sort_into_rings<'a>(
        &mut self,
        aux_records: &'a [AnnouncedTrace],
        traces: Vec<SavedTrace>,
    ) -> Vec<RingWithRecords<'a>> {
        let mut rings: Vec<RingWithRecords<'_>> = Vec::new();
        let mut by_owner = FxHashMap::default();
        for trace in traces.into_iter().filter(|trace| !trace.buffer.bytes.is_empty()) {
            let owner = trace.cpu.map_or(RingOwner::Thread(trace.tid), RingOwner::Cpu);
            let index = *by_owner.entry(owner).or_insert_with(|| {
                rings.push(RingWithRecords { owner, tid: trace.tid, ring: Ring::default(), aux_records: Vec::new() });
                rings.len() - 1
            });
            rings[index].ring.add(trace.buffer, self.setup.is_snapshot);
        }
        for aux in aux_records {
            if aux.is_failure_to_enable() {
                self.losses.not_enabled += 1;
                continue;
            }
            self.losses.full_buffers += u64::from(aux.range.is_empty() && aux.has(TRUNCATED));
            let owners = [aux.thread.map(|(_, tid)| RingOwner::Thread(tid)), aux.cpu.map(RingOwner::Cpu)];
            // A record that does not say whose it is can only be the one ring's.
            let only_ring = || match &rings[..] {
                [ring] => owners[usize::from(matches!(ring.owner, RingOwner::Cpu(_)))].is_none().then_some(0),
                _ => None,
            };
            match owners.iter().flatten().find_map(|owner| by_owner.get(owner).copied()).or_else(only_ring) {
                Some(index) => rings[index].aux_records.push(aux),
                None => self.miss(len(&aux.range)),
            }
        }
        rings
    }

    /// Counts trace that is not in the file. In snapshot mode, that is what the user asked for.
    fn miss(&mut self, bytes: u64) {
        if !self.setup.is_snapshot {
            self.losses.missing = self.losses.missing.saturating_add(bytes);
        }
    }

    fn located<'a>(&mut self, ring: &RingWithRecords<'a>) -> Vec<LocatedAux<'a>> {
        let mut located = Vec::with_capacity(ring.aux_records.len());
        let mut gap_before = false;
        for &aux in &ring.aux_records {
            if let Some(sequence) = ring.ring.sequence_with(&aux.range, aux.place) {
                located.push(LocatedAux { sequence, aux, gap_before: std::mem::take(&mut gap_before) });
            } else {
                gap_before |= !aux.range.is_empty() || aux.has(TRUNCATED);
                self.miss(len(&aux.range));
            }
        }
        located.sort_by_key(|entry| (entry.sequence, entry.aux.range.start));
        located
    }

    fn read_ring(&mut self, id: RingId, ring: &RingWithRecords<'_>) {
        let located = self.located(ring);
        let mut rest = &located[..];
        for (index, sequence) in ring.ring.sequences.iter().enumerate() {
            let (own, later) = rest.split_at(rest.partition_point(|entry| entry.sequence == index));
            rest = later;
            let mut read_to = 0;
            for (place, entry) in own.iter().enumerate() {
                let whole = &entry.aux.range;
                // Records that overlap are damaged, and the size is the likelier culprit.
                let end = own.get(place + 1).map_or(whole.end, |next| whole.end.min(next.aux.range.start));
                self.read_unannounced(id, ring, sequence, read_to..whole.start, Some(entry.aux.place));
                let slices: SmallVec<[_; 2]> = sequence.slices(whole.start..end).collect();
                let kept = self.read(id, ring, entry.aux, &slices, entry.gap_before);
                self.miss(len(whole) - kept);
                read_to = end;
            }
            self.read_unannounced(id, ring, sequence, read_to..u64::MAX, None);
        }
    }

    /// Reads what no AUX record marks, buffer by buffer, unless it is padding. It goes before the
    /// AUX record at `next_place`, which marks what follows it.
    fn read_unannounced(
        &mut self,
        id: RingId,
        ring: &RingWithRecords<'_>,
        sequence: &BufferSequence,
        gap: Range<u64>,
        next_place: Option<u64>,
    ) {
        let is_raw = ring.aux_records.first().map_or(self.setup.expects_raw, |aux| aux.has(RAW));
        // Frames are 16 bytes, and the kernel aligns raw fragments to 64.
        let least = if is_raw && !ring.aux_records.is_empty() { 64 } else { FRAME_SIZE };
        if len(&gap) < least {
            return;
        }
        let is_trace = |bytes: SharedBytes| bytes.iter().any(|&byte| byte != 0 && byte != RAW_PADDING);
        let slices: Vec<_> = sequence.slices(gap).filter(|slice| slice.bytes().is_some_and(is_trace)).collect();
        // A buffer ends where tracing stopped, but a snapshot's start is wherever the last one ended.
        let is_snapshot = self.setup.is_snapshot;
        for run in slices.chunk_by(|one, next| is_snapshot && one.touches(next)) {
            let (first, last) = (&run[0], &run[run.len() - 1]);
            let aux = AnnouncedTrace {
                place: next_place.map_or(last.buffer.place, |next| next.min(last.buffer.place)),
                moment: last.buffer.moment,
                range: first.range.start..last.range.end,
                flags: if is_raw { RAW } else { 0 },
                thread: None,
                cpu: None,
            };
            if len(&aux.range) >= least {
                let kept = self.read(id, ring, &aux, run, false);
                // In a ring with no AUX record at all, none is missing.
                self.losses.unannounced += if ring.aux_records.is_empty() { 0 } else { kept };
            }
        }
    }

    /// Makes a fragment of each unbroken run of `slices`, and returns how many bytes they had.
    fn read(
        &mut self,
        id: RingId,
        ring: &RingWithRecords<'_>,
        aux: &AnnouncedTrace,
        slices: &[BufferSlice<'_>],
        gap_before: bool,
    ) -> u64 {
        let (cpu, per_thread) = match ring.owner {
            RingOwner::Cpu(cpu) => (Some(cpu), false),
            RingOwner::Thread(_) => (aux.cpu, true),
        };
        let Some((sink, framing)) = self.topology.origin(cpu, aux.has(RAW)) else {
            let bytes = slices.iter().map(|slice| len(&slice.range)).sum();
            self.losses.undescribed += bytes;
            return bytes;
        };
        let thread = self.thread(ring, aux);
        let unit = if aux.has(RAW) { 1 } else { FRAME_SIZE };
        let (moment, first) = (aux.moment, self.fragments.len());
        let (mut read_to, mut kept) = (aux.range.start, 0);
        for run in slices.chunk_by(BufferSlice::touches) {
            let Some((range, parts)) = ring::whole_units(run, aux.range.start, unit) else { continue };
            let (offset, gap_before) = (range.start.wrapping_sub(OFFSET_BIAS), gap_before || range.start != read_to);
            let gap_after = false;
            let fragment =
                Fragment { ring: id, sink, framing, parts, offset, moment, thread, per_thread, gap_before, gap_after };
            self.fragments.push((aux.place, fragment));
            read_to = range.end;
            kept += len(&range);
        }
        if let Some((_, last)) = self.fragments[first..].last_mut() {
            last.gap_after = aux.has(TRUNCATED | PARTIAL | COLLISION) || read_to < aux.range.end;
        }
        kept
    }

    fn thread(&self, ring: &RingWithRecords<'_>, aux: &AnnouncedTrace) -> Option<(Pid, Tid)> {
        if self.setup.is_system_wide {
            return None;
        }
        let of_ring = || {
            let marked = ring.aux_records.first().and_then(|first| first.thread).filter(|&(_, tid)| tid == ring.tid);
            marked.or((ring.tid.0 > 0).then_some((Pid(ring.tid.0), ring.tid)))
        };
        aux.thread.or_else(of_ring)
    }
}
