//! Encodes a path as ETMv3: an atom for every instruction, and an address after each indirect branch.

use super::super::choices::Choices;
use super::super::path::{Isa, Kind, Location, Step};
use super::aarch32::{self, Fields};
use super::{Context, Encoder, Exception, Start, Unit};

pub struct Etm3 {
    unit: Unit,
    fields: Fields,
    bytes: Vec<u8>,
    atoms: Vec<bool>,
    /// An exception, and the instruction set that it interrupted, while its handler's address is unknown.
    open_exception: Option<(Exception, Isa)>,
}

impl Etm3 {
    pub fn new(unit: Unit, choices: Choices) -> Self {
        Self { unit, fields: Fields::new(unit, choices), bytes: Vec::new(), atoms: Vec::new(), open_exception: None }
    }

    /// Appends a packet, after the atoms that came before it.
    fn push(&mut self, packet: &[u8]) {
        let mut rest = self.atoms.as_slice();
        while !rest.is_empty() {
            let (header, count) = *self.fields.choices.mostly_first(&p_headers(rest, self.unit.cycle_counts));
            self.bytes.push(header);
            rest = &rest[count..];
        }
        self.atoms.clear();
        self.bytes.extend(packet);
    }

    fn branch(&mut self, from: Isa, to: Location, exception: Option<Exception>) {
        let packet = self.fields.branch(from, to, exception);
        self.push(&packet);
    }
}

impl Encoder for Etm3 {
    fn synchronise(&mut self) {
        self.push(&aarch32::A_SYNC);
    }

    fn start(&mut self, why: Start, at: Location, context: Context) {
        const WITH_CYCLE_COUNT: [u8; 3] = [0x70, 0x85, 0x01];
        self.push(if self.unit.cycle_counts && why != Start::Periodic {
            &WITH_CYCLE_COUNT
        } else {
            &[aarch32::I_SYNC]
        });
        let payload = [self.fields.context_id(context), Fields::sync_information(why), self.fields.sync_address(at)];
        self.push(&payload.concat());
    }

    fn enter(&mut self, at: Location, context: Context) {
        if let Some((exception, from)) = self.open_exception.take() {
            self.branch(from, at, Some(exception));
        }
        self.push(&self.fields.context_packet(context));
    }

    fn step(&mut self, step: &Step) {
        self.atoms.push(step.passed);
        let needs_address = step.kind.is_indirect() || step.next.isa != step.at.isa || self.unit.branch_broadcast;
        if step.kind == Kind::ExceptionReturn && self.unit.exits_before_target {
            self.push(&[aarch32::EXCEPTION_RETURN]);
        }
        if step.is_taken_branch() && needs_address {
            self.branch(step.at.isa, step.next, None);
        }
        if step.kind == Kind::ExceptionReturn && !self.unit.exits_before_target {
            self.push(&[aarch32::EXCEPTION_RETURN]);
        }
        if self.atoms.len() == 64 {
            self.push(&[]);
        }
    }

    fn exception(&mut self, exception: Exception, last: &Step) {
        self.open_exception = Some((exception, last.next.isa));
    }

    fn timestamp(&mut self, time: u64) {
        let packet = self.fields.timestamp_packet(time);
        self.push(&packet);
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

/// P-headers that can carry the first of `atoms`, with how many each carries. The first is the usual one.
fn p_headers(atoms: &[bool], is_cycle_accurate: bool) -> Vec<(u8, usize)> {
    let longest_run = if is_cycle_accurate { 7 } else { 15 };
    let run = atoms.iter().take(longest_run).take_while(|&&atom| atom).count();
    let mut headers = Vec::new();
    if atoms.get(run) == Some(&false) {
        headers.push((0xc0 | (run as u8) << 2, run + 1));
    }
    headers.extend((1..=run).rev().map(|run| (0x80 | (run as u8) << 2, run)));
    if let [first, second, ..] = *atoms {
        headers.push((0x82 | u8::from(!first) << 3 | u8::from(!second) << 2, 2));
    }
    if is_cycle_accurate {
        // Three idle cycles, with an instruction after them or without; and an instruction in no cycle of its own.
        headers.push(if atoms[0] { (0xe8, 1) } else { (0xa8, 0) });
        headers.push((0x92 | u8::from(!atoms[0]) << 2, 1));
    }
    headers
}
