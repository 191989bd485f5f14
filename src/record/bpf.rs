//! Keeps the machine code of BPF programs, which is in no file.

use std::collections::BTreeMap;
use std::ops::Range;

use super::tasks::made_up;
use crate::base::{Pid, Tid, until_nul};
use crate::perf_data::{CpuMode, PerfEvent, RecordKind, UntypedRecord};
use crate::platform::recording::{BpfProgram, bpf_program_ids};

/// The type of a KSYMBOL record about a BPF function, and that of a BPF_EVENT record about a load.
const KSYMBOL_OF_BPF: u16 = 1;
const PROGRAM_LOADED: u16 = 1;
/// Which of perf's arrays follow each program's description: its code, its functions' addresses, and their lengths.
const ARRAYS: u64 = 1 << 0 | 1 << 3 | 1 << 4;

/// The programs that were loaded at any time during a recording, by their IDs.
#[derive(Default)]
pub struct BpfPrograms(BTreeMap<u32, BpfProgram>);

fn functions(program: &BpfProgram) -> impl Iterator<Item = Range<u64>> {
    program.addresses.iter().zip(&program.lengths).map(|(&start, &len)| start..start.saturating_add(len.into()))
}

impl BpfPrograms {
    /// Reads the programs that are loaded now, and appends the records that the kernel wrote when they were.
    pub fn add_loaded(&mut self, event: &PerfEvent, out: &mut Vec<u8>) {
        let mut push = |kind, parts: &[&[u8]]| {
            let record = UntypedRecord { kind, misc: CpuMode::Kernel.misc(), parts };
            event.push_record(out, &record, &made_up(Pid::NONE, Tid::NONE));
        };
        for program in bpf_program_ids().filter_map(BpfProgram::read) {
            let tag: String = program.info.tag.iter().map(|byte| format!("{byte:02x}")).collect();
            for (index, function) in functions(&program).enumerate() {
                let name = if index == 0 { until_nul(&program.info.name) } else { b"F" };
                let name = [
                    "bpf_prog_".as_bytes(),
                    tag.as_bytes(),
                    if name.is_empty() { "" } else { "_" }.as_bytes(),
                    name,
                    b"\0",
                ]
                .concat();
                let len = ((function.end - function.start) as u32).to_le_bytes();
                push(
                    RecordKind::KSYMBOL,
                    &[&function.start.to_le_bytes(), &len, &KSYMBOL_OF_BPF.to_le_bytes(), &[0; 2], &name],
                );
            }
            let id = program.info.id;
            push(
                RecordKind::BPF_EVENT,
                &[&PROGRAM_LOADED.to_le_bytes(), &[0; 2], &id.to_le_bytes(), &program.info.tag],
            );
            self.0.insert(id, program);
        }
    }

    /// Takes the fields of a BPF_EVENT record, and reads a new program while it is still there.
    pub fn follow(&mut self, fields: &[u8]) {
        if let Some(&[kind_low, kind_high, _, _, a, b, c, d]) = fields.first_chunk()
            && u16::from_le_bytes([kind_low, kind_high]) == PROGRAM_LOADED
        {
            self.0.extend(BpfProgram::read(u32::from_le_bytes([a, b, c, d])).map(|program| (program.info.id, program)));
        }
    }

    pub fn code(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.values().flat_map(functions)
    }

    /// The BPF_PROG_INFO section, in which a description's pointers are offsets into the arrays after it.
    pub fn section(&self) -> Option<Vec<u8>> {
        let mut section = (self.0.len() as u32).to_le_bytes().to_vec();
        for BpfProgram { info, code, addresses, lengths } in self.0.values() {
            let (mut info, mut arrays) = (*info, Vec::new());
            let mut append = |bytes: &[u8]| {
                let offset = arrays.len();
                arrays.extend(bytes);
                arrays.resize(arrays.len().next_multiple_of(8), 0);
                offset as u64
            };
            info.code_at = append(code);
            info.addresses_at = append(bytemuck::cast_slice(addresses));
            info.lengths_at = append(bytemuck::cast_slice(lengths));
            section.extend([size_of_val(&info) as u32, arrays.len() as u32].map(u32::to_le_bytes).as_flattened());
            section.extend(ARRAYS.to_le_bytes().iter().chain(bytemuck::bytes_of(&info)).chain(&arrays));
        }
        (!self.0.is_empty()).then_some(section)
    }
}
