//! What ETMv3 and PTM packets mean.

use super::fast_path::{self, OpenAtoms};
use super::joined::JoiningSink;
use super::packet::{Etm3Address, Etm3Packet, Etm3Privilege, ExceptionInfo, InstructionSync, SyncReason};
use super::{Etm3Config, Etm3Parser};
use crate::decode::element::{
    AtomGroup, AtomGroupEnd, Atoms, Element, ElementSink, ExceptionClass, ExceptionLevel, ExceptionPlace, Gap,
    TracedContext, TracedException,
};
use crate::decode::protocol::cursor::{PacketCursor, Stop};
use crate::decode::protocol::engine;
use crate::isa::{Isa, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    /// Addresses are not whole until an I-sync.
    Unsynced,
    Followed,
    /// The core runs an instruction set that is not decoded, or its instructions are not traced.
    Unsupported,
}

/// ETMv3's last instruction, which is held back because an exception can still cancel it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Last {
    atom: Atoms,
    cycles: Option<u32>,
    exits_exception: bool,
}

/// Turns ETMv3 or PTM packets into elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Etm3Interpreter {
    state: Etm3State,
    /// The atoms that are final, but not yet passed on.
    gathered: Atoms,
}

/// What the packets so far have said.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Etm3State {
    config: Etm3Config,
    flow: Flow,
    last: Option<Last>,
}

impl engine::Interpreter for Etm3Interpreter {
    type Parser = Etm3Parser;

    #[inline]
    fn interpret(&mut self, packet: Etm3Packet, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        let (state, mut sink) = self.joining(sink);
        state.take(packet, &mut sink);
        Ok(())
    }

    #[inline]
    fn fast_path(&mut self, parser: &mut Etm3Parser, cursor: &mut PacketCursor, sink: &mut impl ElementSink) {
        let Etm3State { config, flow, last } = &self.state;
        let is_plain = *flow == Flow::Followed && !last.is_some_and(|last| last.exits_exception);
        if is_plain && !config.is_cycle_accurate() && fast_path::can_start(cursor) {
            self.read_groups(parser, cursor, sink);
        }
    }

    fn flush(&mut self, sink: &mut dyn ElementSink) {
        self.joining(sink).1.flush();
    }

    fn finish(&mut self, sink: &mut dyn ElementSink) {
        let (state, mut sink) = self.joining(sink);
        state.release_last(&mut sink);
        state.flow = Flow::Unsynced;
        sink.flush();
    }
}

impl Etm3Interpreter {
    pub fn new(config: Etm3Config) -> Self {
        Self { state: Etm3State { config, flow: Flow::Unsynced, last: None }, gathered: Atoms::default() }
    }

    /// Reads atoms and plain branches in bulk, for as long as nothing else comes.
    #[inline(never)]
    fn read_groups(&mut self, parser: &mut Etm3Parser, cursor: &mut PacketCursor, sink: &mut impl ElementSink) {
        let mut groups = [AtomGroup::default(); fast_path::BATCH];
        let mut open =
            OpenAtoms { gathered: self.gathered, last: self.state.last.map_or(Atoms::NONE, |last| last.atom) };
        let mut before = usize::MAX;
        while cursor.left() < before {
            before = cursor.left();
            if self.state.config.is_ptm {
                sink.push_atom_groups(fast_path::read::<true>(cursor, parser, &mut open, &mut groups), Isa::A32);
            } else {
                let batch = fast_path::read::<false>(cursor, parser, &mut open, &mut groups);
                batch.iter().for_each(|group| push_instruction_group(group, sink));
            }
        }
        self.gathered = open.gathered;
        self.state.last =
            (open.last.count > 0).then_some(Last { atom: open.last, cycles: None, exits_exception: false });
    }

    #[inline(always)]
    fn joining<'a>(&'a mut self, sink: &'a mut dyn ElementSink) -> (&'a mut Etm3State, JoiningSink<'a>) {
        let sink = JoiningSink { gathered: &mut self.gathered, is_ptm: self.state.config.is_ptm, sink };
        (&mut self.state, sink)
    }
}

impl Etm3State {
    #[inline]
    fn take(&mut self, packet: Etm3Packet, sink: &mut impl ElementSink) {
        match (packet, &mut self.last) {
            (Etm3Packet::ExceptionExit, Some(last)) => {
                last.exits_exception = true;
                return;
            }
            (Etm3Packet::Atoms { atoms: Atoms { count: 0, .. }, cycles }, Some(last)) => {
                last.cycles = last.cycles.map(|earlier| earlier.saturating_add(cycles.unwrap_or(0)));
                return;
            }
            (Etm3Packet::Branch { exception: Some(ExceptionInfo { number: 1.., cancels_last: true, .. }), .. }, _)
            | (Etm3Packet::Data(_) | Etm3Packet::Ignore, _) => {}
            _ => self.release_last(sink),
        }
        match packet {
            Etm3Packet::InstructionSync(sync) => self.sync(sync, sink),
            Etm3Packet::Timestamp { time, cycles } => {
                count(cycles, sink);
                sink.push(Element::Timestamp(time));
            }
            _ if self.flow == Flow::Unsynced => {}
            Etm3Packet::Atoms { atoms, cycles } => self.atoms(atoms, cycles, sink),
            Etm3Packet::Branch { place, exception, cycles } => {
                self.branch(place, exception, sink);
                count(cycles, sink);
            }
            Etm3Packet::WaypointUpdate(place) => {
                place.target().into_iter().for_each(|target| sink.push(Element::RanThrough(target.address)));
            }
            Etm3Packet::ContextId(id) => {
                sink.push(Element::Context(TracedContext { context_id: Some(id), ..TracedContext::default() }));
            }
            Etm3Packet::Vmid(id) => {
                sink.push(Element::Context(TracedContext { vmid: Some(id.into()), ..TracedContext::default() }));
            }
            Etm3Packet::CycleCount(cycles) => count(Some(cycles), sink),
            Etm3Packet::ExceptionExit => sink.push(Element::ExceptionReturn),
            Etm3Packet::ExceptionEntry | Etm3Packet::Trigger | Etm3Packet::Ignore | Etm3Packet::Data(_) => {}
        }
    }

    fn sync(&mut self, sync: InstructionSync, sink: &mut impl ElementSink) {
        match sync.reason {
            SyncReason::Periodic => {}
            SyncReason::Overflow => sink.push(Element::Gap(Gap::Overflow)),
            SyncReason::TraceOn | SyncReason::DebugExit => sink.push(Element::TraceOn),
        }
        count(sync.cycles, sink);
        sink.push(Element::Context(TracedContext { context_id: sync.context_id, ..context(sync.mode) }));
        self.go_to(sync.place.and_then(Etm3Address::target), sink);
        // Last, since the address above settles a return that the stack had predicted.
        sink.push(Element::ReturnStackFlush);
    }

    #[inline(always)]
    fn atoms(&mut self, atoms: Atoms, cycles: Option<u32>, sink: &mut impl ElementSink) {
        if self.flow != Flow::Followed || atoms.count == 0 {
            count(cycles, sink);
        } else if self.config.is_ptm {
            sink.push(Element::Atoms(atoms));
            count(cycles, sink);
        } else {
            let (earlier, atom) = atoms.split_newest();
            if earlier.count > 0 {
                sink.push(Element::InstructionAtoms(earlier));
            }
            self.last = Some(Last { atom, cycles, exits_exception: false });
        }
    }

    #[inline(always)]
    fn release_last(&mut self, sink: &mut impl ElementSink) {
        let Some(last) = self.last.take() else { return };
        sink.push(Element::InstructionAtoms(last.atom));
        count(last.cycles, sink);
        if last.exits_exception {
            sink.push(Element::ExceptionReturn);
        }
    }

    fn branch(&mut self, place: Etm3Address, exception: Option<ExceptionInfo>, sink: &mut impl ElementSink) {
        match exception {
            Some(ExceptionInfo { number: number @ 1.., cancels_last, .. }) => {
                let cancelled = self.last.take();
                count(cancelled.and_then(|last| last.cycles), sink);
                let place = match self.flow {
                    Flow::Followed if cancels_last && cancelled.is_none() => ExceptionPlace::CancelledLast,
                    Flow::Followed => ExceptionPlace::Here,
                    _ => ExceptionPlace::Unknown,
                };
                sink.push(Element::Exception(TracedException { class: self.class(number), number, place }));
            }
            _ if self.config.is_ptm => self.atoms(Atoms::EXECUTED, None, sink),
            _ => {}
        }
        if let Some(mode) = exception.and_then(|exception| exception.mode) {
            sink.push(Element::Context(context(mode)));
        }
        self.go_to(place.target(), sink);
    }

    fn go_to(&mut self, target: Option<Target>, sink: &mut impl ElementSink) {
        match (target, self.flow) {
            (Some(target), _) => sink.push(Element::Address(target)),
            (None, Flow::Unsupported) => {}
            (None, _) => sink.push(Element::Gap(Gap::UnsupportedState)),
        }
        self.flow = if target.is_some() { Flow::Followed } else { Flow::Unsupported };
    }

    /// The class of an exception number, as the exception bytes of Arm IHI 0014 and IHI 0035 encode it.
    fn class(&self, number: u16) -> ExceptionClass {
        match (self.config.is_microcontroller(), number) {
            (false, 2 | 3 | 10) | (true, 11) => ExceptionClass::Call,
            (false, 5 | 9 | 11..=13) | (true, 9 | 13 | 19 | 21) => ExceptionClass::Fault,
            _ => ExceptionClass::Interrupt,
        }
    }
}

/// Passes on a group whose atoms each stand for an instruction.
#[inline(always)]
fn push_instruction_group(group: &AtomGroup, sink: &mut impl ElementSink) {
    if group.count > 0 {
        sink.push(Element::InstructionAtoms(group.atoms.into()));
    }
    if group.end == AtomGroupEnd::Address {
        sink.push(Element::Address(group.target(Isa::A32)));
    }
}

fn context(mode: Etm3Privilege) -> TracedContext {
    let level = mode.is_hypervisor.then_some(ExceptionLevel::El2);
    TracedContext { level, security: Some(mode.security), ..TracedContext::default() }
}

fn count(cycles: Option<u32>, sink: &mut impl ElementSink) {
    if let Some(cycles @ 1..) = cycles {
        sink.push(Element::Cycles(cycles));
    }
}
