//! A parsed name. Substitutions make it share nodes, so nodes refer to one another by number.

use std::borrow::Cow;
use std::ops::Index;

/// The index of a node in its tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(usize);

/// The `const`, `volatile` and `restrict` qualifiers of a type.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Qualifiers {
    pub is_const: bool,
    pub is_volatile: bool,
    pub is_restrict: bool,
}

impl Qualifiers {
    pub fn with(self, other: Self) -> Self {
        Self {
            is_const: self.is_const || other.is_const,
            is_volatile: self.is_volatile || other.is_volatile,
            is_restrict: self.is_restrict || other.is_restrict,
        }
    }

    /// Each with a space before it.
    pub fn text(self) -> String {
        let words = [(self.is_const, " const"), (self.is_volatile, " volatile"), (self.is_restrict, " restrict")];
        words.into_iter().filter_map(|(present, word)| present.then_some(word)).collect()
    }
}

/// The kind of a pointer or reference type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Indirection {
    Pointer,
    Reference,
    RvalueReference,
}

/// The result and the parameters of a function.
pub struct Signature {
    pub result: Option<Id>,
    pub parameters: Vec<Id>,
    /// What follows the parameters, such as ` const &`.
    pub suffix: Id,
}

/// One part of a parsed name, such as an identifier, a type or an expression.
pub enum NameNode<'a> {
    /// An identifier, or something else that needs no parentheses as an operand.
    Name(Cow<'a, str>),
    /// A keyword, a built-in type or punctuation.
    Text(Cow<'a, str>),
    /// Its parts, one after another.
    Sequence(Vec<Id>),
    /// Its parts, with commas between them.
    List(Vec<Id>),
    /// An expression within another, in parentheses unless it is simple.
    Operand(Id),
    /// `TYPE{...}`, which is simple.
    Braced(Id),
    Scoped(Id, Id),
    /// A name within a function.
    Local(Id, Id),
    /// A constructor, destructor or conversion, whose result type is never written.
    WithoutResult(Id),
    Template(Id, Vec<Id>),
    /// A reference to an argument of the template function that is being printed.
    Parameter(usize),
    /// The arguments that one parameter stands for.
    Pack(Vec<Id>),
    /// A pattern that is repeated for each member of the pack within it.
    Expansion(Id),
    PackLength(Id),
    /// Its parameter list, and its number within its scope.
    Lambda(Id, usize),
    Function(Id, Signature),
    FunctionType(Signature),
    Qualified(Id, Qualifiers),
    Indirect(Id, Indirection),
    /// The class, and the type of the member.
    MemberPointer(Id, Id),
    /// The length, and the type of the elements.
    Array(Id, Id),
}

impl NameNode<'_> {
    /// The nodes in which an expansion looks for its pack.
    pub fn parts(&self) -> Vec<Id> {
        let of_signature =
            |signature: &Signature| signature.result.iter().chain(&signature.parameters).copied().collect();
        match self {
            Self::Sequence(parts) | Self::List(parts) | Self::Pack(parts) => parts.clone(),
            Self::Template(name, arguments) => [&[*name], &arguments[..]].concat(),
            Self::Scoped(a, b) | Self::Local(a, b) | Self::MemberPointer(a, b) | Self::Array(a, b) => vec![*a, *b],
            Self::Function(_, signature) | Self::FunctionType(signature) => of_signature(signature),
            Self::Operand(part)
            | Self::Braced(part)
            | Self::WithoutResult(part)
            | Self::PackLength(part)
            | Self::Qualified(part, _)
            | Self::Indirect(part, _) => vec![*part],
            Self::Name(_) | Self::Text(_) | Self::Parameter(_) | Self::Expansion(_) | Self::Lambda(..) => Vec::new(),
        }
    }
}

/// All the nodes of one parsed name.
#[derive(Default)]
pub struct Tree<'a>(Vec<NameNode<'a>>);

impl<'a> Tree<'a> {
    pub fn add(&mut self, node: NameNode<'a>) -> Id {
        self.0.push(node);
        Id(self.0.len() - 1)
    }

    /// The template that a function's name ends in, as its name and its arguments.
    pub fn final_template(&self, mut name: Id) -> Option<(Id, &[Id])> {
        loop {
            match &self[name] {
                NameNode::Template(name, arguments) => return Some((*name, arguments)),
                NameNode::Local(_, inner) => name = *inner,
                _ => return None,
            }
        }
    }

    pub fn drop_result(&mut self, function: Id) {
        if let NameNode::Function(_, signature) = &mut self.0[function.0] {
            signature.result = None;
        }
    }
}

impl<'a> Index<Id> for Tree<'a> {
    type Output = NameNode<'a>;

    fn index(&self, id: Id) -> &NameNode<'a> {
        &self.0[id.0]
    }
}
