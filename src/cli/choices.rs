//! The answer to a question mark, as in `--itrace=?`.

use anyhow::Result;

use crate::output::Destination;
use crate::output::fields::Field;

/// What an option takes, and what that means.
pub type Choice = (&'static str, &'static str);

/// What `-F` takes.
pub fn fields() -> impl Iterator<Item = Choice> {
    Field::ALL.iter().map(|field| (field.name(), field.meaning()))
}

pub fn asks_for_choices(values: &[String]) -> bool {
    values.iter().any(|value| value == "?")
}

pub fn print_choices(choices: &[Choice]) -> Result<()> {
    let width = choices.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let lines = choices.iter().map(|(name, meaning)| format!("{name:width$}  {meaning}\n"));
    Ok(Destination::print(lines.collect::<String>())?)
}
