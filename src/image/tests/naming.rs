use object::elf;

use super::builder::{CODE, ElfBuilder, FUNCTION, LABEL, LOCAL_FUNCTION, SPACING, WEAK_FUNCTION};
use super::*;

/// The names at offsets from the start of `.text`.
fn names<const N: usize>(file: &ElfBuilder, offsets: [u64; N]) -> [String; N] {
    let host = Host::new();
    let loaded_image = host.run(file.build());
    offsets.map(|offset| name_at(&loaded_image, ENTRY + offset))
}

#[test]
fn the_better_of_two_aliases_wins_in_either_order() {
    for (better, worse) in [
        (("__typed", WEAK_FUNCTION), ("label", LABEL)),
        (("__local", LOCAL_FUNCTION), ("weak", WEAK_FUNCTION)),
        (("__global", FUNCTION), ("local", LOCAL_FUNCTION)),
        (("_few", FUNCTION), ("__underscores", FUNCTION)),
        (("longer", FUNCTION), ("short", FUNCTION)),
        (("sys_read", FUNCTION), ("SyS_read", FUNCTION)),
    ] {
        for (first, second) in [(better, worse), (worse, better)] {
            let file = ElfBuilder::program(0, 0).symbol(first.0, first.1, 0, 8).symbol(second.0, second.1, 0, 8);
            assert_eq!(names(&file, [0]), [format!("{}+0", better.0)]);
        }
    }
}

#[test]
fn only_a_symbol_without_a_size_reaches_to_the_next() {
    let file = ElfBuilder::program(0, 0).symbol("open", LABEL, 0, 0).symbol("sized", FUNCTION, 16, 4);
    assert_eq!(names(&file, [12, 16, 20]), ["open+12", "sized+0", "?"]);
}

#[test]
fn a_function_goes_on_after_one_that_is_nested_in_it() {
    let file = ElfBuilder::program(0, 0).symbol("outer", FUNCTION, 0, 32).symbol("inner", FUNCTION, 8, 4);
    assert_eq!(names(&file, [8, 12, 32]), ["inner+0", "outer+12", "?"]);
}

#[test]
fn thumb_bits_and_mapping_symbols_are_dropped() {
    let file = ElfBuilder::new(elf::EM_ARM, Some(0x8000)).section(".text", CODE, &[0; 16]);
    let file = file.symbol("thumb", FUNCTION, 1, 0).symbol("$t", LABEL, 0, 0).symbol("$d.1", LABEL, 8, 0);
    assert_eq!(names(&file, [0, 8]), ["thumb+0", "thumb+8"]);
}

#[test]
fn stubs_are_named_after_their_targets() {
    let file = ElfBuilder::program(0, 0).symbol("_init", FUNCTION, 0, 0).import("_Z3fooi");
    let slots = [(0, 2, elf::R_AARCH64_JUMP_SLOT), (8, 0, elf::R_AARCH64_IRELATIVE), (16, 2, elf::R_AARCH64_TLSDESC)];
    let lazy = file.clone().section(".plt", CODE, &[0; 64]).relocations(".rela.plt", &slots);
    assert_eq!(
        names(&lazy, [4, 32, 48, 64].map(|offset| SPACING + offset)),
        [".plt+4", "foo(int)@plt+0", "offset_0x1130@plt+0", "?"]
    );
    let headless = file.section(".plt", CODE, &[0; 32]).relocations(".rela.plt", &slots[..2]);
    assert_eq!(names(&headless, [SPACING]), ["foo(int)@plt+0"]);
}

#[test]
fn names_are_demangled_and_escaped() {
    let file = (ElfBuilder::program(0, 0).symbol("_ZN4core3fmt5write17h0123456789abcdefE", FUNCTION, 0, 4))
        .symbol("_RNvCs1234_7mycrate3foo", FUNCTION, 4, 4)
        .symbol("f", FUNCTION, 8, 4)
        .symbol("a\nb", FUNCTION, 12, 4);
    assert_eq!(names(&file, [0, 4, 8, 12]), ["core::fmt::write+0", "mycrate::foo+0", "f+0", "a\\x0ab+0"]);
    let mut host = Host::new();
    host.options.keep_mangled = true;
    assert_eq!(name_at(&host.run(file.build()), ENTRY + 4), "_RNvCs1234_7mycrate3foo+0");
}
