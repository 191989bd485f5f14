use proptest::prelude::*;

use super::*;
use crate::analysis::edges::BranchEnds;
use crate::analysis::profile::*;
use crate::base::{Address, BuildId};
use crate::image::Segment;

const FORMATS: [ProfileFormat; 4] = [
    ProfileFormat::Autofdo(AddressOrigin::File),
    ProfileFormat::Autofdo(AddressOrigin::FirstLoad),
    ProfileFormat::Llvm,
    ProfileFormat::Bolt,
];

/// Counts by ELF address.
#[derive(Clone, Debug, Default)]
struct Ran {
    ranges: Vec<((u64, u64), u64)>,
    branches: Vec<(BranchEnds, u64)>,
}

impl Ran {
    /// In a program laid out as lld does it, where every convention gives another number.
    fn to_text(&self, format: ProfileFormat) -> Profile {
        let code =
            Segment { address: 0x21_1700, file_offset: 0x1700, file_size: 0x900, memory_size: 0x900, executable: true };
        let layout = BinaryLayout { first_load_address: 0x20_0000, executable_segments: vec![code] };
        let counts = layout.profile(format, &self.ranges, &self.branches);
        Profile { name: Some("/bin/loop".into()), build_id: BuildId::new(&[0xab, 0xcd]), ..counts }
    }
}

/// A function that is called from outside, loops, and returns.
fn looping() -> Ran {
    let (start, end) = (Some(0x21_1700), Some(0x21_1710));
    Ran {
        ranges: vec![((0x21_1700, 0x21_1710), 9)],
        branches: vec![((None, start), 1), ((end, start), 8), ((end, None), 1)],
    }
}

fn written(text: &Profile) -> String {
    let mut out = Vec::new();
    text.write(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn read_one(text: &str) -> Profile {
    let [profile] = read_profiles(text.as_bytes()).unwrap().try_into().unwrap();
    profile
}

#[test]
fn each_consumer_gets_its_own_addresses_and_only_autofdo_gets_comments() {
    let notes = "// build_id: 0xabcd000000000000000000000000000000000000\n// /bin/loop\n";
    let expected = [
        format!("1\n1700-1710:9\n0\n3\n0->1700:1\n1710->0:1\n1710->1700:8\n{notes}"),
        format!(
            "1\n11700-11710:9\n0\n3\n0->11700:1\n11710->0:1\n11710->11700:8\n\
             // addresses: relative to the first PT_LOAD\n{notes}"
        ),
        "1\n700-710:9\n2\n0->700:1\n710->700:8\n".into(),
        "F 211700 211710 9\nB 0 211700 1 0\nB 211710 0 1 0\nB 211710 211700 8 0\n".into(),
    ];
    assert_eq!(FORMATS.map(|format| written(&looping().to_text(format))), expected);
}

#[test]
fn addresses_outside_the_code_are_outside_the_binary() {
    let branches = vec![((Some(0x20_0004), Some(0x21_1700)), 2), ((None, Some(0x21_1700)), 3)];
    let profile = Ran { ranges: vec![((0x20_0000, 0x20_0004), 1)], branches };
    assert_eq!(written(&profile.to_text(ProfileFormat::Llvm)), "0\n1\n0->700:5\n");
}

#[test]
fn simpleperfs_layout_holds_several_binaries_in_order_of_path() {
    for format in [ProfileFormat::Autofdo(AddressOrigin::File), ProfileFormat::Bolt] {
        let other = Profile { name: Some("/a".into()), build_id: None, ..looping().to_text(format) };
        let mut out = Vec::new();
        write_like_simpleperf(vec![&looping().to_text(format), &other], &mut out).unwrap();
        assert_eq!(read_profiles(&out).unwrap(), [other, looping().to_text(format)]);
    }
}

#[test]
fn simpleperfs_layout_warns_of_several_binaries() {
    let profile = looping().to_text(ProfileFormat::Bolt);
    for (count, start) in [(1, "F 211700"), (2, "// Several binaries")] {
        let mut out = Vec::new();
        write_like_simpleperf(vec![&profile; count], &mut out).unwrap();
        assert!(out.starts_with(start.as_bytes()), "{count}");
    }
}

#[test]
fn every_record_of_bolts_is_written_as_it_was_read_and_has_its_range() {
    let text = "T 4 10 18 1\nR 18 8 c 2\nF 0 4 3\nf 8 c 4\nB c 0 5 0\n";
    let profile = read_one(text);
    assert_eq!(written(&profile), text);
    assert_eq!(*profile.all_ranges().sums(), [((0, 4), 3), ((8, 0xc), 6), ((0x10, 0x18), 1)]);
    assert_eq!(*profile.all_branches().sums(), [((4, 0x10), 1), ((0xc, 0), 5), ((0x18, 8), 2)]);
}

#[test]
fn branch_lists_keep_their_kind_of_binary_and_are_written_alike_in_whatever_order_they_came() {
    let kinds = [ListedKind::User, ListedKind::Module, ListedKind::Kernel { start: Some(Address(0x8000)) }];
    let file = |starts: Vec<u64>| {
        let (mut lists, mut file) = (BranchLists::default(), Vec::new());
        for kind in kinds {
            let of_binary = starts.iter().map(|&start| (BranchList::from_packed(4 * start, &[1], 1).unwrap(), 1));
            lists.add(ListedBinary::new(b"/a".into(), None, kind), of_binary);
        }
        write_branch_lists(lists.iter(), ListForm::OneMessage, &mut file).unwrap();
        file
    };
    let forwards = file((0..400).collect());
    assert!(forwards == file((0..400).rev().collect()));
    let read: Vec<_> = read_branch_lists(&forwards).0.iter().map(|(binary, _)| binary.kind).collect();
    assert!(read.len() == kinds.len() && kinds.iter().all(|kind| read.contains(kind)), "{read:?}");
}

/// `f` calls `a` and `b` from one line, and has `g` inlined into another.
fn by_line(count_in_g: u64) -> SourceProfile {
    let mut inlined = BodyProfile { bytes_run: 40, ..BodyProfile::default() };
    inlined.lines.entry(LineKey { offset: 1, discriminator: 0 }).or_default().count = count_in_g;
    let mut function = BodyProfile { entries: 2, bytes_run: 100, ..BodyProfile::default() };
    let line = function.lines.entry(LineKey { offset: 3, discriminator: 5 }).or_default();
    line.count = 9;
    line.calls.extend([("a".into(), 1), ("b".into(), 8)]);
    function.inlined.insert((LineKey { offset: 4, discriminator: 0 }, "g".into()), inlined);
    SourceProfile { functions: [("f".into(), function)].into(), ..SourceProfile::default() }
}

#[test]
fn clangs_text_indents_what_is_inlined_and_has_the_most_called_target_first() {
    let mut text = Vec::new();
    write_for_clang(&by_line(10), &mut text).unwrap();
    assert_eq!(String::from_utf8(text).unwrap(), "f:100:2\n 3.5: 9 b:8 a:1\n 4: g:40\n  1: 10\n");
}

#[test]
fn gccs_file_has_each_sections_length_and_no_count_that_gcc_could_not_add_up() {
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let section = |tag, contents: Vec<u8>| [words(&[tag, contents.len() as u32]), contents].concat();
    let name = |name: &str| [&words(&[name.len() as u32 + 1]), name.as_bytes(), &[0]].concat();
    let names = [words(&[5]), ["", "a", "b", "f", "g"].map(name).concat()].concat();
    // A count takes two words, and a name is its place among the names.
    let (one_function, entries, name_lines_inlined) = ([1], [2, 0], [3, 1, 1]);
    let (line, to_a, to_b) = ([3 << 16 | 5, 2, 9, 0], [3, 1, 0, 1, 0], [3, 2, 0, 8, 0]);
    let (call_of_g, line_of_g) = ([4 << 16, 4, 1, 0], [1 << 16, 0, 0, 1 << 20]);
    let functions = [&one_function[..], &entries, &name_lines_inlined, &line, &to_a, &to_b, &call_of_g, &line_of_g];
    let expected = [
        words(&[0x6763_6461, 2, 0]),
        section(0xaa00_0000, names),
        section(0xac00_0000, words(&functions.concat())),
        section(0xae00_0000, words(&[0])),
    ];
    let mut file = Vec::new();
    write_for_gcc(&by_line(u64::MAX), &mut file).unwrap();
    assert_eq!(file, expected.concat());
}

#[test]
fn a_short_build_id_names_its_binary_alike_with_and_without_padding() {
    for len in [8, 16, 20] {
        let mut padded = [0; 20];
        padded[..len].fill(0xab);
        for bytes in [&padded[..len], &padded] {
            assert_eq!(BinaryId::new(BuildId::new(bytes), "").build_digits(), Some(&*"ab".repeat(len)));
        }
    }
}

#[test]
fn a_text_that_went_through_windows_is_read() {
    assert_eq!(written(&read_one("1\r\n  4-8:2\r\n0\r\n\r\n")), "1\n4-8:2\n0\n");
}

#[test]
fn what_only_other_tools_write_is_added_up_too() {
    for (text, doubled) in [("0\n1\n4:3\n0\n", "0\n1\n4:6\n0\n"), ("B 4 8 3 1\n", "B 4 8 6 2\n")] {
        let mut sum = read_one(text);
        sum.add(read_one(text)).unwrap();
        assert_eq!(written(&sum), doubled);
    }
}

#[test]
fn sums_stop_at_the_greatest_count() {
    let text = format!("F 4 8 {}\n", u64::MAX);
    assert_eq!(written(&read_one(&text.repeat(2))), text);
}

#[test]
fn other_formats_and_other_builds_are_not_added() {
    let mut sum = looping().to_text(FORMATS[0]);
    let rebuilt = Profile { build_id: BuildId::new(&[1]), ..sum.clone() };
    assert!(matches!(sum.add(looping().to_text(FORMATS[1])), Err(MergeError::OtherFormat { .. })));
    assert!(matches!(sum.add(rebuilt), Err(MergeError::OtherBuild { .. })));
    assert_eq!(sum, looping().to_text(FORMATS[0]));
}

#[test]
fn errors_name_the_line() {
    for (text, message) in [
        ("// nothing\n", "it holds no profile"),
        ("PERFILE2\x1b", "line 1: expected the start of an autofdo, llvm or bolt profile, found `PERFILE2\\x1b`"),
        ("2\n4-8:1\n\n4-8\n", "line 4: expected a range, `START-END:COUNT`, found `4-8`"),
        ("99999999999\n4-8:1\n", "it is cut short: expected a range, `START-END:COUNT` after line 2"),
        (
            "F 4 8 1\nT 4 8 1\n",
            "line 2: expected `F|f START END COUNT`, `B FROM TO COUNT MISPREDICTED` or `T|R FROM TO END COUNT`, \
             found `T 4 8 1`",
        ),
        ("0\n0\n0\n// build_id: 0xg\n", "line 4: expected a build ID in hexadecimal, found `// build_id: 0xg`"),
    ] {
        assert_eq!(read_profiles(text.as_bytes()).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_file_name_is_harmless_and_says_which_binary_it_is_of() {
    let long = "é".repeat(300);
    for (path, stem) in [
        ("/lib/libstdc++.so.6", "libstdc++.so.6"),
        ("[kernel.kallsyms]", "vmlinux"),
        ("[vdso]", "vdso"),
        ("/tmp/..", "_"),
        ("/tmp/-rf $(x)\\y", "rf___x__y"),
        (&long, &"_".repeat(160)),
    ] {
        let profile = Profile { name: Some(path.into()), build_id: None, ..looping().to_text(ProfileFormat::Bolt) };
        let id = BinaryId::of(&profile).unwrap();
        assert_eq!(BinaryId::in_file_name(&id.file_name(path, "bolt"), "bolt"), Some((id, stem)));
    }
    assert_eq!(BinaryId::in_file_name("shard.12.bolt", "bolt"), None);
}

fn any_profile() -> impl Strategy<Value = Ran> {
    let address = || 0x21_1700_u64..0x21_1708;
    let step = (address(), address(), proptest::option::of(address()), 1_u64..1000);
    proptest::collection::vec(step, 1..20).prop_map(|steps| {
        let mut profile = Ran::default();
        for (first, last, target, count) in steps {
            profile.ranges.push(((first, last), count));
            profile.branches.push(((Some(last), target), count));
        }
        profile
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

    #[test]
    fn damaged_branch_lists_give_at_most_what_was_written(at in any::<prop::sample::Index>(), byte: u8, is_compressed: bool) {
        let (mut lists, mut file) = (BranchLists::default(), Vec::new());
        let list = |start| Some((BranchList::from_packed(start, &[0x5a, 1], 9)?, 3));
        lists.add(ListedBinary::new(b"/a".into(), BuildId::new(&[1]), ListedKind::User), (0..4).filter_map(list));
        let form = if is_compressed { ListForm::Compressed } else { ListForm::OneMessage };
        write_branch_lists(lists.iter(), form, &mut file).unwrap();
        let count = |file: &[u8]| read_branch_lists(file).0.iter().map(|(_, lists)| lists.len()).sum::<usize>();
        prop_assert_eq!(count(&file), 4);
        prop_assert!(count(&file[..at.index(file.len())]) < 4);
        *at.get_mut(&mut file) = byte;
        prop_assert!(count(&file) <= 4);
    }

    #[test]
    fn merged_shards_equal_one_run(first in any_profile(), second in any_profile()) {
        let mut whole = first.clone();
        whole.ranges.extend(&second.ranges);
        whole.branches.extend(&second.branches);
        for format in FORMATS {
            let mut merged = read_one(&written(&first.to_text(format)));
            merged.add(read_one(&written(&second.to_text(format)))).unwrap();
            prop_assert_eq!(written(&merged), written(&whole.to_text(format)));
        }
    }
}
