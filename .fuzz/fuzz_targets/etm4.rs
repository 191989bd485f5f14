#![no_main]

use csdecode::fuzzing::{Family, check_packets};

libfuzzer_sys::fuzz_target!(|data: &[u8]| check_packets(Family::Etm4, data));
