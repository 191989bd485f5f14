use object::elf;

use super::builder::{CODE, CODE_OFFSET, ElfBuilder, FUNCTION};
use super::*;
use crate::base::SharedBytes;
use crate::image::Missing;

const LINKED: u64 = 0xffff_8000_8000_0000;
/// Where KASLR put `_text`.
const RUNNING: u64 = LINKED + 0x20_0000;
const MODULE: u64 = RUNNING - 0x10_0000;
const BL: u32 = 0x9400_0000;

fn vmlinux() -> Vec<u8> {
    let text = ElfBuilder::program(LINKED - CODE_OFFSET, 1).symbol("_text", FUNCTION, 0, 8);
    text.symbol("schedule", FUNCTION, 8, 8).build_id(1).build()
}

fn kernel() -> Mapping {
    let mapping = user("[kernel.kallsyms]_text", Some(1));
    Mapping { start: Address(RUNNING), file_offset: RUNNING, kind: MappingKind::Kernel, ..mapping }
}

fn module_mapping(path: &str) -> Mapping {
    Mapping { start: Address(MODULE), kind: MappingKind::Module, ..user(path, None) }
}

/// Calls its own cold section, the kernel and an unknown function, after the sections of `before`.
fn module(before: ElfBuilder) -> ElfBuilder {
    let calls = [(0, 4), (4, 2), (8, 3)].map(|(offset, symbol)| (offset, symbol, elf::R_AARCH64_CALL26));
    let code = [BL, BL, BL, 7].map(u32::to_le_bytes).concat();
    let text =
        before.section(".text", CODE, &code).symbol("probe", FUNCTION, 0, 16).import("schedule").import("unknown");
    text.relocations(".rela.text", &calls).section(".text.unlikely", CODE, &[9; 4]).symbol("cold", FUNCTION, 0, 4)
}

fn unlinked() -> ElfBuilder {
    ElfBuilder::new(elf::EM_AARCH64, None)
}

#[test]
fn vmlinux_is_moved_to_where_the_kernel_ran() {
    let mut host = Host::new();
    host.options.vmlinux = Some(host.put("build/kernel", vmlinux()));
    // simpleperf gives no address but the mapping's start, and maps up to the top of memory.
    for mapping in [kernel(), Mapping { file_offset: 0, len: RUNNING.wrapping_neg(), ..kernel() }] {
        let loaded_image = host.place(mapping);
        assert_eq!(loaded_image.name(), "[kernel.kallsyms]");
        assert_eq!(
            (byte_at(&loaded_image, RUNNING), name_at(&loaded_image, RUNNING + 12)),
            (Some(1), "schedule+4".into())
        );
        assert_eq!(loaded_image.elf_address(Address(RUNNING + 12)), Some(LINKED + 12));
    }
}

#[test]
fn names_in_brackets_give_way_to_paths_before_an_offset() {
    let host = Host::new();
    let names = |mapping| {
        let loaded_image = host.place(mapping);
        format!("{} {}", loaded_image.name(), loaded_image.name_before_offset().unwrap_or_default())
    };
    assert_eq!(names(kernel()), "[kernel.kallsyms] ");
    host.put("root/vmlinux", vmlinux());
    assert_eq!(names(kernel()), "[kernel.kallsyms] vmlinux");
    assert_eq!(names(module_mapping("/lib/snd-hda.ko.xz")), "[snd_hda] /lib/snd-hda.ko.xz");
}

#[test]
fn a_named_vmlinux_that_is_absent_is_reported() {
    let mut host = Host::new();
    host.options.vmlinux = Some(host.path("typo"));
    assert!(host.place(kernel()).image().unwrap_err().to_string().ends_with("typo cannot be read: no such file"));
}

#[test]
fn kcore_gives_the_code_and_vmlinux_the_rest() {
    let mut host = Host::new();
    host.put("kcore_dir/kcore", ElfBuilder::program(RUNNING - CODE_OFFSET, 2).stripped().build());
    host.put("kcore_dir/kallsyms", format!("{RUNNING:x} T _text\n{:x} t listed\n", RUNNING + 8));
    host.hints.kcore_dir = Some(host.path("kcore_dir"));
    let seen = || {
        let loaded_image = host.place(kernel());
        assert!(loaded_image.image().is_ok());
        (
            byte_at(&loaded_image, RUNNING),
            name_at(&loaded_image, RUNNING + 8),
            loaded_image.elf_address(Address(RUNNING)),
        )
    };
    assert_eq!(seen(), (Some(2), "listed+0".into(), None));
    host.put("root/vmlinux", vmlinux());
    assert_eq!(seen(), (Some(2), "schedule+0".into(), Some(LINKED)));
}

#[test]
fn kallsyms_of_another_boot_names_the_kernel_without_its_code() {
    let host = Host::new();
    let lines = format!("{LINKED:x} T _text\n{:x} T later\n{:x} t $x\n", LINKED + 8, LINKED + 12);
    host.put(&format!("cache/{}/kallsyms", by_id(1)), lines);
    let loaded_image = host.place(kernel());
    assert_eq!((byte_at(&loaded_image, RUNNING), name_at(&loaded_image, RUNNING + 12)), (None, "later+4".into()));
}

#[test]
fn a_modules_branches_are_aimed_or_else_unreadable() {
    let mut host = Host::new();
    host.put("root/vmlinux", vmlinux());
    host.put("root/lib/m.ko.gz", gzip(&module(unlinked()).build()));
    host.hints.kernel = Some(Arc::new(kernel()));
    let loaded_image = host.place(module_mapping("/lib/m.ko"));
    let words = [0, 4, 8, 12, 16].map(|offset| word_at(&loaded_image, MODULE + offset));
    assert_eq!(words, [Some(BL + 4), Some(BL + 0x4_0001), None, Some(7), Some(0x0909_0909)]);
    assert_eq!([4, 16].map(|offset| name_at(&loaded_image, MODULE + offset)), ["probe+4", "cold+0"]);
    assert_eq!([4, 16].map(|offset| loaded_image.elf_address(Address(MODULE + offset))), [Some(4), None]);
}

#[test]
fn a_call_that_needed_a_veneer_is_unreadable() {
    let mut host = Host::new();
    host.put("root/m.ko", module(unlinked()).build());
    for (distance, is_readable) in [((1 << 27) - 4, true), (1 << 27, false)] {
        host.hints.kallsyms = Some(SharedBytes::new(format!("{:x} T schedule\n", MODULE + 4 + distance)));
        assert_eq!(word_at(&host.place(module_mapping("/m.ko")), MODULE + 4).is_some(), is_readable);
    }
}

#[test]
fn text_behind_a_modules_veneers_is_placed_only_on_evidence() {
    let mut host = Host::new();
    host.put("root/m.ko", module(unlinked().section(".plt", CODE, &[0])).build());
    assert!(matches!(host.place(module_mapping("/m.ko")).image(), Err(Missing::UnknownModuleLayout { .. })));
    let listed = Some(SharedBytes::new(format!("{:x} t probe\t[m]\n", MODULE + 0x1000)));
    let recorded = vec![(b"/m.ko"[..].into(), 0x1000)];
    for (kallsyms, module_text_offsets) in [(listed, Vec::new()), (None, recorded)] {
        let modules = vec![Arc::new(module_mapping("/m.ko"))];
        host.hints = RecordedHints { kallsyms, modules, module_text_offsets, ..Default::default() };
        assert_eq!(word_at(&host.place(module_mapping("/m.ko")), MODULE + 0x100c), Some(7));
    }
}

#[test]
fn damage_to_any_header_gives_no_answer_outside_the_mapping() {
    let host = Host::new();
    let stubs = ElfBuilder::program(0, 1).symbol("f", FUNCTION, 0, 0).section(".plt", CODE, &[0; 48]);
    let program = super::lines::with_lines(stubs.relocations(".rela.plt", &[(0, 1, elf::R_AARCH64_JUMP_SLOT)]), 0);
    for (whole, mapping, path) in [
        (vmlinux(), Mapping { build_id: None, ..kernel() }, "root/vmlinux"),
        (module(unlinked()).build(), module_mapping("/m.ko"), "root/m.ko"),
        (program.build(), Mapping { file_offset: CODE_OFFSET, ..user("/a", None) }, "root/a"),
    ] {
        for at in (0..128).chain(CODE_OFFSET as usize..whole.len() - 8).step_by(4) {
            let mut damaged = whole.clone();
            damaged[at..at + 8].fill(0xff);
            host.put(path, damaged);
            let loaded_image = host.place(mapping.clone());
            let address = mapping.start.plus(4);
            if let Some(code) = loaded_image.code_at(address) {
                assert!(mapping.contains(code.start) && mapping.contains(code.start.plus(code.bytes.len() as u64 - 1)));
            }
            assert!(loaded_image.symbol(address).is_none_or(|symbol| !symbol.name.contains('\n')));
            let frames = loaded_image
                .elf_address(address)
                .zip(loaded_image.image().ok())
                .map(|(at, file)| file.source_frames(at));
            assert!(frames.unwrap_or_default().len() <= 2);
        }
    }
}
