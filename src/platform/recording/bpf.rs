//! Asks the kernel for the machine code of its BPF programs.
#![expect(unsafe_code)]

use std::ffi::c_long;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

// The commands of the `bpf` system call.
const PROG_GET_NEXT_ID: c_long = 11;
const PROG_GET_FD_BY_ID: c_long = 13;
const OBJ_GET_INFO_BY_FD: c_long = 15;

/// The start of the kernel's `bpf_prog_info`, up to the last field that is needed.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct BpfProgramInfo {
    pub kind: u32,
    pub id: u32,
    pub tag: [u8; 8],
    pub code_len: u32,
    translated_len: u32,
    pub code_at: u64,
    not_needed: [u64; 4],
    pub name: [u8; 16],
    not_needed_either: [u64; 3],
    pub address_count: u32,
    pub length_count: u32,
    pub addresses_at: u64,
    pub lengths_at: u64,
}

/// A compiled BPF program. The code of its functions lies back to back.
pub struct BpfProgram {
    pub info: BpfProgramInfo,
    pub code: Vec<u8>,
    pub addresses: Vec<u64>,
    pub lengths: Vec<u32>,
}

/// # Safety
///
/// Each pointer in `arguments` must lead to as much writable memory as the command may write there.
unsafe fn bpf<T>(command: c_long, arguments: &mut T) -> Option<c_long> {
    // SAFETY: the kernel keeps within the size that is given, and the caller vouches for the pointers.
    Some(unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut *arguments, size_of::<T>()) }).filter(|&it| it >= 0)
}

/// The IDs of the programs that are loaded. There are none for a user who may not ask.
pub fn bpf_program_ids() -> impl Iterator<Item = u32> {
    let next = |&previous: &u32| {
        let mut ids = [previous, 0];
        // SAFETY: the arguments hold no pointer.
        unsafe { bpf(PROG_GET_NEXT_ID, &mut ids) }.map(|_| ids[1])
    };
    std::iter::successors(next(&0), next)
}

impl BpfProgram {
    /// `None` if it is gone, is not compiled, or is hidden from this user.
    pub fn read(id: u32) -> Option<Self> {
        // SAFETY: the arguments hold no pointer, and the new descriptor has no other owner.
        let program = unsafe { OwnedFd::from_raw_fd(bpf(PROG_GET_FD_BY_ID, &mut [id, 0, 0])?.try_into().ok()?) };
        let query = |info: &mut BpfProgramInfo| {
            let descriptor_and_size = program.as_raw_fd() as u64 | (size_of::<BpfProgramInfo>() as u64) << 32;
            // SAFETY: `info` has that size, and each of its counts is 0 or that of the vector that it points to.
            unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut [descriptor_and_size, (&raw mut *info).expose_provenance() as u64]) }
        };
        let mut sizes = BpfProgramInfo::default();
        query(&mut sizes)?;
        let mut code = vec![0_u8; sizes.code_len as usize];
        let mut addresses = vec![0_u64; sizes.address_count as usize];
        let mut lengths = vec![0_u32; sizes.length_count as usize];
        let mut info = BpfProgramInfo {
            code_len: sizes.code_len,
            code_at: code.as_mut_ptr().expose_provenance() as u64,
            address_count: sizes.address_count,
            addresses_at: addresses.as_mut_ptr().expose_provenance() as u64,
            length_count: sizes.length_count,
            lengths_at: lengths.as_mut_ptr().expose_provenance() as u64,
            ..BpfProgramInfo::default()
        };
        query(&mut info)?;
        let is_whole = info.code_at != 0 && info.addresses_at != 0 && addresses.len() == lengths.len();
        (is_whole && !code.is_empty()).then_some(Self { info, code, addresses, lengths })
    }
}
