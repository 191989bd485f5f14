//! Matches the name that a user gives for a function against the names of symbols.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

/// How many names are offered in place of one that matches nothing.
const MOST_SUGGESTIONS: usize = 5;
/// Names that are less alike than this, on a scale from 0 to 1, are not offered.
const LEAST_LIKENESS: f64 = 0.5;
/// Only so many characters of a name are compared, since the work grows with their square.
const LONGEST_COMPARED: usize = 128;

/// A function as a user names it. The parameter list, the return type and the template arguments may be left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionName(String);

impl FunctionName {
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// Whether it names the symbol.
    pub fn matches(&self, symbol: &str) -> bool {
        if symbol == self.0 {
            return true;
        }
        if !symbol.ends_with('>') && !symbol.contains('(') || symbol.ends_with("@plt") {
            return false;
        }
        let (typed, name) = (without_parameters(symbol), without_return_type(without_parameters(symbol)));
        let with_parameters = &symbol[typed.len() - name.len()..];
        [typed, name, with_parameters, without_last_group(name, '<', '>')].contains(&&*self.0)
    }

    /// Whether it names the symbol, or the function that a compiler copied it from, as `f` names `f.constprop.0`.
    /// What tells functions of one name apart may be left out too.
    pub fn matches_with_clones(&self, symbol: &str) -> bool {
        let rest = symbol.strip_prefix(&self.0);
        self.matches(symbol) || rest.is_some_and(|rest| rest.starts_with('.') || rest.starts_with(" ["))
    }

    /// The symbols that were most likely meant, the nearest first.
    pub fn nearest<'a>(&self, symbols: impl IntoIterator<Item = &'a str>) -> NearestNames {
        let wanted = comparable(&self.0);
        let distinct: BTreeSet<&str> = symbols.into_iter().collect();
        let rated = distinct.into_iter().map(|symbol| (likeness(&wanted, &comparable(symbol)), symbol));
        let mut alike: Vec<_> = rated.filter(|&(likeness, _)| likeness >= LEAST_LIKENESS).collect();
        alike.sort_by(|first, second| second.0.total_cmp(&first.0));
        NearestNames(alike.into_iter().take(MOST_SUGGESTIONS).map(|(_, symbol)| symbol.to_owned()).collect())
    }
}

impl FromStr for FunctionName {
    type Err = Infallible;

    fn from_str(name: &str) -> Result<Self, Infallible> {
        Ok(Self::new(name))
    }
}

impl fmt::Display for FunctionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Names to offer in place of one that matched nothing. Its text ends a message, and is empty if there are none.
#[derive(Clone, Debug, Default)]
pub struct NearestNames(Vec<String>);

impl fmt::Display for NearestNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [] => Ok(()),
            [only] => write!(f, "; the nearest name is '{only}'"),
            names => write!(f, "; the nearest names are '{}'", names.join("', '")),
        }
    }
}

/// Cuts off the parameter list and what follows it, such as `const` or `[clone .cold]`.
fn without_parameters(symbol: &str) -> &str {
    match symbol.rfind(')') {
        // The brackets in `(anonymous namespace)::f` and in `f()::counter` are part of the name.
        Some(end) if !symbol[end..].contains([':', '>']) => without_last_group(&symbol[..=end], '(', ')'),
        _ => symbol,
    }
}

/// Cuts off the brackets that end a name, with what is in them.
fn without_last_group(name: &str, open: char, close: char) -> &str {
    let mut depth = 0;
    for (at, character) in name.char_indices().rev() {
        depth += i64::from(character == close) - i64::from(character == open);
        if depth <= 0 {
            return if character == open && depth == 0 && at > 0 { &name[..at] } else { name };
        }
    }
    name
}

/// The name of a template's instance starts with its return type, which ends at the last space outside brackets.
fn without_return_type(name: &str) -> &str {
    let (mut depth, mut start) = (0, 0);
    for (at, character) in name[..name.find("operator").unwrap_or(name.len())].char_indices() {
        match character {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth -= 1,
            ' ' if depth == 0 => start = at + 1,
            _ => {}
        }
    }
    &name[start..]
}

fn comparable(symbol: &str) -> String {
    let name = without_last_group(without_return_type(without_parameters(symbol)), '<', '>');
    name.chars().take(LONGEST_COMPARED).flat_map(char::to_lowercase).collect()
}

/// A name counts as near if it is misspelt, lacks its namespace, or is a part of the symbol.
fn likeness(wanted: &str, symbol: &str) -> f64 {
    let unqualified = symbol.rsplit("::").next().unwrap_or(symbol);
    let as_part = if symbol.contains(wanted) { 0.6 + 0.4 * wanted.len() as f64 / symbol.len() as f64 } else { 0.0 };
    let spelling = |name| strsim::normalized_damerau_levenshtein(wanted, name);
    spelling(symbol).max(0.95 * spelling(unqualified)).max(as_part)
}
