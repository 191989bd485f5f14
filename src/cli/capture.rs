//! The options for bare metal: what a raw capture is, and the code that its cores ran.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Result, anyhow, bail};

use super::outcome::Usage;
use crate::base::{Address, Escaped, text_file};
use crate::image::{Firmware, FirmwareElf, MemoryImage};
use crate::input::cores::{NamedCore, UnitKind};
use crate::input::raw::{CaptureFraming, CaptureOptions, GivenRegisters};
use crate::input::{self, Input, InputError, Recording};
use crate::perf_data::PerfDataError;

pub const HEADING: &str = "Raw captures and firmware";

// Each option has its own heading, since one for the struct would also cover whatever is flattened after it.
#[derive(clap::Args, Default)]
pub struct CaptureArgs {
    /// The input is the bytes of a trace buffer or port, in this protocol
    #[arg(long, value_name = "PROTOCOL", ignore_case = true, help_heading = HEADING)]
    raw: Option<RawProtocol>,

    /// Code, symbols and source lines for a capture or a snapshot, moved by OFFSET; may be repeated
    #[arg(long, value_name = "FILE[@OFFSET]", value_parser = elf_file, help_heading = HEADING)]
    elf: Vec<FirmwareElf>,

    /// A plain image of memory, such as a ROM's; may be repeated
    #[arg(long, value_name = "FILE@ADDRESS", value_parser = memory_image, help_heading = HEADING)]
    memory: Vec<MemoryImage>,

    /// The trace unit's registers: NAME=VALUE, a file of those, a sysfs folder, or a Linux panic's metadata
    #[arg(long, value_name = "LIST", value_parser = GivenRegisters::parse, requires = "raw", help_heading = HEADING)]
    registers: Vec<GivenRegisters>,

    /// The traced core, such as cortex-m4, for its profile and its usual ID registers
    #[arg(long, value_name = "NAME", value_parser = NamedCore::parse, requires = "raw", help_heading = HEADING)]
    core: Option<NamedCore>,

    /// What lies around the trace [default: told from the bytes]
    #[arg(long, ignore_case = true, requires = "raw", help_heading = HEADING)]
    framing: Option<FramingChoice>,

    /// The offset of a circular buffer's oldest byte, which is where it would have been written next
    #[arg(long, value_name = "OFFSET", value_parser = number, requires = "raw", help_heading = HEADING)]
    wrap_at: Option<u64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RawProtocol {
    #[value(alias = "etmv3")]
    Etm3,
    #[value(alias = "pft")]
    Ptm,
    #[value(alias = "etmv4")]
    Etm4,
    Ete,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FramingChoice {
    /// One unit's bytes
    None,
    /// 16-byte frames, as an ETB, ETF or ETR holds them
    Frames,
    /// Frames from a trace port or the SWO pin, cut anywhere
    Tpiu,
}

fn number(text: &str) -> Result<u64, String> {
    text_file::number(text).ok_or_else(|| format!("{text} is no number; write 0x before a hexadecimal one"))
}

/// The two halves of `FILE@NUMBER`, unless the whole is a file's name.
fn split_at_sign(text: &str) -> Option<(&Path, &str)> {
    text.rsplit_once('@').filter(|_| !Path::new(text).exists()).map(|(path, number)| (Path::new(path), number))
}

fn elf_file(text: &str) -> Result<FirmwareElf, String> {
    let Some((path, offset)) = split_at_sign(text) else { return FirmwareElf::open(Path::new(text), 0) };
    FirmwareElf::open(
        path,
        offset.strip_prefix('-').map_or_else(|| number(offset), |it| number(it).map(u64::wrapping_neg))?,
    )
}

fn memory_image(text: &str) -> Result<MemoryImage, String> {
    let (path, address) = split_at_sign(text).ok_or("give its address too, as in rom.bin@0x1fff0000")?;
    MemoryImage::open(path, Address(number(address)?))
}

impl CaptureArgs {
    pub fn firmware(&self) -> Firmware<'_> {
        Firmware { elf_files: &self.elf, images: &self.memory }
    }

    /// `None` unless the input is a raw capture.
    fn options(&self) -> Option<CaptureOptions> {
        Some(CaptureOptions {
            kind: match self.raw? {
                RawProtocol::Etm3 => UnitKind::Etm3,
                RawProtocol::Ptm => UnitKind::Ptm,
                RawProtocol::Etm4 => UnitKind::Etm4,
                RawProtocol::Ete => UnitKind::Ete,
            },
            registers: self.registers.iter().fold(GivenRegisters::default(), GivenRegisters::and),
            core: self.core,
            profile_of_code: self.elf.iter().find_map(FirmwareElf::profile),
            framing: self.framing.map(|framing| match framing {
                FramingChoice::None => CaptureFraming::None,
                FramingChoice::Frames => CaptureFraming::Frames,
                FramingChoice::Tpiu => CaptureFraming::Port,
            }),
            wrap_at: self.wrap_at,
        })
    }

    /// Opens any input. The text of an error leaves the path for the caller to add.
    pub fn open(&self, path: &Path) -> Result<Recording> {
        let whole = |path: &Path| input::open(path).map(|recording| Input { recording, rest: None });
        Ok(self.open_with(path, whole)?.recording)
    }

    /// Like [`Self::open`], but leaves what is no raw capture to `open_other`.
    pub fn open_with(&self, path: &Path, open_other: impl FnOnce(&Path) -> Result<Input, InputError>) -> Result<Input> {
        if let Some(options) = self.options() {
            if let Some(contradiction) = options.contradiction() {
                bail!(Usage(contradiction));
            }
            return Ok(Input { recording: options.open(path)?, rest: None });
        }
        let input = open_other(path).map_err(|error| match error {
            InputError::PerfData(PerfDataError::NotPerfData) => anyhow!(
                "{error}; if it is a raw capture of trace, say so: -i CAPTURE --raw etm3|ptm|etm4|ete --elf FIRMWARE \
                 [--core NAME] [--registers NAME=VALUE,...]"
            ),
            InputError::Io(ref cause) if cause.kind() == ErrorKind::NotFound && path == Path::new("perf.data") => {
                anyhow!("{error}; name the recording with -i, or make one with `csdecode record`")
            }
            InputError::Directory if path.join("perf.data").is_file() => {
                anyhow!("it is a directory; name the recording in it, {}", Escaped::path(&path.join("perf.data")))
            }
            other => other.into(),
        })?;
        let has_code = !self.elf.is_empty() || !self.memory.is_empty();
        if has_code && !input.recording.recorder.is_bare_metal() {
            bail!(Usage(
                "--elf and --memory are for a raw capture or a snapshot; give its binaries with --symdir".into()
            ));
        }
        Ok(input)
    }
}
