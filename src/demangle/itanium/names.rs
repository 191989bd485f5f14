//! The grammar of names.

use super::expressions::OPERATORS;
use super::parser::NameParser;
use super::parser::Token::{Part, Word};
use super::tree::{Id, NameNode, Signature};

/// An abbreviation's usual spelling, its full one, and the name of its constructors.
const ABBREVIATIONS: [(&str, [&str; 3]); 6] = [
    ("Sa", ["std::allocator", "std::allocator", "allocator"]),
    ("Sb", ["std::basic_string", "std::basic_string", "basic_string"]),
    ("Ss", ["std::string", "std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "basic_string"]),
    ("Si", ["std::istream", "std::basic_istream<char, std::char_traits<char> >", "basic_istream"]),
    ("So", ["std::ostream", "std::basic_ostream<char, std::char_traits<char> >", "basic_ostream"]),
    ("Sd", ["std::iostream", "std::basic_iostream<char, std::char_traits<char> >", "basic_iostream"]),
];

const FOR_TYPES: [(&str, &str); 4] =
    [("TV", "vtable for "), ("TT", "VTT for "), ("TI", "typeinfo for "), ("TS", "typeinfo name for ")];
const FOR_NAMES: [(&str, &str); 3] =
    [("TH", "TLS init function for "), ("TW", "TLS wrapper function for "), ("GV", "guard variable for ")];
const FOR_FUNCTIONS: [(&str, &str); 3] =
    [("GTt", "transaction clone for "), ("GTn", "non-transaction clone for "), ("GA", "hidden alias for ")];

/// A name, and the qualifiers that it has if it is a member function's.
pub struct QualifiedName {
    pub id: Id,
    suffix: String,
}

impl NameParser<'_> {
    /// An encoding, and the suffixes that mark a compiler's copies of a function.
    pub fn whole_name(&mut self) -> Option<Id> {
        let mut parts = vec![self.encoding()?];
        while let [b'.', b'a'..=b'z' | b'0'..=b'9' | b'_', ..] = self.peek() {
            let start = self.rest;
            self.expect(".")?;
            self.take_while(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
            while let [b'.', b'0'..=b'9', ..] = self.peek() {
                self.expect(".")?;
                self.digits();
            }
            parts.push(self.text(format!(" [clone {}]", &start[..start.len() - self.rest.len()])));
        }
        self.rest.is_empty().then(|| self.add(NameNode::Sequence(parts)))
    }

    pub fn encoding(&mut self) -> Option<Id> {
        self.nested(|parser| match parser.peek() {
            [b'T' | b'G', ..] => parser.special_name(),
            _ => parser.function_or_data(),
        })
    }

    fn function_or_data(&mut self) -> Option<Id> {
        let QualifiedName { id: name, suffix } = self.name()?;
        if matches!(self.peek(), [] | [b'E', ..]) {
            return Some(name);
        }
        let has_result = self.tree.final_template(name).is_some_and(|(template, _)| {
            let last = if let NameNode::Scoped(_, last) = self.tree[template] { last } else { template };
            !matches!(self.tree[last], NameNode::WithoutResult(_))
        });
        let result = if has_result { Some(self.type_name()?) } else { None };
        let signature = Signature { result, parameters: self.parameters()?, suffix: self.text(suffix) };
        Some(self.add(NameNode::Function(name, signature)))
    }

    fn special_name(&mut self) -> Option<Id> {
        let (words, subject) = if let Some(words) = self.eat_one_of(&FOR_TYPES) {
            (words, self.type_name()?)
        } else if let Some(words) = self.eat_one_of(&FOR_NAMES) {
            (words, self.name()?.id)
        } else if let Some(words) = self.eat_one_of(&FOR_FUNCTIONS) {
            (words, self.encoding()?)
        } else if self.eat("TA") {
            ("template parameter object for ", self.template_argument()?)
        } else if self.eat("TC") {
            let derived = self.type_name()?;
            self.digits();
            self.expect("_")?;
            let base = self.type_name()?;
            ("construction vtable for ", self.sequence([Part(base), Word("-in-"), Part(derived)]))
        } else if self.eat("Tc") {
            self.call_offset().and_then(|_| self.call_offset())?;
            ("covariant return thunk to ", self.encoding()?)
        } else {
            self.expect("T")?;
            (self.call_offset()?, self.encoding()?)
        };
        Some(self.between(words, subject, ""))
    }

    /// Passes over a thunk's adjustment of `this`, and says what kind of thunk it makes.
    fn call_offset(&mut self) -> Option<&'static str> {
        let (numbers, words) =
            self.eat_one_of(&[("h", (1, "non-virtual thunk to ")), ("v", (2, "virtual thunk to "))])?;
        for _ in 0..numbers {
            self.eat("n");
            self.digits();
            self.expect("_")?;
        }
        Some(words)
    }

    pub fn name(&mut self) -> Option<QualifiedName> {
        if self.eat("N") {
            let mut suffix = self.qualifiers().text();
            suffix += self.eat_one_of(&[("R", " &"), ("O", " &&")]).unwrap_or_default();
            return Some(QualifiedName { id: self.path(true)?, suffix });
        }
        if self.eat("Z") {
            return self.nested(Self::local_name);
        }
        let is_known = self.rest.starts_with('S') && !self.rest.starts_with("St");
        let mut id = if is_known {
            self.substitution()?
        } else if self.eat("St") {
            let scoped = NameNode::Scoped(self.text("std"), self.unqualified_name()?);
            self.add(scoped)
        } else {
            self.unqualified_name()?
        };
        if self.rest.starts_with('I') {
            self.substitutions.extend((!is_known).then_some(id));
            id = self.with_arguments(id)?;
        }
        Some(QualifiedName { id, suffix: String::new() })
    }

    /// The parts of a nested name, up to and including its `E`.
    pub fn path(&mut self, is_substitutable: bool) -> Option<Id> {
        let mut path = None;
        loop {
            let is_new = !matches!(self.peek(), [b'S', ..] | [b'D', b'T' | b't', ..]);
            let longer = match (self.peek(), path) {
                // It marks the variable whose initialiser holds a lambda, and is not shown.
                ([b'M', ..], Some(_)) => {
                    self.expect("M")?;
                    continue;
                }
                ([b'I', ..], Some(template)) => self.with_arguments(template)?,
                ([b'S', b't', ..], None) => self.expect("St").map(|()| self.text("std"))?,
                ([b'S', ..], None) => self.substitution()?,
                ([b'T', ..], None) => self.template_parameter()?,
                ([b'D', b'T' | b't', ..], None) => self.type_name()?,
                (_, None) => self.unqualified_name()?,
                (_, Some(scope)) => self.unqualified_name().map(|name| self.add(NameNode::Scoped(scope, name)))?,
            };
            if self.eat("E") {
                return Some(longer);
            }
            self.substitutions.extend((is_new && is_substitutable).then_some(longer));
            path = Some(longer);
        }
    }

    fn local_name(&mut self) -> Option<QualifiedName> {
        let mut function = self.encoding()?;
        self.tree.drop_result(function);
        self.expect("E")?;
        let inner = if self.eat("s") {
            QualifiedName { id: self.text("string literal"), suffix: String::new() }
        } else {
            if self.eat("d") {
                let argument = self.index(10).map(|index| self.text(format!("::{{default arg#{}}}", index + 1)))?;
                function = self.sequence([Part(function), Part(argument)]);
            }
            self.name()?
        };
        self.discriminator();
        Some(QualifiedName { id: self.add(NameNode::Local(function, inner.id)), ..inner })
    }

    /// Passes over the number that tells apart names that are otherwise the same.
    fn discriminator(&mut self) {
        if self.eat("__") {
            self.digits();
            self.eat("_");
        } else if self.eat("_") {
            self.digits();
        }
    }

    pub fn unqualified_name(&mut self) -> Option<Id> {
        let mut name = match self.peek() {
            [b'0'..=b'9', ..] => self.source_name()?,
            [b'L', ..] => self.expect("L").and_then(|()| self.source_name()).inspect(|_| self.discriminator())?,
            [b'C', ..] | [b'D', b'0'..=b'9', ..] => self.constructor_or_destructor()?,
            [b'D', b'C', ..] => {
                let bindings = self.expect("DC").and_then(|()| self.list_until("E", Self::source_name))?;
                self.between("[", bindings, "]")
            }
            [b'U', ..] => self.unnamed_type()?,
            _ => self.operator_name()?,
        };
        while self.eat("B") {
            let tag = self.identifier().map(|tag| self.text(format!("[abi:{tag}]")))?;
            let tagged = self.sequence([Part(name), Part(tag)]);
            let has_result = !matches!(self.tree[name], NameNode::WithoutResult(_));
            name = if has_result { tagged } else { self.add(NameNode::WithoutResult(tagged)) };
        }
        Some(name)
    }

    pub fn source_name(&mut self) -> Option<Id> {
        let name = self.identifier()?;
        self.last_identifier = if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name };
        Some(self.add(NameNode::Name(self.last_identifier.into())))
    }

    fn constructor_or_destructor(&mut self) -> Option<Id> {
        let (tilde, is_inherited) = self.eat_one_of(&[("CI", ("", true)), ("C", ("", false)), ("D", ("~", false))])?;
        self.take(1)?;
        if is_inherited {
            self.type_name()?;
        }
        let name = self.text(format!("{tilde}{}", self.last_identifier));
        Some(self.add(NameNode::WithoutResult(name)))
    }

    fn unnamed_type(&mut self) -> Option<Id> {
        if self.eat("Ut") {
            let name = self.index(10).map(|index| self.text(format!("{{unnamed type#{}}}", index + 1)))?;
            return Some(self.substitutable(name));
        }
        self.expect("Ul")?;
        let parameters = self.parameters().map(|parameters| self.add(NameNode::List(parameters)))?;
        self.expect("E")?;
        self.index(10).map(|index| self.add(NameNode::Lambda(parameters, index + 1)))
    }

    fn operator_name(&mut self) -> Option<Id> {
        self.eat("on");
        if self.eat("cv") {
            let conversion = self.conversion_target().map(|target| self.between("operator ", target, ""))?;
            return Some(self.add(NameNode::WithoutResult(conversion)));
        }
        if self.eat("li") {
            return self.source_name().map(|suffix| self.between("operator\"\" ", suffix, ""));
        }
        let (symbol, _) = self.eat_one_of(OPERATORS)?;
        let space = if symbol.starts_with(char::is_alphabetic) { " " } else { "" };
        Some(self.text(format!("operator{space}{}", symbol.trim_end())))
    }

    /// In `cvT_IiE`, the arguments are the operator's rather than the parameter's.
    fn conversion_target(&mut self) -> Option<Id> {
        if self.rest.starts_with('T') {
            return self.template_parameter().map(|parameter| self.substitutable(parameter));
        }
        self.type_name()
    }

    pub fn substitution(&mut self) -> Option<Id> {
        if let Some([usual, full, constructor]) = self.eat_one_of(&ABBREVIATIONS) {
            self.last_identifier = constructor;
            let names_constructor = matches!(self.peek(), [b'C' | b'D', b'0'..=b'9', ..]);
            return Some(self.text(if names_constructor { full } else { usual }));
        }
        self.expect("S")?;
        let index = self.index(36)?;
        self.substitutions.get(index).copied()
    }

    pub fn template_parameter(&mut self) -> Option<Id> {
        self.expect("T")?;
        self.index(10).map(|index| self.add(NameNode::Parameter(index)))
    }

    /// `name`, with the template arguments that come next if any do.
    pub fn with_arguments(&mut self, name: Id) -> Option<Id> {
        if !self.eat("I") {
            return Some(name);
        }
        let class = self.last_identifier;
        let arguments = self.until("E", Self::template_argument)?;
        self.last_identifier = class;
        Some(self.add(NameNode::Template(name, arguments)))
    }

    pub fn template_argument(&mut self) -> Option<Id> {
        if self.eat("X") {
            let value = self.expression()?;
            self.expect("E").map(|()| value)
        } else if self.eat("J") || self.eat("I") {
            let members = self.nested(|parser| parser.until("E", Self::template_argument))?;
            Some(self.add(NameNode::Pack(members)))
        } else if self.rest.starts_with('L') {
            self.expression()
        } else {
            self.type_name()
        }
    }
}
