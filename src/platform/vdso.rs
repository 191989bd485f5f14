//! The code that Linux maps into every process, and that is on no disk.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};

/// No vDSO is nearly as large.
const LARGEST: u64 = 1 << 20;

/// This process's vDSO. Other hosts have none.
pub fn read_vdso() -> Option<Vec<u8>> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.split_whitespace().nth(5) == Some("[vdso]"))?;
    let mut addresses = line.split(['-', ' ']).map(|hex| u64::from_str_radix(hex, 16).ok());
    let (start, end) = (addresses.next()??, addresses.next()??);
    let mut bytes = vec![0; end.checked_sub(start).filter(|&len| len <= LARGEST)? as usize];
    let mut memory = File::open("/proc/self/mem").ok()?;
    memory.seek(SeekFrom::Start(start)).ok()?;
    memory.read_exact(&mut bytes).ok()?;
    Some(bytes)
}
