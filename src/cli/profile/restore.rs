//! Takes summed profiles back to the addresses of their ELF files, from which a compiler's profile is made.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};

use super::choice::BinaryChoice;
use crate::analysis::profile::{BinaryId, CountedBinary, ListedBinary, ListedKind, Profile, ProfileSum};
use crate::base::KERNEL_NAME;
use crate::cli::input::shown;
use crate::cli::outcome::note;
use crate::diagnostics::profile::first_few;
use crate::image::{Image, Images, RecordedHints};

/// Turns each profile back into counts by ELF address, with the binary that it is of.
pub fn restore_addresses(sum: &mut ProfileSum, choice: &BinaryChoice, strict: bool) -> Result<()> {
    let images = Images::new(choice.search.options(), RecordedHints::default());
    let mut failures = Vec::new();
    for (id, profile) in std::mem::take(&mut sum.profiles).into_profiles() {
        match restore(id.as_ref(), &profile, &images, choice) {
            Ok(binary) => sum.add_binary(BinaryId::new(binary.code.build_id(), &binary.name), binary),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    let fatal = (!failures.is_empty() && (strict || sum.is_empty())).then(|| failures.remove(0));
    first_few(&failures).for_each(|reason| note(format_args!("no profile: {reason}")));
    fatal.map_or(Ok(()), |reason| Err(anyhow!(reason)))
}

fn restore(id: Option<&BinaryId>, profile: &Profile, images: &Images, choice: &BinaryChoice) -> Result<CountedBinary> {
    let build_id = id.and_then(BinaryId::build_id);
    let find = |name: &str| -> Result<Arc<Image>> {
        let is_kernel = name.starts_with(KERNEL_NAME) || name == "vmlinux";
        let kind = if is_kernel { ListedKind::Kernel { start: None } } else { ListedKind::User };
        let loaded_image = images.place(&Arc::new(ListedBinary::new(name.into(), build_id, kind).mapping()));
        let advice = "name the file with --binary-file, or its folder with --symdir";
        loaded_image.image().cloned().map_err(|missing| anyhow!("{name}: {missing}; {advice}"))
    };
    let image = match (&choice.file, &profile.name) {
        (Some(file), None) => Arc::clone(file),
        (Some(file), Some(_)) if file.has_code() => Arc::clone(file),
        // A separate debug file does not have the layout that offsets in the file count by.
        (_, Some(name)) => find(name)?,
        (None, None) => bail!("the profiles do not say which binary they are of; name it with --binary-file"),
    };
    let path = shown(image.path()).to_string();
    let binary = CountedBinary::of_profile(profile.name.clone().unwrap_or_else(|| path.clone()), &image, profile);
    ensure!(
        build_id.is_some() || binary.fits_its_code(),
        "the profiles have no build ID, and their branches do not fit the code of {path}, so they are of another binary"
    );
    Ok(binary)
}
