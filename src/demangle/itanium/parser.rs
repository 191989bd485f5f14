//! The parser's state, and the small pieces of grammar that the rest is made from.

use std::borrow::Cow;

use super::tree::{Id, NameNode, Tree};

/// Compilers have written the scope of a dependent name in two ways that cannot be told apart up front.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScopeSyntax {
    /// Names up to an `E`.
    Terminated,
    /// One type.
    Type,
}

/// A piece of a [`NameNode::Sequence`].
pub enum Token {
    Word(&'static str),
    Part(Id),
    /// In parentheses unless it is simple.
    Operand(Id),
}

/// Keeps the recursion within any thread's stack.
const DEEPEST: usize = 160;

/// Reads a mangled C++ name into a tree.
pub struct NameParser<'a> {
    pub rest: &'a str,
    pub tree: Tree<'a>,
    pub scope_syntax: ScopeSyntax,
    /// What `S_`, `S0_` and so on stand for.
    pub substitutions: Vec<Id>,
    /// The identifier that a constructor would be named after.
    pub last_identifier: &'a str,
    depth: usize,
}

impl<'a> NameParser<'a> {
    pub fn new(rest: &'a str, scope_syntax: ScopeSyntax) -> Self {
        Self { rest, tree: Tree::default(), scope_syntax, substitutions: Vec::new(), last_identifier: "", depth: 0 }
    }

    pub fn peek(&self) -> &'a [u8] {
        self.rest.as_bytes()
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    /// The entry of `table` whose code comes next.
    pub fn eat_one_of<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(code, _)| self.eat(code)).map(|&(_, value)| value)
    }

    pub fn take(&mut self, len: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(len)?;
        self.rest = rest;
        Some(taken)
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let taken = &self.rest[..self.rest.len() - self.rest.trim_start_matches(wanted).len()];
        self.rest = &self.rest[taken.len()..];
        taken
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_digit())
    }

    /// `_` is 0, `0_` is 1, and so on.
    pub fn index(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(|c| c.is_digit(radix) && !c.is_ascii_lowercase());
        self.expect("_")?;
        Some(if digits.is_empty() { 0 } else { usize::from(u16::from_str_radix(digits, radix).ok()?) + 1 })
    }

    /// A length, and that many bytes.
    pub fn identifier(&mut self) -> Option<&'a str> {
        let len = self.digits().parse().ok()?;
        self.take(len)
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth < DEEPEST { parse(self) } else { None };
        self.depth -= 1;
        parsed
    }

    pub fn until(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<Id>) -> Option<Vec<Id>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
        }
        Some(items)
    }

    pub fn list_until(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<Id>) -> Option<Id> {
        let items = self.until(end, item)?;
        Some(self.add(NameNode::List(items)))
    }

    pub fn add(&mut self, node: NameNode<'a>) -> Id {
        self.tree.add(node)
    }

    pub fn text(&mut self, text: impl Into<Cow<'a, str>>) -> Id {
        self.add(NameNode::Text(text.into()))
    }

    pub fn sequence<const N: usize>(&mut self, tokens: [Token; N]) -> Id {
        let parts = tokens.map(|token| match token {
            Token::Word(word) => self.text(word),
            Token::Part(part) => part,
            Token::Operand(part) => self.add(NameNode::Operand(part)),
        });
        self.add(NameNode::Sequence(parts.to_vec()))
    }

    pub fn between(&mut self, before: &'static str, part: Id, after: &'static str) -> Id {
        self.sequence([Token::Word(before), Token::Part(part), Token::Word(after)])
    }

    pub fn substitutable(&mut self, id: Id) -> Id {
        self.substitutions.push(id);
        id
    }
}
