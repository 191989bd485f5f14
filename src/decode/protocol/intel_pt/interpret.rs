//! Says what packets mean: which belong together, and which FUP stands for an interrupt.

use std::mem;

use super::clock::PtClock;
use super::fast_path;
use super::packet::{PtPacket, TimingPacket, TransactionState};
use super::parse::PtParser;
use crate::base::{Address, ExceptionClass, IntelPtConfig};
use crate::decode::element::{Element, ElementSink, FlowEvent, Gap, TipGroup, TntBits, TntGroup};
use crate::decode::protocol::cursor::{PacketCursor, Stop};
use crate::decode::protocol::engine::Interpreter;
use crate::isa::{Isa, Target};
use crate::platform::with_newer_instructions;

/// Turns Intel PT's packets into elements.
#[derive(Clone, Debug, PartialEq)]
pub struct PtInterpreter {
    phase: PtPhase,
    next_fup: FupMeaning,
    /// `None` for 16-bit code.
    isa: Option<Isa>,
    is_in_guest: bool,
    /// The TNT bits that no element has yet.
    gathered: TntGroup,
    clock: PtClock,
}

/// What the last packets leave to be expected.
#[derive(Clone, Copy, Debug, PartialEq)]
enum PtPhase {
    /// Between PSB and PSBEND, with the address of the FUP that says that tracing is on.
    Status(Option<Address>),
    Tracing,
    /// A FUP gave this address, and a TIP or a TIP.PGD will say where execution went from there.
    AfterFup(Address, ExceptionClass),
    Disabled,
    AfterOverflow,
}

/// What the next FUP stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum FupMeaning {
    Interrupt,
    Abort,
    /// It only gives the address of the packet before it.
    Location,
}

impl PtInterpreter {
    /// The stream gives it what follows a PSB first.
    pub fn new(config: IntelPtConfig) -> Self {
        Self::with_clock(PtClock::new(config))
    }

    fn with_clock(clock: PtClock) -> Self {
        Self {
            phase: PtPhase::Status(None),
            next_fup: FupMeaning::Interrupt,
            isa: Some(Isa::X86_64),
            is_in_guest: false,
            gathered: TntGroup::EMPTY,
            clock,
        }
    }

    /// The instruction set of the code that runs, or why that is not followed.
    #[inline]
    fn followed_isa(&self) -> Result<Isa, Gap> {
        match self.isa {
            _ if self.is_in_guest => Err(Gap::Guest),
            Some(isa) if cfg!(feature = "x86") => Ok(isa),
            _ => Err(Gap::UnsupportedState),
        }
    }

    #[inline(always)]
    fn gather(&mut self, bits: TntBits, sink: &mut (impl ElementSink + ?Sized)) {
        if self.gathered.bits.count() + bits.count() > TntBits::MOST {
            self.emit_gathered(sink);
        }
        self.gathered.bits = self.gathered.bits.followed_by(bits);
        self.gathered.last_packet_bits = bits.count() as u8;
    }

    #[inline(never)]
    fn emit_gathered(&mut self, sink: &mut (impl ElementSink + ?Sized)) {
        if !self.gathered.bits.is_empty() {
            self.clock.emit(Element::Tnt(mem::replace(&mut self.gathered, TntGroup::EMPTY)), sink);
        }
    }

    #[inline(always)]
    fn emit_with_target(&mut self, target: Target, sink: &mut (impl ElementSink + ?Sized)) {
        let group = TntGroup { target: Some(target), ..mem::replace(&mut self.gathered, TntGroup::EMPTY) };
        self.clock.emit(Element::Tnt(group), sink);
    }

    /// Reads TNT and TIP packets in bulk, for as long as nothing else comes.
    #[inline(never)]
    fn read_groups(&mut self, parser: &mut PtParser, cursor: &mut PacketCursor, isa: Isa, sink: &mut impl ElementSink) {
        let none = TipGroup { bits: TntBits::EMPTY, target: Address(0), last_packet_bits: 0 };
        let mut groups = [none; fast_path::BATCH];
        loop {
            let mut rest = cursor.rest();
            let len = with_newer_instructions(
                #[inline(always)]
                || fast_path::read(&mut rest, &mut parser.last_ip, &mut self.gathered, &mut groups),
            );
            if rest.len() < cursor.left() {
                self.clock.pass_packet();
                *cursor = PacketCursor::new(rest);
            }
            sink.push_tip_groups(&mut groups[..len], isa);
            if len < groups.len() {
                return;
            }
        }
    }

    fn emit(&mut self, event: FlowEvent, sink: &mut dyn ElementSink) {
        self.emit_gathered(sink);
        self.clock.emit(Element::Flow(event), sink);
    }

    fn emit_gap(&mut self, gap: Gap, sink: &mut dyn ElementSink) {
        self.emit(FlowEvent::End, sink);
        self.clock.emit(Element::Gap(gap), sink);
    }

    /// Emits an event about an address, or a gap if the code there is not followed.
    fn emit_at(&mut self, address: Address, event: impl FnOnce(Target) -> FlowEvent, sink: &mut dyn ElementSink) {
        match self.followed_isa() {
            Ok(isa) => self.emit(event(Target { address, isa }), sink),
            Err(gap) => self.emit_gap(gap, sink),
        }
    }

    /// Takes a FUP that no TIP followed as saying only how far execution got.
    fn settle_fup(&mut self, sink: &mut dyn ElementSink) {
        if let PtPhase::AfterFup(address, _) = self.phase {
            self.phase = PtPhase::Tracing;
            self.emit_at(address, FlowEvent::Reached, sink);
        }
    }

    /// Starts on a TIP or a TIP.PGD, which completes the FUP before it.
    fn complete_fup(&mut self, next: PtPhase, sink: &mut dyn ElementSink) {
        self.end_status(sink);
        self.next_fup = FupMeaning::Interrupt;
        if let PtPhase::AfterFup(address, class) = mem::replace(&mut self.phase, next) {
            self.emit(FlowEvent::Interrupt { before: address, class }, sink);
        }
    }

    fn end_status(&mut self, sink: &mut dyn ElementSink) {
        let PtPhase::Status(address) = self.phase else { return };
        self.next_fup = FupMeaning::Interrupt;
        self.phase = if address.is_some() { PtPhase::Tracing } else { PtPhase::Disabled };
        match address {
            Some(address) => self.emit_at(address, |target| FlowEvent::Sync(Some(target)), sink),
            None => self.emit(FlowEvent::Sync(None), sink),
        }
    }

    fn take_fup(&mut self, address: Address, sink: &mut dyn ElementSink) {
        self.settle_fup(sink);
        match (self.phase, mem::replace(&mut self.next_fup, FupMeaning::Interrupt)) {
            (PtPhase::Status(_), _) => self.phase = PtPhase::Status(Some(address)),
            (PtPhase::Disabled, _) => {}
            (PtPhase::AfterOverflow, _) | (_, FupMeaning::Location) => {
                self.phase = PtPhase::Tracing;
                self.emit_at(address, FlowEvent::Reached, sink);
            }
            (_, FupMeaning::Interrupt) => self.phase = PtPhase::AfterFup(address, ExceptionClass::Interrupt),
            (_, FupMeaning::Abort) => self.phase = PtPhase::AfterFup(address, ExceptionClass::TransactionAbort),
        }
    }
}

impl Interpreter for PtInterpreter {
    type Parser = PtParser;

    fn interpret(&mut self, packet: PtPacket, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        match packet {
            PtPacket::Pad => return Ok(()),
            // The bits on both sides then make one path, which is likely to be remembered.
            PtPacket::Timing(TimingPacket::Mtc(payload))
                if self.phase == PtPhase::Tracing && self.clock.counts_only_mtcs() && !sink.needs_every_timestamp() =>
            {
                self.clock.take_mtc_at_once(payload, sink);
                return Ok(());
            }
            PtPacket::Timing(timing) => {
                self.emit_gathered(sink);
                self.clock.take(timing, self.phase != PtPhase::Disabled, sink);
                return Ok(());
            }
            PtPacket::Psb => {
                self.settle_fup(sink);
                self.emit_gathered(sink);
                self.phase = PtPhase::Status(None);
                self.is_in_guest = false;
            }
            PtPacket::PsbEnd => self.end_status(sink),
            PtPacket::Tnt(bits) => {
                self.end_status(sink);
                self.settle_fup(sink);
                self.gather(bits, sink);
            }
            PtPacket::Tip(address) => {
                self.complete_fup(PtPhase::Tracing, sink);
                match self.followed_isa() {
                    Ok(isa) => self.emit_with_target(Target { address, isa }, sink),
                    Err(gap) => self.emit_gap(gap, sink),
                }
            }
            PtPacket::Enable(address) => {
                self.settle_fup(sink);
                self.complete_fup(PtPhase::Tracing, sink);
                self.emit_at(address, FlowEvent::Start, sink);
            }
            PtPacket::Disable(address) => {
                self.complete_fup(PtPhase::Disabled, sink);
                let target = address.zip(self.followed_isa().ok()).map(|(address, isa)| Target { address, isa });
                self.emit(FlowEvent::Stop(target), sink);
                // The core may now sleep, so the next MTC says nothing of the cycles so far.
                self.clock.release(sink);
            }
            PtPacket::Fup(Some(address)) => self.take_fup(address, sink),
            PtPacket::Fup(None) => self.next_fup = FupMeaning::Interrupt,
            PtPacket::ExecutionMode(bits) => {
                self.isa =
                    [(64, Isa::X86_64), (32, Isa::X86_32)].into_iter().find(|mode| mode.0 == bits).map(|mode| mode.1);
                self.next_fup = FupMeaning::Location;
            }
            PtPacket::Transaction(TransactionState::Aborted) => self.next_fup = FupMeaning::Abort,
            PtPacket::Transaction(_) | PtPacket::Other { has_fup: true, .. } => self.next_fup = FupMeaning::Location,
            PtPacket::Paging { is_guest, .. } => self.is_in_guest = is_guest,
            PtPacket::Overflow => {
                self.settle_fup(sink);
                self.emit_gap(Gap::Overflow, sink);
                self.clock.lose_cycles(sink);
                self.phase = PtPhase::AfterOverflow;
            }
            PtPacket::Other { has_fup: false, .. } => {}
        }
        self.clock.pass_packet();
        Ok(())
    }

    #[inline]
    fn fast_path(&mut self, parser: &mut PtParser, cursor: &mut PacketCursor, sink: &mut impl ElementSink) {
        let is_plain = self.phase == PtPhase::Tracing && self.next_fup == FupMeaning::Interrupt;
        if fast_path::can_start(cursor.rest())
            && is_plain
            && parser.is_outside_block()
            && self.clock.passes_on_at_once()
            && let Ok(isa) = self.followed_isa()
        {
            self.read_groups(parser, cursor, isa, sink);
        }
    }

    fn flush(&mut self, sink: &mut dyn ElementSink) {
        self.emit_gathered(sink);
    }

    fn finish(&mut self, sink: &mut dyn ElementSink) {
        self.settle_fup(sink);
        self.emit(FlowEvent::End, sink);
        self.clock.finish(sink);
        *self = Self::with_clock(self.clock.clone());
    }
}
