//! Sets a queue's cycle counts against its instructions.

use std::fmt;

/// Some instructions and the cycles that they took. Its text is the instructions per cycle, cut off after two decimals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ipc {
    pub instructions: u64,
    pub cycles: u64,
}

impl Ipc {
    /// Starts afresh, once there is something to report.
    #[inline]
    fn take(&mut self) -> Option<Self> {
        (self.instructions > 0 && self.cycles > 0).then(|| std::mem::take(self))
    }
}

impl fmt::Display for Ipc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hundredths = u128::from(self.instructions) * 100 / u128::from(self.cycles.max(1));
        write!(f, "{}.{:02}", hundredths / 100, hundredths % 100)
    }
}

/// Adds up a queue's instructions and cycles between samples.
#[derive(Default)]
pub(super) struct IpcCounter {
    /// Instructions since the last count. `None` if some of those that the next count covers were not seen.
    uncounted: Option<u64>,
    /// What has been counted since the last instruction sample.
    for_instruction: Ipc,
    /// And since the last branch sample.
    for_branch: Ipc,
}

impl IpcCounter {
    #[inline]
    pub fn run(&mut self, instructions: u32) {
        if let Some(uncounted) = &mut self.uncounted {
            *uncounted += u64::from(instructions);
        }
    }

    pub fn count(&mut self, cycles: u32) {
        let Some(instructions) = self.uncounted.replace(0) else { return };
        for ipc in [&mut self.for_instruction, &mut self.for_branch] {
            ipc.instructions += instructions;
            ipc.cycles += u64::from(cycles);
        }
    }

    pub fn interrupt(&mut self) {
        self.uncounted = None;
    }

    #[inline]
    pub fn report_on_instruction(&mut self) -> Option<Ipc> {
        self.for_instruction.take()
    }

    #[inline]
    pub fn report_on_branch(&mut self) -> Option<Ipc> {
        self.for_branch.take()
    }
}
