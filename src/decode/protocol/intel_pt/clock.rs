//! Works out the time-stamp counter (TSC) from the timing packets.
//!
//! A TSC packet states it. MTC packets count on from there, in ticks of the crystal clock. CYC packets count core cycles
//! between those, whose length is known only afterwards:
//!
//! ```text
//! CYC MTC   CYC TNT   CYC TIP   CYC MTC
//!     |<------- 400 cycles -------->|      The two MTCs say how long a cycle was.
//! ```
//!
//! So elements that follow such an MTC are held back until the next. Where none comes, a cycle is as long as the last
//! CBR packet says.

use super::packet::TimingPacket;
use crate::base::IntelPtConfig;
use crate::decode::element::{ClockReading, Element, ElementSink, FlowEvent};

/// How many elements wait for the next MTC. The usual period has a few dozen.
const MOST_HELD: usize = 4096;

/// Cycles that seem this much longer than the CBR packet says include a time in which the core was stopped.
const SLOWEST_CYCLES: f64 = 1.25;

/// Keeps the time, and passes elements on, each after the reading that it has.
#[derive(Clone, Debug, PartialEq)]
pub struct PtClock {
    config: IntelPtConfig,
    /// What the last TSC packet said.
    stated: Option<u64>,
    crystal: Option<Crystal>,
    core_ratio: u8,
    /// `None` until a CYC packet has come just before an MTC or a TSC packet.
    cycle_base: Option<CycleBase>,
    follows_cyc: bool,
    /// What has changed since the last element.
    unreported: Option<ClockReading>,
    /// The elements that wait for the next MTC, each with the cycles from the base to it.
    held: Option<Vec<(Element, u64)>>,
}

/// The crystal clock, as of the last MTC or TMA packet.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Crystal {
    /// The TSC at the last MTC boundary before the TMA packet.
    origin: u64,
    /// MTC periods since then.
    periods: u64,
    last_payload: u8,
    /// The bits of that which are known. With a long period, a TMA packet does not have them all.
    known_bits: u8,
}

/// A time that cycles are counted from.
#[derive(Clone, Copy, Debug, PartialEq)]
struct CycleBase {
    tsc: u64,
    cycles: u64,
}

impl CycleBase {
    /// The sum is in floating point so that the estimate is rounded as perf's is. That costs a tick or two.
    fn time(self, ticks_per_cycle: f64) -> u64 {
        (self.tsc as f64 + self.cycles as f64 * ticks_per_cycle) as u64
    }
}

impl PtClock {
    pub fn new(config: IntelPtConfig) -> Self {
        Self {
            config,
            stated: None,
            crystal: None,
            core_ratio: 0,
            cycle_base: None,
            follows_cyc: false,
            unreported: None,
            held: None,
        }
    }

    /// Passes on all that it holds, and forgets the time.
    pub fn finish(&mut self, sink: &mut dyn ElementSink) {
        self.release(sink);
        *self = Self::new(self.config);
    }

    /// Says that a packet of another kind came.
    #[inline]
    pub fn pass_packet(&mut self) {
        self.follows_cyc = false;
    }

    /// Says that CYC packets were lost.
    pub fn lose_cycles(&mut self, sink: &mut dyn ElementSink) {
        self.release(sink);
        self.cycle_base = None;
    }

    /// Cycles are reported only while `is_tracing`.
    pub fn take(&mut self, packet: TimingPacket, is_tracing: bool, sink: &mut dyn ElementSink) {
        match packet {
            TimingPacket::Tsc(low_bits) => {
                let tsc = self.whole_tsc(low_bits);
                self.lose_cycles(sink);
                self.stated = Some(tsc);
                self.crystal = None;
                self.set(tsc);
            }
            TimingPacket::Tma { crystal, fast_counter } => self.crystal = self.aligned(crystal, fast_counter),
            TimingPacket::Mtc(payload) => self.take_mtc(payload, sink),
            TimingPacket::Cyc(cycles) => self.take_cycles(cycles, is_tracing),
            TimingPacket::Cbr(ratio) if ratio != self.core_ratio => {
                self.release(sink);
                // The cycles so far had the old length.
                let now = self.estimate();
                self.cycle_base = now.map(|tsc| CycleBase { tsc, cycles: 0 }).or(self.cycle_base);
                self.core_ratio = ratio;
            }
            TimingPacket::Cbr(_) => {}
        }
        self.follows_cyc = matches!(packet, TimingPacket::Cyc(_));
    }

    /// Whether no cycles have been counted since the last TSC packet, and no reading waits.
    #[inline]
    pub fn counts_only_mtcs(&self) -> bool {
        self.passes_on_at_once() && self.cycle_base.is_none() && !self.follows_cyc
    }

    /// Passes an MTC packet's time on without waiting for the next element.
    pub fn take_mtc_at_once(&mut self, payload: u8, sink: &mut dyn ElementSink) {
        self.take_mtc(payload, sink);
        if let Some(tsc) = self.unreported.take().and_then(|reading| reading.tsc) {
            sink.push(Element::Timestamp(tsc));
        }
    }

    /// The value with these low 56 bits that is nearest to the recording's own reading.
    fn whole_tsc(&self, low_bits: u64) -> u64 {
        let recent = self.config.recent_tsc;
        let distance = (low_bits.wrapping_sub(recent) << 8).cast_signed() >> 8;
        recent.checked_add_signed(distance).unwrap_or(low_bits)
    }

    fn set(&mut self, tsc: u64) {
        self.unreported.get_or_insert_default().tsc = Some(tsc);
        if self.follows_cyc {
            self.cycle_base = Some(CycleBase { tsc, cycles: 0 });
        }
    }

    fn tsc_ticks(&self, crystal_ticks: u64) -> Option<u64> {
        let scaled = u128::from(crystal_ticks) * u128::from(self.config.tsc_ratio_numerator);
        Some(scaled.checked_div(self.config.tsc_ratio_denominator.into())? as u64)
    }

    fn aligned(&self, crystal: u16, fast_counter: u16) -> Option<Crystal> {
        let shift = self.config.mtc_period? & 0xf;
        let since_boundary = self.tsc_ticks(u64::from(crystal) % (1 << shift))? + u64::from(fast_counter);
        Some(Crystal {
            origin: self.stated?.wrapping_sub(since_boundary),
            periods: 0,
            last_payload: (crystal >> shift) as u8,
            known_bits: (u16::MAX >> shift) as u8,
        })
    }

    fn take_mtc(&mut self, payload: u8, sink: &mut dyn ElementSink) {
        let (Some(crystal), Some(shift)) = (&mut self.crystal, self.config.mtc_period) else { return };
        // A payload that has not changed has gone all the way round.
        crystal.periods +=
            u64::from(payload.wrapping_sub(crystal.last_payload).wrapping_sub(1) & crystal.known_bits) + 1;
        crystal.last_payload = payload;
        crystal.known_bits = u8::MAX;
        let Crystal { origin, periods, .. } = *crystal;
        let Some(tsc) = self.tsc_ticks(periods << (shift & 0xf)).map(|ticks| origin.wrapping_add(ticks)) else {
            return;
        };
        if self.follows_cyc {
            self.calibrate(tsc);
            self.release(sink);
            self.held = Some(Vec::new());
        } else {
            // The next CYC packet also counts cycles from before this one, so the base stays.
            self.release(sink);
        }
        self.set(tsc);
    }

    fn take_cycles(&mut self, cycles: u64, is_tracing: bool) {
        if let Some(base) = &mut self.cycle_base {
            base.cycles = base.cycles.saturating_add(cycles);
        }
        let estimate = self.estimate();
        let reading = self.unreported.get_or_insert_default();
        reading.tsc = reading.tsc.max(estimate);
        if is_tracing {
            reading.cycles = reading.cycles.saturating_add(u32::try_from(cycles).unwrap_or(u32::MAX));
        }
    }

    fn nominal_ticks_per_cycle(&self) -> Option<f64> {
        let nominal = self.config.max_nonturbo_ratio;
        (self.core_ratio > 0 && nominal > 0).then(|| f64::from(nominal) / f64::from(self.core_ratio))
    }

    fn estimate(&self) -> Option<u64> {
        Some(self.cycle_base?.time(self.nominal_ticks_per_cycle()?))
    }

    /// Corrects the readings that are held, now that their cycles are known to have ended at `end`.
    fn calibrate(&mut self, end: u64) {
        let Some(base) = self.cycle_base.filter(|base| base.cycles > 0 && base.tsc <= end) else { return };
        let ticks_per_cycle = (end - base.tsc) as f64 / base.cycles as f64;
        if self.nominal_ticks_per_cycle().is_some_and(|nominal| ticks_per_cycle > nominal * SLOWEST_CYCLES) {
            return;
        }
        for (element, cycles) in self.held.iter_mut().flatten() {
            if let Element::Flow(FlowEvent::Clock(reading)) = element {
                reading.tsc = Some(CycleBase { cycles: *cycles, ..base }.time(ticks_per_cycle));
            }
        }
    }

    /// Passes on what is held, with the readings that it has, and holds no more.
    pub fn release(&mut self, sink: &mut (impl ElementSink + ?Sized)) {
        self.held.take().into_iter().flatten().for_each(|(element, _)| sink.push(element));
    }

    /// Whether the next element needs no reading before it, and is not held.
    #[inline(always)]
    pub fn passes_on_at_once(&self) -> bool {
        self.unreported.is_none() && self.held.is_none()
    }

    /// Passes an element on, in due course.
    #[inline(always)]
    pub fn emit(&mut self, element: Element, sink: &mut (impl ElementSink + ?Sized)) {
        if self.passes_on_at_once() {
            sink.push(element);
        } else {
            self.emit_timed(element, sink);
        }
    }

    #[inline(never)]
    fn emit_timed(&mut self, element: Element, sink: &mut (impl ElementSink + ?Sized)) {
        let reading = self.unreported.take().map(|reading| Element::Flow(FlowEvent::Clock(reading)));
        let elements = reading.into_iter().chain([element]);
        let Some(held) = &mut self.held else { return elements.for_each(|element| sink.push(element)) };
        let cycles = self.cycle_base.map_or(0, |base| base.cycles);
        held.extend(elements.map(|element| (element, cycles)));
        if held.len() >= MOST_HELD {
            self.release(sink);
        }
    }
}
