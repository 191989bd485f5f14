//! Finds the file behind a mapping, and gives its code, symbols and source lines.
