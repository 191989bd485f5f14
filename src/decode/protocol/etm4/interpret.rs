//! What ETMv4 and ETE packets mean.

use std::mem;

use super::fast_path::{self, FastReader, LastRead};
use super::packet::{CodeAddress, Etm4Context, Etm4Packet, Etm4TraceInfo, ExceptionAddress, ExecutionState};
use super::speculation::{Speculation, SpeculativeElement};
use super::{Etm4Config, Etm4Parser};
use crate::decode::element::{Atoms, Element, ElementSink, ExceptionClass, ExceptionPlace, Gap, TracedException};
use crate::decode::protocol::cursor::{PacketCursor, Stop};
use crate::decode::protocol::engine;

/// The return address of an M-profile exception that is chained to the tail of another.
const TAIL_CHAIN: u64 = 0xffff_fffe;

/// What the next packets must supply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Expecting {
    /// Nothing means anything until a Trace Info.
    Info,
    /// The address at which a Q element ends.
    UntracedEnd {
        instructions: Option<u32>,
    },
    ExceptionAddress {
        number: u16,
        meaning: ExceptionAddress,
    },
    Anything,
}

/// Turns ETMv4 or ETE packets into elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Etm4Interpreter {
    config: Etm4Config,
    expecting: Expecting,
    /// Until a context gives it, addresses and atoms cannot be followed.
    state: Option<ExecutionState>,
    /// The last address, while nothing has run from it: a context can still change its instruction set.
    unused_address: Option<CodeAddress>,
    /// Final atoms that wait for more, so that the follower gets them in bulk.
    gathered: Atoms,
    speculation: Option<Speculation>,
}

impl engine::Interpreter for Etm4Interpreter {
    type Parser = Etm4Parser;

    fn interpret(&mut self, packet: Etm4Packet, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        if !matches!(packet, Etm4Packet::Atoms(_)) {
            flush(&mut self.gathered, sink);
        }
        match (self.expecting, packet) {
            (_, Etm4Packet::Overflow) => {
                self.finish(sink);
                sink.push(Element::Gap(Gap::Overflow));
                Ok(())
            }
            (_, Etm4Packet::TraceInfo(info)) => self.trace_info(info, sink),
            (Expecting::Info, _) => Ok(()),
            (Expecting::ExceptionAddress { number, meaning }, _) => self.in_exception(number, meaning, packet, sink),
            (Expecting::UntracedEnd { instructions }, _) => self.in_untraced(instructions, packet, sink),
            (Expecting::Anything, _) => self.in_flow(packet, sink),
        }
    }

    fn fast_path(&mut self, parser: &mut Etm4Parser, cursor: &mut PacketCursor, sink: &mut impl ElementSink) {
        let (Expecting::Anything, Some(state), None) = (self.expecting, self.state, &self.speculation) else { return };
        while fast_path::can_start(cursor) {
            let before = cursor.left();
            match state {
                ExecutionState::AArch32 => self.read_groups::<true>(parser, cursor, sink),
                ExecutionState::AArch64 => self.read_groups::<false>(parser, cursor, sink),
            }
            if cursor.left() == before {
                return;
            }
        }
    }

    fn flush(&mut self, sink: &mut dyn ElementSink) {
        flush(&mut self.gathered, sink);
    }

    fn finish(&mut self, sink: &mut dyn ElementSink) {
        flush(&mut self.gathered, sink);
        self.discard(sink);
        *self = Self::new(self.config);
    }
}

#[inline(always)]
fn gather(gathered: &mut Atoms, atoms: Atoms, sink: &mut (impl ElementSink + ?Sized)) {
    gathered.append(atoms, |oldest| sink.push(Element::Atoms(oldest)));
}

#[inline(always)]
fn flush(gathered: &mut Atoms, sink: &mut (impl ElementSink + ?Sized)) {
    if gathered.count > 0 {
        sink.push(Element::Atoms(mem::take(gathered)));
    }
}

impl Etm4Interpreter {
    pub fn new(config: Etm4Config) -> Self {
        let depth = config.speculation_depth();
        Self {
            config,
            expecting: Expecting::Info,
            state: None,
            unused_address: None,
            gathered: Atoms::default(),
            speculation: (depth > 0).then(|| Speculation::new(depth)),
        }
    }

    fn read_groups<const IS_AARCH32: bool>(
        &mut self,
        Etm4Parser { history, .. }: &mut Etm4Parser,
        cursor: &mut PacketCursor,
        sink: &mut impl ElementSink,
    ) {
        let (every_timestamp, earlier_time) = (sink.needs_every_timestamp(), history.time);
        let mut reader = FastReader::<IS_AARCH32>::new(cursor, history, self.gathered, every_timestamp);
        sink.read_atom_groups(&mut reader);
        match reader.finish(cursor, history, &mut self.gathered) {
            LastRead::Nothing => {}
            LastRead::Atoms => self.unused_address = None,
            LastRead::Address => self.unused_address = Some(history.addresses[0]),
        }
        if !every_timestamp && history.time != earlier_time {
            sink.push(Element::Timestamp(history.time));
        }
    }

    fn trace_info(&mut self, info: Etm4TraceInfo, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        if info.traces_transfers {
            engine::Interpreter::finish(self, sink);
            sink.push(Element::Gap(Gap::UnsupportedState));
            return Ok(());
        }
        if let (Expecting::Info, Some(speculation)) = (self.expecting, &mut self.speculation) {
            speculation.start(info.unresolved, sink)?;
        }
        self.expecting = Expecting::Anything;
        self.unused_address = None;
        self.emit(Element::ReturnStackFlush, sink)
    }

    fn in_flow(&mut self, packet: Etm4Packet, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        match packet {
            Etm4Packet::Atoms(atoms) => self.atoms(atoms, sink),
            Etm4Packet::Address(address, context) => {
                self.unused_address = None;
                context.map_or(Ok(()), |context| self.context(context, sink))?;
                self.address(address, sink)
            }
            Etm4Packet::Context(Some(context)) => self.context(context, sink),
            Etm4Packet::TraceOn => {
                self.unused_address = None;
                self.emit(Element::TraceOn, sink)
            }
            Etm4Packet::SourceAddress(address) => {
                self.emit_p0(self.state.map(|state| Element::SourceAddress(address.target(state).address)), sink)
            }
            Etm4Packet::Q { instructions, address } => {
                self.expecting = Expecting::UntracedEnd { instructions };
                self.unused_address = None;
                address
                    .map_or(Ok(()), |address| self.in_untraced(instructions, Etm4Packet::Address(address, None), sink))
            }
            Etm4Packet::Exception { number, address } => {
                self.expecting = Expecting::ExceptionAddress { number, meaning: address };
                self.unused_address = None;
                Ok(())
            }
            Etm4Packet::Reset => self.exception(0, ExceptionPlace::Unknown, sink),
            Etm4Packet::TransactionFailure => {
                let (class, place) = (ExceptionClass::Fault, ExceptionPlace::Unknown);
                self.emit(Element::Exception(TracedException { class, number: 0x18, place }), sink)
            }
            Etm4Packet::ExceptionReturn if self.config.is_microcontroller() => {
                self.emit_p0(Some(Element::ExceptionReturn), sink)
            }
            Etm4Packet::ExceptionReturn => self.emit(Element::ExceptionReturn, sink),
            Etm4Packet::FunctionReturn => self.emit_p0(None, sink),
            Etm4Packet::TransactionStart if self.config.transaction_start_is_p0() => self.emit_p0(None, sink),
            Etm4Packet::Timestamp { time, .. } => self.emit(Element::Timestamp(time), sink),
            Etm4Packet::CycleCount { cycles, commit } => {
                self.commit(commit, sink)?;
                // The count belongs to what was just committed, so it overtakes what is still held.
                cycles.into_iter().for_each(|cycles| sink.push(Element::Cycles(cycles)));
                Ok(())
            }
            Etm4Packet::Commit(count) => self.commit(count, sink),
            Etm4Packet::Correction { atoms, cancel, mispredict } => {
                self.atoms(atoms, sink)?;
                let speculation = self.speculation.as_mut().ok_or(Stop::Malformed)?;
                speculation.cancel(cancel, sink)?;
                if mispredict { speculation.mispredict() } else { Ok(()) }
            }
            Etm4Packet::Discard => {
                self.discard(sink);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Interprets a packet that follows an exception packet.
    fn in_exception(
        &mut self,
        number: u16,
        meaning: ExceptionAddress,
        packet: Etm4Packet,
        sink: &mut dyn ElementSink,
    ) -> Result<(), Stop> {
        match packet {
            Etm4Packet::Address(address, context) => {
                context.map_or(Ok(()), |context| self.context(context, sink))?;
                let reset = if self.config.is_microcontroller() { 1 } else { 0 };
                let place = match (self.state.map(|state| address.target(state)), meaning) {
                    (None, _) => ExceptionPlace::Unknown,
                    _ if number == reset => ExceptionPlace::Unknown,
                    (Some(target), _) if self.config.is_microcontroller() && target.address.0 == TAIL_CHAIN => {
                        ExceptionPlace::Here
                    }
                    (Some(target), ExceptionAddress::Return) => ExceptionPlace::Before(target.address),
                    (Some(target), ExceptionAddress::ReturnAndTarget) => ExceptionPlace::AtTarget(target),
                };
                self.exception(number, place, sink)
            }
            // In the place of an address, it says that the address is unknown.
            Etm4Packet::Ignore => self.exception(number, ExceptionPlace::Unknown, sink),
            _ => self.before_address(packet, sink),
        }
    }

    /// Interprets a packet that follows a Q packet.
    fn in_untraced(
        &mut self,
        instructions: Option<u32>,
        packet: Etm4Packet,
        sink: &mut dyn ElementSink,
    ) -> Result<(), Stop> {
        let Etm4Packet::Address(address, context) = packet else { return self.before_address(packet, sink) };
        let state = context.map(|context| context.state).or(self.state);
        self.expecting = Expecting::Anything;
        self.emit_p0(state.map(|state| Element::Untraced { instructions, next: address.target(state) }), sink)?;
        context.map_or(Ok(()), |context| self.context(context, sink))
    }

    /// Interprets a packet that comes where an address is due.
    fn before_address(&mut self, packet: Etm4Packet, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        match packet {
            Etm4Packet::Context(_)
            | Etm4Packet::Timestamp { .. }
            | Etm4Packet::TimestampMarker
            | Etm4Packet::CycleCount { .. }
            | Etm4Packet::Commit(_)
            | Etm4Packet::Event(_)
            | Etm4Packet::Ignore => self.in_flow(packet, sink),
            _ => Err(Stop::Malformed),
        }
    }

    fn exception(&mut self, number: u16, place: ExceptionPlace, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        // The numbers are the Exception packet's TYPE field in Arm IHI 0064, which differs for M-profile cores.
        let class = match (self.config.is_microcontroller(), number) {
            (false, 2) | (true, 11) => ExceptionClass::Call,
            (false, 3 | 10..=12 | 16..) | (true, 3..=7) => ExceptionClass::Fault,
            _ => ExceptionClass::Interrupt,
        };
        self.expecting = Expecting::Anything;
        self.emit_p0(Some(Element::Exception(TracedException { class, number, place })), sink)
    }

    fn atoms(&mut self, atoms: Atoms, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        self.unused_address = None;
        if let Some(speculation) = &mut self.speculation {
            for index in 0..atoms.count {
                speculation.push(SpeculativeElement::Atom { is_taken: atoms.bits >> index & 1 == 1 }, sink)?;
            }
        } else {
            gather(&mut self.gathered, atoms, sink);
        }
        Ok(())
    }

    fn address(&mut self, address: CodeAddress, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        self.unused_address = Some(address);
        self.state.map_or(Ok(()), |state| self.emit(Element::Address(address.target(state)), sink))
    }

    fn context(&mut self, context: Etm4Context, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        self.emit(Element::Context(context.traced), sink)?;
        let has_changed = self.state.replace(context.state) != Some(context.state);
        match self.unused_address {
            Some(address) if has_changed => self.address(address, sink),
            _ => Ok(()),
        }
    }

    fn commit(&mut self, count: u32, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        self.speculation.as_mut().map_or(Ok(()), |speculation| speculation.commit(count, sink))
    }

    fn discard(&mut self, sink: &mut dyn ElementSink) {
        self.unused_address = None;
        if let Some(speculation) = &mut self.speculation {
            speculation.discard(sink);
        }
    }

    fn emit(&mut self, element: Element, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        self.hold(SpeculativeElement::Dependent(element), sink)
    }

    fn emit_p0(&mut self, element: Option<Element>, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        self.unused_address = None;
        self.hold(SpeculativeElement::P0(element), sink)
    }

    fn hold(&mut self, held: SpeculativeElement, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        match (&mut self.speculation, held.element()) {
            (Some(speculation), _) => return speculation.push(held, sink),
            (None, Some(element)) => sink.push(element),
            (None, None) => {}
        }
        Ok(())
    }
}
