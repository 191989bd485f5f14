//! Encodes what one x86 core did as Intel PT. Where the SDM allows several forms, it chooses among them.

use super::{X86Kind, X86Step};
use crate::support::choices::Choices;

/// TSC ticks in a tick of the crystal clock. An instruction takes one TSC tick, and so does a cycle.
pub const TSC_RATIO: u64 = 8;
pub const MTC_PERIOD: u64 = 3;
/// TSC ticks from one MTC packet to the next.
pub const MTC_TICKS: u64 = TSC_RATIO << MTC_PERIOD;
pub const CORE_RATIO: u8 = 20;

const TIP: u8 = 0x0d;
const TIP_PGE: u8 = 0x11;
const TIP_PGD: u8 = 0x01;
const FUP: u8 = 0x1d;
const RETURN_STACK_DEPTH: usize = 64;

/// How a core is set up, and what kind of core it is.
#[derive(Clone, Copy, Debug)]
pub struct PtOptions {
    pub is_32_bit: bool,
    pub has_mtc: bool,
    pub has_cyc: bool,
    pub compresses_returns: bool,
    /// Whether it has long TNT packets, and defers TIP packets until one is full.
    pub defers_tips: bool,
    /// Bytes from one PSB to the next.
    pub sync_period: usize,
}

impl Default for PtOptions {
    fn default() -> Self {
        Self {
            is_32_bit: false,
            has_mtc: true,
            has_cyc: false,
            compresses_returns: true,
            defers_tips: false,
            sync_period: 2048,
        }
    }
}

/// The trace unit of one core.
pub struct PtEncoder {
    options: PtOptions,
    choices: Choices,
    pub bytes: Vec<u8>,
    /// The time-stamp counter.
    pub now: u64,
    counted_until: u64,
    /// The length of `bytes` at which the next PSB is due.
    sync_due: usize,
    is_tracing: bool,
    last_ip: u64,
    bits: Vec<bool>,
    deferred: Vec<u64>,
    returns: Vec<u64>,
}

impl PtEncoder {
    pub fn new(options: PtOptions, choices: Choices) -> Self {
        let mut encoder = Self {
            options,
            choices,
            bytes: Vec::new(),
            now: 1000,
            counted_until: 1000,
            sync_due: 0,
            is_tracing: false,
            last_ip: 0,
            bits: Vec::new(),
            deferred: Vec::new(),
            returns: Vec::new(),
        };
        encoder.sync(None);
        encoder
    }

    /// Runs steps, and turns tracing on first if it is off. A system call that comes back at once was not traced.
    pub fn run(&mut self, steps: &[X86Step]) -> &mut Self {
        for step in steps {
            if !self.is_tracing {
                self.start(step.at);
            } else if self.bytes.len() >= self.sync_due {
                self.sync(Some(step.at));
            }
            self.wait(1);
            self.encode(step);
        }
        self
    }

    pub fn start(&mut self, address: u64) -> &mut Self {
        self.state_mode();
        self.is_tracing = true;
        self.address_packet(TIP_PGE, Some(address))
    }

    /// Stops tracing at the last branch, which must not have been given to [`Self::run`].
    pub fn stop(&mut self, target: Option<u64>) -> &mut Self {
        self.is_tracing = false;
        self.flush().address_packet(TIP_PGD, target)
    }

    /// An interrupt comes before the instruction at `address`. Its handler is traced if there is one.
    pub fn interrupt(&mut self, address: u64, handler: Option<u64>) -> &mut Self {
        if !self.is_tracing {
            return self;
        }
        self.flush().address_packet(FUP, Some(address));
        match handler {
            Some(_) => self.address_packet(TIP, handler),
            None => self.stop(None),
        }
    }

    /// Adds a packet that the FUP after it only locates.
    pub fn located_packet(&mut self, packet: &[u8], address: u64) -> &mut Self {
        if self.is_tracing { self.packet(packet).address_packet(FUP, Some(address)) } else { self }
    }

    pub fn abort_transaction(&mut self, address: u64, handler: u64) -> &mut Self {
        self.packet(&[0x99, 0x22]).interrupt(address, Some(handler))
    }

    /// Packets are lost until execution is at `address`.
    pub fn overflow(&mut self, address: u64) -> &mut Self {
        self.packet(&[0x02, 0xf3]);
        self.last_ip = 0;
        self.returns.clear();
        self.is_tracing = true;
        self.address_packet(FUP, Some(address))
    }

    pub fn packet(&mut self, bytes: &[u8]) -> &mut Self {
        self.flush().bytes.extend(bytes);
        self
    }

    pub fn wait(&mut self, ticks: u64) -> &mut Self {
        for _ in 0..ticks {
            self.now += 1;
            if self.options.has_mtc && self.now.is_multiple_of(MTC_TICKS) {
                self.flush().count_cycles();
                self.bytes.extend([0x59, (self.now / MTC_TICKS) as u8]);
            }
        }
        self
    }

    /// Writes the bits and the targets that wait.
    pub fn flush(&mut self) -> &mut Self {
        if !self.bits.is_empty() {
            self.count_cycles();
            let is_short = self.bits.len() <= 6;
            let payload = self.bits.drain(..).fold(1_u64, |payload, bit| payload << 1 | u64::from(bit));
            if is_short {
                self.bytes.push((payload << 1) as u8);
            } else {
                self.bytes.extend([0x02, 0xa3].iter().chain(&payload.to_le_bytes()[..6]));
            }
        }
        for target in std::mem::take(&mut self.deferred) {
            self.address_packet(TIP, Some(target));
        }
        self
    }

    /// Writes a PSB and the status. `address` is that of the next instruction, if tracing is on.
    pub fn sync(&mut self, address: Option<u64>) -> &mut Self {
        self.packet(&[0x02, 0x82].repeat(8)).count_cycles();
        self.last_ip = 0;
        self.returns.clear();
        self.bytes.extend([0x19].iter().chain(&self.now.to_le_bytes()[..7]));
        if self.options.has_mtc {
            let [low, high, ..] = (self.now / TSC_RATIO).to_le_bytes();
            self.bytes.extend([0x02, 0x73, low, high, 0, (self.now % TSC_RATIO) as u8, 0]);
        }
        self.bytes.extend([0x02, 0x03, CORE_RATIO, 0]);
        if address.is_some() {
            self.state_mode();
            self.address_packet(FUP, address);
        }
        self.bytes.extend([0x02, 0x23]);
        self.sync_due = self.bytes.len() + self.options.sync_period;
        self
    }

    fn encode(&mut self, step: &X86Step) {
        let is_call = matches!(step.kind, X86Kind::Call | X86Kind::IndirectCall);
        if is_call && (step.kind, step.next) != (X86Kind::Call, step.after()) {
            self.returns.push(step.after());
            self.returns.drain(..self.returns.len().saturating_sub(RETURN_STACK_DEPTH));
        }
        match step.kind {
            X86Kind::Plain | X86Kind::Jump | X86Kind::Call => {}
            X86Kind::Conditional => self.add_bit(step.is_taken_branch()),
            X86Kind::Return => {
                if self.returns.pop() == Some(step.next) && self.options.compresses_returns {
                    self.add_bit(true);
                } else {
                    self.flush().address_packet(TIP, Some(step.next));
                }
            }
            X86Kind::SystemCall if step.next == step.after() => _ = self.stop(None),
            X86Kind::IndirectJump | X86Kind::IndirectCall if self.options.defers_tips && !self.bits.is_empty() => {
                self.deferred.push(step.next);
            }
            _ => _ = self.flush().address_packet(TIP, Some(step.next)),
        }
    }

    fn add_bit(&mut self, is_taken: bool) {
        self.bits.push(is_taken);
        if self.bits.len() == if self.options.defers_tips { 47 } else { 6 } {
            self.flush();
        }
    }

    fn state_mode(&mut self) {
        self.bytes.extend([0x99, if self.options.is_32_bit { 2 } else { 1 }]);
    }

    fn count_cycles(&mut self) {
        let cycles = self.now - std::mem::replace(&mut self.counted_until, self.now);
        if self.options.has_cyc && cycles > 0 {
            let mut rest = cycles >> 5;
            self.bytes.push((cycles << 3) as u8 | u8::from(rest > 0) << 2 | 3);
            while rest > 0 {
                self.bytes.push((rest << 1) as u8 | u8::from(rest >> 7 > 0));
                rest >>= 7;
            }
        }
    }

    fn address_packet(&mut self, opcode: u8, address: Option<u64>) -> &mut Self {
        if opcode != FUP {
            self.count_cycles();
        }
        if self.choices.one_in(16) {
            self.bytes.extend(vec![0; 1 + self.choices.below(7)]);
        }
        let Some(address) = address else {
            self.bytes.push(opcode);
            return self;
        };
        let shares_top = |bits: u32| address >> bits == self.last_ip >> bits;
        let is_canonical = ((address << 16).cast_signed() >> 16).cast_unsigned() == address;
        let forms = [
            (shares_top(16), 1, 2),
            (shares_top(32), 2, 4),
            (is_canonical, 3, 6),
            (shares_top(48), 4, 6),
            (true, 6, 8),
        ];
        let possible: Vec<_> = forms.into_iter().filter(|form| form.0).collect();
        let &(_, form, size) = self.choices.mostly_first(&possible);
        self.bytes.extend([opcode | form << 5].iter().chain(&address.to_le_bytes()[..size]));
        self.last_ip = address;
        self
    }
}
