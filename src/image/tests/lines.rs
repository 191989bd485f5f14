use super::builder::{CODE_OFFSET, COMPRESSED, ElfBuilder};
use super::*;
use crate::base::SharedBytes;
use crate::image::elf::Elf;
use crate::image::{SourceFrame, SourceLine};

fn with_length(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32).to_le_bytes()[..], &body].concat()
}

/// Adds DWARF 4 for `/src/a.c`: `outer` has line 10, then at offset 4 a call on line 11 to the
/// inlined `inner`, which has line 3. `flags` are those of the line table's section.
pub fn with_lines(file: ElfBuilder, flags: u64) -> ElfBuilder {
    let abbreviations: [&[u8]; 4] = [
        // A unit with its folder, lines and range; a function with its name and range; an inlined call.
        &[1, 0x11, 1, 0x1b, 0x08, 0x10, 0x17, 0x11, 0x01, 0x12, 0x0b, 0, 0],
        &[2, 0x2e, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0],
        &[3, 0x1d, 0, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0x58, 0x0b, 0x59, 0x0b, 0, 0],
        &[0],
    ];
    let (start, call) = (&CODE_OFFSET.to_le_bytes()[..], &(CODE_OFFSET + 4).to_le_bytes()[..]);
    let unit = [b"\x01/src\0\0\0\0\0", start, &[8]].concat();
    let functions = [b"\x02outer\0", start, b"\x08\x03_Z5innerv\0", call, &[4, 1, 11, 0, 0]].concat();
    let info = with_length(&[&[4, 0, 0, 0, 0, 0, 8], &unit, &functions]);
    let header = with_length(&[&[1, 1, 1, 0, 1, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1], b"\0a.c\0\0\0\0\0"]);
    let mut table = with_length(&[&[4, 0], &header, &[0, 9, 2], start, &[3, 9, 1, 2, 4, 3, 0x79, 1, 2, 4, 0, 1, 1]]);
    if flags == COMPRESSED {
        let zstd_header = [2, table.len() as u64, 1].map(u64::to_le_bytes).concat();
        table = [zstd_header, zstd::encode_all(&table[..], 0).unwrap()].concat();
    }
    (file.section(".debug_abbrev", 0, &abbreviations.concat()).section(".debug_info", 0, &info)).section(
        ".debug_line",
        flags,
        &table,
    )
}

fn line(line: u32) -> Option<SourceLine> {
    Some(SourceLine { path: "/src/a.c".into(), line })
}

#[test]
fn lines_and_inlined_calls_are_found_in_plain_and_compressed_sections() {
    for flags in [0, COMPRESSED] {
        let host = Host::new();
        let loaded_image = host.run(with_lines(ElfBuilder::program(0, 0), flags).build());
        let image = loaded_image.image().unwrap();
        assert_eq!([0, 4, 8].map(|offset| image.source_line(CODE_OFFSET + offset)), [line(10), line(3), None]);
        let frame = |name: &str, number| SourceFrame { function: Some(name.into()), line: line(number) };
        assert_eq!(image.source_frames(CODE_OFFSET + 4), [frame("inner()", 3), frame("outer", 11)]);
    }
}

#[test]
fn a_zlib_section_is_read_only_if_it_has_the_size_that_it_states() {
    let plain = [7; 100];
    let mut packed = Vec::new();
    std::io::copy(&mut flate2::bufread::ZlibEncoder::new(&plain[..], Default::default()), &mut packed).unwrap();
    for size in [99, 100, 101, u64::MAX] {
        let standard = [[1, size, 1].map(u64::to_le_bytes).as_flattened(), &packed].concat();
        let legacy = [b"ZLIB".as_slice(), &size.to_be_bytes(), &packed].concat();
        for (name, flags, stored) in [(".debug_str", COMPRESSED, standard), (".zdebug_str", 0, legacy)] {
            let bytes = SharedBytes::new(ElfBuilder::program(0, 0).section(name, flags, &stored).build());
            let file = Elf::parse(&bytes).unwrap();
            let read = file.plain_data(file.section(name).unwrap());
            assert_eq!(read.as_deref(), (size == 100).then_some(&plain[..]), "{name} of size {size}");
        }
    }
}

#[test]
fn lines_come_from_a_debug_file_of_the_same_build_only() {
    for (id, expected) in [(1, line(10)), (2, None)] {
        let host = Host::new();
        host.put("root/bin/a.debug", with_lines(ElfBuilder::program(0, 0).build_id(id), 0).debug_only().build());
        let loaded_image = host.run(ElfBuilder::program(0, 0).build_id(1).build());
        assert_eq!(loaded_image.image().unwrap().has_line_table(), expected.is_some());
        assert_eq!(loaded_image.image().unwrap().source_line(CODE_OFFSET), expected);
    }
}

/// DWARF 4 with a unit for each of three functions of 8 bytes, whose code has lines 1, 2 and 3. The third takes its
/// name from the second's unit. `.debug_aranges` gives these offsets to these units.
fn with_three_units(listed: &[(usize, std::ops::Range<u64>)]) -> Vec<u8> {
    let abbreviations: [&[u8]; 4] = [
        // A unit with its folder, lines and range; a function with its name and range; one with its origin instead.
        &[1, 0x11, 1, 0x1b, 0x08, 0x10, 0x17, 0x11, 0x01, 0x12, 0x0b, 0, 0],
        &[2, 0x2e, 0, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0],
        &[3, 0x2e, 0, 0x31, 0x10, 0x11, 0x01, 0x12, 0x0b, 0, 0],
        &[0],
    ];
    let header = with_length(&[&[1, 1, 1, 0, 1, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1], b"\0a.c\0\0\0\0\0"]);
    let (mut info, mut tables, mut unit_offsets, mut last_function) = (Vec::new(), Vec::new(), Vec::new(), 0u32);
    for index in 0..3u8 {
        let start = (CODE_OFFSET + 8 * u64::from(index)).to_le_bytes();
        let unit =
            [&[4, 0, 0, 0, 0, 0, 8][..], b"\x01/src\0", &(tables.len() as u32).to_le_bytes(), &start, &[8]].concat();
        let name = if index < 2 { vec![2, b'f' + index, 0] } else { [&[3][..], &last_function.to_le_bytes()].concat() };
        unit_offsets.push(info.len() as u32);
        last_function = (info.len() + 4 + unit.len()) as u32;
        info.extend(with_length(&[&unit, &name, &start, &[8, 0]]));
        tables.extend(with_length(&[&[4, 0], &header, &[0, 9, 2], &start, &[3, index, 1, 2, 8, 0, 1, 1]]));
    }
    let sets = listed.iter().flat_map(|(unit, offsets)| {
        let entries = [CODE_OFFSET + offsets.start, offsets.end - offsets.start, 0, 0].map(u64::to_le_bytes);
        with_length(&[&[2, 0], &unit_offsets[*unit].to_le_bytes(), &[8, 0, 0, 0, 0, 0], entries.as_flattened()])
    });
    let file = ElfBuilder::program(0, 0).section(".debug_abbrev", 0, &abbreviations.concat());
    let file = file.section(".debug_info", 0, &info).section(".debug_line", 0, &tables);
    file.section(".debug_aranges", 0, &sets.collect::<Vec<_>>()).build()
}

#[test]
fn every_unit_is_found_whether_its_addresses_are_listed_or_not() {
    let whole = [(0, 0..8), (1, 8..16), (2, 16..24)];
    let overlapping = [(0, 0..8), (1, 8..16), (2, 2..6), (2, 16..24)];
    let with_empty_set = [(0, 0..8), (1, 8..8), (2, 16..24)];
    for listed in [&whole[..], &whole[1..], &whole[..1], &[], &overlapping, &with_empty_set] {
        let host = Host::new();
        let loaded_image = host.run(with_three_units(listed));
        let image = loaded_image.image().unwrap();
        let lines = [4, 6, 8, 20, 24].map(|offset| image.source_line(CODE_OFFSET + offset));
        assert_eq!(lines, [line(1), line(1), line(2), line(3), None], "{listed:?}");
        for (offset, name, number) in [(0, "f", 1), (12, "g", 2), (16, "g", 3)] {
            let frame = SourceFrame { function: Some(name.into()), line: line(number) };
            assert_eq!(image.source_frames(CODE_OFFSET + offset), [frame], "{listed:?}");
        }
    }
}
