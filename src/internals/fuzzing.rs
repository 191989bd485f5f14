//! Checks that must hold for any bytes at all, for the fuzz targets and the seeded tests. Each
//! panics if its check fails.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::num::NonZeroUsize;
use std::path::Path;

use crate::base::{Address, CoreProfile, Etm3Registers, Etm4Registers, IntelPtConfig, Protocol, SharedBytes};
use crate::base::{Mapping, MappingKind, text_file};
use crate::code::Location;
use crate::code::{MemoryRegion, Program};
use crate::decode::frames::{self, Deformatter, FRAME_LEN, UNNAMED};
use crate::decode::protocol::{ElementDecoder, lister};
use crate::decode::{DecodeInput, DecodeOptions, listing};
use crate::demangle::Demangling;
use crate::image::{Images, RecordedHints, SearchOptions, check_kallsyms};
use crate::input::{self, Framing, Recording, UnitId};
use crate::output::dump::{self, DecodedListing, Selection};
use crate::output::profile::read_profiles;
use crate::session::Session;

/// A protocol, whose registers come from the first bytes of the data.
#[derive(Clone, Copy, Debug)]
pub enum ProtocolKind {
    Etm3,
    Ptm,
    Etm4,
    Ete,
    IntelPt,
}

impl ProtocolKind {
    pub const ALL: [Self; 5] = [Self::Etm3, Self::Ptm, Self::Etm4, Self::Ete, Self::IntelPt];

    /// The protocol, a small size to cut the stream by, and the stream.
    fn read(self, data: &[u8]) -> Option<(Protocol, NonZeroUsize, &[u8])> {
        let (&[options, depth], data) = data.split_first_chunk()?;
        let (registers, stream) = data.split_first_chunk::<16>()?;
        let word = |index: usize| u32::from_le_bytes(registers.as_chunks().0[index]);
        let profile = if options >= 0x80 { CoreProfile::Microcontroller } else { CoreProfile::Application };
        let old = Etm3Registers { cr: word(0), ccer: word(1), idr: word(2), profile };
        let idr8 = depth.saturating_sub(0x80).into();
        let new =
            Etm4Registers { configr: word(0), idr0: word(1), idr1: word(2), idr2: word(3), idr8, devarch: 0, profile };
        let intel = IntelPtConfig {
            has_tsc: word(0) & 1 == 1,
            mtc_period: (word(0) & 2 != 0).then_some(depth),
            has_cyc: word(0) & 4 != 0,
            has_uncompressed_returns: word(0) & 8 != 0,
            tsc_ratio_numerator: word(1),
            tsc_ratio_denominator: word(2),
            max_nonturbo_ratio: word(3) as u8,
            recent_tsc: u64::from(word(3)) << 32,
            ..IntelPtConfig::default()
        };
        let protocols = [
            Protocol::Etm3(old),
            Protocol::Ptm(old),
            Protocol::Etm4(new),
            Protocol::Ete(new),
            Protocol::IntelPt(intel),
        ];
        Some((protocols[self as usize], NonZeroUsize::MIN.saturating_add(usize::from(options & 0x7f)), stream))
    }
}

/// However a stream is sliced, it has the same elements and the same listing.
pub fn check_packets(kind: ProtocolKind, data: &[u8]) {
    let Some((protocol, size, stream)) = kind.read(data) else { return };
    let read = |size: usize| {
        let (mut decoder, mut lister) = (ElementDecoder::new(&protocol), lister(&protocol));
        let (mut elements, mut lines) = (Vec::new(), Vec::new());
        for slice in stream.chunks(size) {
            decoder.feed(slice, &mut elements);
            lister.feed(slice, &mut |entry| lines.push((entry.offset, entry.name, entry.description.to_string())));
        }
        decoder.finish(&mut elements);
        (elements, lines, decoder.unsynced_bytes())
    };
    assert_eq!(read(size.get()), read(usize::MAX));
}

/// The fast deformatter agrees with the one that goes byte by byte.
pub fn check_frames(data: &[u8]) {
    let (whole_frames, _) = data.as_chunks::<FRAME_LEN>();
    let (mut deformatter, mut rest) = (Deformatter::default(), Some(data));
    for section in whole_frames.split(|frame| frames::starts_with_barrier(frame)) {
        let (mut expected, mut id) = (BTreeMap::<_, Vec<u8>>::new(), UNNAMED);
        for frame in section {
            listing::data_bytes(frame, &mut id)
                .for_each(|(owner, byte, _)| expected.entry(owner).or_default().push(byte));
        }
        rest = deformatter.split(rest.expect("a barrier was missed"), UNNAMED);
        assert_eq!(deformatter.iter().map(|(id, bytes)| (id, bytes.to_vec())).collect::<BTreeMap<_, _>>(), expected);
        assert_eq!(frames::last_id(section.as_flattened()).unwrap_or(UNNAMED), id);
    }
    assert_eq!(rest, None);
}

/// Any trace of any code decodes to the same queue packets, however it is split into jobs.
///
/// The data is a byte for the protocol, `CODE_LEN` bytes of code at address 0, and then as for
/// [`check_packets`].
pub fn check_following(data: &[u8]) {
    const CODE_LEN: usize = 256;
    let Some(([kind, code @ ..], data)) = data.split_first_chunk::<{ 1 + CODE_LEN }>() else { return };
    let Some((protocol, size, stream)) = ProtocolKind::ALL[usize::from(*kind) % ProtocolKind::ALL.len()].read(data)
    else {
        return;
    };
    let decoded = |piece_size| {
        let recording =
            Recording::bare(&[(None, protocol)], Framing::Raw(UnitId(0)), SharedBytes::new(stream.to_vec()));
        let region = MemoryRegion::new(Address(0), *code);
        let program = Program::in_memory(&recording, move |_, _| Some(region.clone()));
        let options = DecodeOptions { piece_size, ..DecodeOptions::default() };
        let (session, selection) = (Session::new(DecodeInput::new(recording, program, options)), Selection::default());
        let (mut listing, mut text) =
            (DecodedListing::new(session.recording(), session.program(), &selection), Vec::new());
        session.for_each_slice(|slice| listing.write(slice, &mut text)).expect("a vector takes any write");
        String::from_utf8(text).expect("the dump is text")
    };
    assert_eq!(decoded(Some(size)), decoded(None));
}

/// A file is either refused, or read and listed to its end.
pub fn check_reading(path: &Path) {
    if let Ok(recording) = input::open(path) {
        dump::write(&recording, &Selection::default(), &mut io::sink()).expect("a sink takes any write");
    }
}

/// Runs a command line in this process.
pub fn run(arguments: impl IntoIterator<Item = OsString>) {
    let _ = crate::cli::run(arguments);
}

/// Any name is spelled without a panic, and stays on one line.
pub fn check_demangling(name: &[u8]) {
    for prefix in ["", "_Z"] {
        assert!(!Demangling::Demangled.spell(&[prefix.as_bytes(), name].concat()).contains('\n'));
    }
}

/// Loads a file as a program, as a kernel module and as a kernel, and asks each for code, symbols and lines.
pub fn check_binary(path: &Path) {
    const START: u64 = 0x1000_0000;
    let search = SearchOptions { vmlinux: Some(path.into()), ignore_build_ids: true, ..SearchOptions::default() };
    let images = Images::new(search, RecordedHints::default());
    for kind in [MappingKind::User, MappingKind::Module, MappingKind::Kernel] {
        let path = path.as_os_str().as_encoded_bytes().into();
        let mapping = Mapping {
            start: Address(START),
            len: 1 << 20,
            file_offset: 0,
            path,
            build_id: None,
            executable: true,
            kind,
        };
        let loaded_image = images.place(&mapping.into());
        for address in (START..START + 0x3000).step_by(0x84).map(Address) {
            let line = Location { address, loaded_image: Some(&loaded_image) }.source_line();
            std::hint::black_box((loaded_image.code_at(address), loaded_image.symbol(address), line));
        }
    }
}

/// Reads a text as a profile and as kallsyms. A profile that is read is written, and reads back as the same.
pub fn check_text(path: &Path) {
    let _ = check_kallsyms(path);
    let bytes = std::fs::read(path).expect("the fuzzer has written it");
    for profile in read_profiles(text_file::decode(&bytes).as_bytes()).into_iter().flatten() {
        let mut text = Vec::new();
        profile.write(&mut text).expect("a vector takes any write");
        if !profile.is_empty() {
            assert!(read_profiles(&text).is_ok_and(|again| again[0].ranges == profile.ranges));
        }
    }
}
