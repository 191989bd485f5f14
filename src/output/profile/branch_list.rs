//! Reads and writes simpleperf's files of branch lists.
//!
//! The older form is one protobuf message, which may be compressed as a whole. The newer has a
//! header and then any number of messages, each after its length, and each perhaps compressed.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use rustc_hash::FxHashMap;

use crate::analysis::profile::{BranchList, BranchLists, ListedBinary, ListedKind, parse_build_id};
use crate::base::Address;
use crate::perf_data::ZSTD_MAGIC;

const MAGIC: &[u8; 24] = b"simpleperf:EtmBranchList";
/// What comes before the magic in the older form: the tag of field 1, and its length.
const MAGIC_FIELD: [u8; 2] = [0x0a, MAGIC.len() as u8];
const VERSION: u32 = 1;

/// The most that the messages of one file may decompress to, and that the entries of one message may take in memory.
const MOST_PLAIN_BYTES: u64 = 1 << 30;
/// How many lists a message of the newer form is given.
const LISTS_PER_MESSAGE: usize = 1 << 18;

const USER: u32 = 0;
const KERNEL: u32 = 1;
const MODULE: u32 = 2;

#[derive(Message)]
struct FileContents {
    #[prost(bytes = "vec", tag = "1")]
    magic: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    binaries: Vec<BinaryMessage>,
    /// Samples of branch stacks, which are not read.
    #[prost(bytes = "vec", optional, tag = "3")]
    samples: Option<Vec<u8>>,
}

#[derive(Message)]
struct BinaryMessage {
    #[prost(bytes = "vec", tag = "1")]
    path: Vec<u8>,
    /// In hexadecimal.
    #[prost(string, tag = "2")]
    build_id: String,
    #[prost(message, repeated, tag = "3")]
    starts: Vec<StartMessage>,
    #[prost(uint32, tag = "4")]
    kind: u32,
    #[prost(message, optional, tag = "5")]
    kernel: Option<KernelMessage>,
}

#[derive(Message)]
struct StartMessage {
    #[prost(uint64, tag = "1")]
    address: u64,
    #[prost(message, repeated, tag = "2")]
    lists: Vec<ListMessage>,
}

#[derive(Message)]
struct ListMessage {
    #[prost(bytes = "vec", tag = "1")]
    packed: Vec<u8>,
    #[prost(uint32, tag = "2")]
    atom_count: u32,
    #[prost(uint64, tag = "3")]
    count: u64,
}

#[derive(Message)]
struct KernelMessage {
    /// 0 if the lists have ELF addresses.
    #[prost(uint64, tag = "1")]
    start: u64,
}

/// The repeated messages that lie within one another, outermost first: the tag of each, and its size in memory.
const NESTING: [(u32, usize); 3] =
    [(2, size_of::<BinaryMessage>()), (3, size_of::<StartMessage>()), (2, size_of::<ListMessage>())];

/// Takes what a message's entries need in memory out of `room`. An empty entry has two bytes, but needs up to a hundred.
fn reserve_entries(mut message: &[u8], nesting: &[(u32, usize)], room: &mut u64) -> Result<(), ListError> {
    let Some((&(entry_tag, entry_size), inner)) = nesting.split_first() else { return Ok(()) };
    while !message.is_empty() {
        let (tag, wire_type) = decode_key(&mut message).map_err(damaged)?;
        if tag != entry_tag || wire_type != WireType::LengthDelimited {
            skip_field(wire_type, tag, &mut message, DecodeContext::default()).map_err(damaged)?;
            continue;
        }
        let len = usize::try_from(decode_varint(&mut message).map_err(damaged)?).map_err(damaged)?;
        let entry = message.split_off(..len).ok_or_else(|| damaged("an entry reaches past the end of its message"))?;
        *room = room.checked_sub(entry_size as u64).ok_or(ListError::TooLarge)?;
        reserve_entries(entry, inner, room)?;
    }
    Ok(())
}

/// What is wrong with a file of branch lists.
#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("its branch lists are of version {0}, and only version {VERSION} is known")]
    Version(u32),
    #[error("its branch lists are cut short")]
    Cut,
    #[error("its branch lists are damaged: {0}")]
    Damaged(String),
    #[error("its branch lists are larger than 1 GiB once unpacked, which is the limit")]
    TooLarge,
    #[error("it holds samples of branch stacks (LBR), which are not read")]
    Samples,
}

fn damaged(cause: impl ToString) -> ListError {
    ListError::Damaged(cause.to_string())
}

/// Whether a file holds branch lists, going by its start.
pub fn is_branch_list(mut file: impl Read) -> bool {
    let mut start = [0; MAGIC_FIELD.len() + MAGIC.len()];
    if file.read_exact(&mut start).is_err() {
        return false;
    }
    if start.starts_with(&ZSTD_MAGIC) {
        let compressed = io::Cursor::new(start).chain(file);
        if zstd::Decoder::new(compressed).and_then(|mut plain| plain.read_exact(&mut start)).is_err() {
            return false;
        }
    }
    start.starts_with(MAGIC) || start.strip_prefix(&MAGIC_FIELD) == Some(MAGIC)
}

/// The lists that could be read, and the first thing that was wrong, if anything was.
pub fn read_branch_lists(bytes: &[u8]) -> (BranchLists, Option<ListError>) {
    let mut reader = ListReader { lists: BranchLists::default(), room: MOST_PLAIN_BYTES, error: None };
    let outcome = match bytes.strip_prefix(MAGIC) {
        Some(rest) => reader.messages(rest),
        None => reader.message(bytes, bytes.starts_with(&ZSTD_MAGIC)),
    };
    (reader.lists, reader.error.or(outcome.err()))
}

struct ListReader {
    lists: BranchLists,
    /// How many more bytes of messages may be read.
    room: u64,
    /// The first fault after which reading went on.
    error: Option<ListError>,
}

impl ListReader {
    fn messages(&mut self, after_magic: &[u8]) -> Result<(), ListError> {
        let (&version, rest) = after_magic.split_first_chunk().ok_or(ListError::Cut)?;
        if u32::from_le_bytes(version) != VERSION {
            return Err(ListError::Version(u32::from_le_bytes(version)));
        }
        let (&is_compressed, mut rest) = rest.split_first().ok_or(ListError::Cut)?;
        while !rest.is_empty() {
            let (&len, later) = rest.split_first_chunk().ok_or(ListError::Cut)?;
            let (message, later) = later.split_at_checked(u32::from_le_bytes(len) as usize).ok_or(ListError::Cut)?;
            match self.message(message, is_compressed == 1) {
                Err(ListError::TooLarge) => return Err(ListError::TooLarge),
                outcome => self.error = self.error.take().or(outcome.err()),
            }
            rest = later;
        }
        Ok(())
    }

    fn message(&mut self, stored: &[u8], is_compressed: bool) -> Result<(), ListError> {
        let mut plain = Cow::Borrowed(stored);
        if is_compressed {
            let mut bytes = Vec::new();
            let read = zstd::Decoder::with_buffer(stored).map_err(damaged)?.take(self.room + 1).read_to_end(&mut bytes);
            if let Err(error) = read {
                self.room = self.room.saturating_sub(bytes.len() as u64);
                return Err(damaged(error));
            }
            plain = bytes.into();
        }
        self.room = self.room.checked_sub(plain.len() as u64).ok_or(ListError::TooLarge)?;
        let mut room_for_entries = MOST_PLAIN_BYTES;
        reserve_entries(&plain, &NESTING, &mut room_for_entries)?;
        let contents = FileContents::decode(&*plain).map_err(damaged)?;
        for binary in contents.binaries {
            let outcome = self.binary(binary);
            self.error = self.error.take().or(outcome.err());
        }
        contents.samples.map_or(Ok(()), |_| Err(ListError::Samples))
    }

    fn binary(&mut self, message: BinaryMessage) -> Result<(), ListError> {
        let kind = match message.kind {
            USER => ListedKind::User,
            KERNEL => {
                let start = message.kernel.map(|kernel| Address(kernel.start));
                ListedKind::Kernel { start: start.filter(|start| start.0 != 0) }
            }
            MODULE => ListedKind::Module,
            other => return Err(damaged(format_args!("a binary is of the unknown type {other}"))),
        };
        let digits = message.build_id.trim_start_matches("0x");
        let build_id = parse_build_id(digits).ok_or_else(|| damaged("a build ID is not hexadecimal"))?;
        let mut outcome = Ok(());
        let lists = message.starts.iter().flat_map(|start| start.lists.iter().map(|list| (start.address, list)));
        let lists = lists.filter_map(|(address, stored)| {
            let list = BranchList::from_packed(address, &stored.packed, stored.atom_count);
            if list.is_none() {
                outcome = Err(damaged("a list is shorter than its length"));
            }
            Some((list?, stored.count))
        });
        self.lists.add(ListedBinary::new(message.path, build_id, kind), lists);
        outcome
    }
}

/// Which form of file is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListForm {
    /// The older one, which every release of simpleperf reads.
    OneMessage,
    /// The newer one, with its messages compressed.
    Compressed,
}

/// Writes the lists of each binary in order of address.
pub fn write_branch_lists<'l>(
    binaries: impl Iterator<Item = (&'l ListedBinary, &'l FxHashMap<BranchList, u64>)>,
    form: ListForm,
    mut out: impl Write,
) -> io::Result<()> {
    match form {
        ListForm::OneMessage => out.write_all(&[&MAGIC_FIELD[..], MAGIC].concat())?,
        ListForm::Compressed => out.write_all(&[MAGIC, &VERSION.to_le_bytes()[..], &[1]].concat())?,
    }
    for (binary, lists) in binaries {
        let mut lists: Vec<_> = lists.iter().collect();
        lists.sort_unstable();
        // Messages that follow one another without a length are read as one.
        if form == ListForm::OneMessage {
            out.write_all(&encode(binary, &lists))?;
            continue;
        }
        for part in lists.chunks(LISTS_PER_MESSAGE) {
            let message = zstd::bulk::compress(&encode(binary, part), zstd::DEFAULT_COMPRESSION_LEVEL)?;
            out.write_all(&u32::try_from(message.len()).map_err(io::Error::other)?.to_le_bytes())?;
            out.write_all(&message)?;
        }
    }
    Ok(())
}

fn encode(binary: &ListedBinary, lists: &[(&BranchList, &u64)]) -> Vec<u8> {
    let list_message = |&(list, &count): &(&BranchList, &u64)| ListMessage {
        packed: list.packed().into(),
        atom_count: list.atom_count(),
        count,
    };
    let starts = lists.chunk_by(|first, second| first.0.start == second.0.start);
    let starts =
        starts.map(|lists| StartMessage { address: lists[0].0.start, lists: lists.iter().map(list_message).collect() });
    let (kind, kernel) = match binary.kind {
        ListedKind::User => (USER, None),
        ListedKind::Kernel { start } => (KERNEL, Some(KernelMessage { start: start.unwrap_or_default().0 })),
        ListedKind::Module => (MODULE, None),
    };
    let build_id = binary.build_id().map(|id| id.to_string()).unwrap_or_default();
    let message = BinaryMessage { path: binary.path.clone(), build_id, starts: starts.collect(), kind, kernel };
    FileContents { magic: Vec::new(), binaries: vec![message], samples: None }.encode_to_vec()
}
