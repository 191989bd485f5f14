//! Encodes a path as PTM: for each waypoint an atom, or an address that implies one.

use super::super::choices::Choices;
use super::super::path::{Isa, Kind, Location, Step};
use super::aarch32::{self, Fields};
use super::return_stack::ReturnStack;
use super::{Context, Encoder, Exception, Start, Unit, fields};

const WAYPOINT_UPDATE: u8 = 0x72;

pub struct Ptm {
    unit: Unit,
    fields: Fields,
    bytes: Vec<u8>,
    atoms: Vec<bool>,
    returns: ReturnStack,
    /// An exception, and the instruction set that it interrupted, while its handler's address is unknown.
    open_exception: Option<(Exception, Isa)>,
    cycles: u64,
}

impl Ptm {
    pub fn new(unit: Unit, choices: Choices) -> Self {
        let (fields, returns) = (Fields::new(unit, choices), ReturnStack::default());
        Self { unit, fields, bytes: Vec::new(), atoms: Vec::new(), returns, open_exception: None, cycles: 0 }
    }

    /// Appends a packet, after the atoms that came before it.
    fn push(&mut self, packet: &[u8]) {
        if !self.atoms.is_empty() {
            // A marker bit leads the atoms, which run oldest first with 1 for not taken.
            let bits = self.atoms.drain(..).fold(1, |bits, taken| bits << 1 | u8::from(!taken));
            let without_lone_marker = if bits < 4 { bits & 1 } else { bits };
            self.bytes.push(0x80 | without_lone_marker << 1);
        }
        self.bytes.extend(packet);
    }

    fn atom(&mut self, taken: bool) {
        if self.unit.cycle_counts {
            let mut packet = self.cycle_count();
            packet[0] |= 0x80 | u8::from(!taken) << 1;
            return self.push(&packet);
        }
        self.atoms.push(taken);
        if self.atoms.len() == 5 || self.fields.choices.one_in(8) {
            self.push(&[]);
        }
    }

    /// Nothing unless the trace is cycle-accurate.
    fn cycle_count(&mut self) -> Vec<u8> {
        let cycles = std::mem::take(&mut self.cycles);
        let low = (cycles as u8 & 0xf) << 2;
        match cycles >> 4 {
            _ if !self.unit.cycle_counts => Vec::new(),
            0 => vec![low],
            high => [vec![low | 0x40], fields::continued(high)].concat(),
        }
    }

    fn branch(&mut self, from: Isa, to: Location, exception: Option<Exception>) {
        let packet = [self.fields.branch(from, to, exception), self.cycle_count()];
        self.push(&packet.concat());
    }
}

impl Encoder for Ptm {
    fn synchronise(&mut self) {
        self.push(&aarch32::A_SYNC);
    }

    fn start(&mut self, why: Start, at: Location, context: Context) {
        let cycles = if why == Start::Periodic { Vec::new() } else { self.cycle_count() };
        let payload =
            [self.fields.sync_address(at), Fields::sync_information(why), cycles, self.fields.context_id(context)];
        self.push(&[aarch32::I_SYNC]);
        self.push(&payload.concat());
        self.returns.clear();
    }

    fn enter(&mut self, at: Location, context: Context) {
        if let Some((exception, from)) = self.open_exception.take() {
            self.branch(from, at, Some(exception));
        }
        self.push(&self.fields.context_packet(context));
    }

    fn step(&mut self, step: &Step) {
        self.cycles += 3;
        if !step.kind.is_waypoint() {
            return;
        }
        let needs_address = step.is_taken_branch()
            && (self.unit.branch_broadcast
                || step.kind.is_indirect() && !(self.unit.return_stack && self.returns.predicts(step)));
        if needs_address {
            self.branch(step.at.isa, step.next, None);
        } else {
            self.atom(step.passed);
        }
        self.returns.note_call(step);
        if step.kind == Kind::ExceptionReturn {
            self.push(&[aarch32::EXCEPTION_RETURN]);
        }
    }

    fn exception(&mut self, exception: Exception, last: &Step) {
        if !last.kind.is_waypoint() {
            let address = self.fields.branch(last.at.isa, last.at, None);
            self.push(&[WAYPOINT_UPDATE]);
            self.push(&address);
        }
        self.open_exception = Some((exception, last.next.isa));
    }

    fn timestamp(&mut self, time: u64) {
        let packet = [self.fields.timestamp_packet(time), self.cycle_count()];
        self.push(&packet.concat());
    }

    fn overflow(&mut self) {
        self.stop();
    }

    fn stop(&mut self) -> &mut Vec<u8> {
        if let Some((exception, from)) = self.open_exception.take() {
            self.branch(from, aarch32::vector(exception), Some(exception));
        }
        self.push(&[]);
        &mut self.bytes
    }

    fn length(&self) -> usize {
        self.bytes.len()
    }
}
