//! The grammar of types.

use super::parser::NameParser;
use super::parser::Token::{Part, Word};
use super::tree::{Id, Indirection, NameNode, Qualifiers, Signature};

#[rustfmt::skip]
const BUILT_IN: &[(&str, &str)] = &[
    ("v", "void"), ("w", "wchar_t"), ("b", "bool"), ("c", "char"), ("a", "signed char"), ("h", "unsigned char"),
    ("s", "short"), ("t", "unsigned short"), ("i", "int"), ("j", "unsigned int"), ("l", "long"),
    ("m", "unsigned long"), ("x", "long long"), ("y", "unsigned long long"), ("n", "__int128"),
    ("o", "unsigned __int128"), ("f", "float"), ("d", "double"), ("e", "long double"), ("g", "__float128"),
    ("z", "..."), ("Dd", "decimal64"), ("De", "decimal128"), ("Df", "decimal32"), ("Dh", "half"),
    ("Di", "char32_t"), ("Ds", "char16_t"), ("Du", "char8_t"), ("Da", "auto"), ("Dc", "decltype(auto)"),
    ("Dn", "decltype(nullptr)"), ("DF16_", "_Float16"), ("DF32_", "_Float32"), ("DF64_", "_Float64"),
    ("DF128_", "_Float128"), ("DF32x", "_Float32x"), ("DF64x", "_Float64x"), ("DF16b", "std::bfloat16_t"),
];

const INDIRECTIONS: [(&str, Indirection); 3] =
    [("P", Indirection::Pointer), ("R", Indirection::Reference), ("O", Indirection::RvalueReference)];

impl NameParser<'_> {
    pub fn qualifiers(&mut self) -> Qualifiers {
        Qualifiers { is_restrict: self.eat("r"), is_volatile: self.eat("V"), is_const: self.eat("K") }
    }

    pub fn type_name(&mut self) -> Option<Id> {
        if let Some(name) = self.eat_one_of(BUILT_IN) {
            return Some(self.text(name));
        }
        if matches!(self.peek(), [b'S', next, ..] if *next != b't') {
            let known = self.substitution()?;
            let whole = self.nested(|parser| parser.with_arguments(known))?;
            return Some(if whole == known { known } else { self.substitutable(whole) });
        }
        self.nested(Self::new_type).map(|id| self.substitutable(id))
    }

    fn new_type(&mut self) -> Option<Id> {
        let qualifiers = self.qualifiers();
        let node = if let [b'F', ..] | [b'D', b'o' | b'O' | b'x', ..] = self.peek() {
            NameNode::FunctionType(self.function_type(qualifiers)?)
        } else if qualifiers != Qualifiers::default() {
            NameNode::Qualified(self.type_name()?, qualifiers)
        } else if let Some(indirection) = self.eat_one_of(&INDIRECTIONS) {
            NameNode::Indirect(self.type_name()?, indirection)
        } else if self.eat("M") {
            NameNode::MemberPointer(self.type_name()?, self.type_name()?)
        } else if self.eat("A") {
            NameNode::Array(self.dimension()?, self.type_name()?)
        } else if self.eat("Dp") {
            NameNode::Expansion(self.type_name()?)
        } else {
            return self.named_type();
        };
        Some(self.add(node))
    }

    fn named_type(&mut self) -> Option<Id> {
        if self.rest.starts_with('T') {
            let parameter = self.template_parameter()?;
            self.substitutions.extend(self.rest.starts_with('I').then_some(parameter));
            self.with_arguments(parameter)
        } else if self.eat("DT") || self.eat("Dt") {
            let value = self.expression()?;
            self.expect("E").map(|()| self.between("decltype (", value, ")"))
        } else if self.eat("Dv") {
            if matches!(self.peek(), [b'_', ..]) {
                self.take(1)?;
            }
            let (length, element) = (self.dimension()?, self.type_name()?);
            Some(self.sequence([Part(element), Word(" __vector("), Part(length), Word(")")]))
        } else if let Some(word) = self.eat_one_of(&[("C", " _Complex"), ("G", " _Imaginary")]) {
            self.type_name().map(|base| self.between("", base, word))
        } else if self.eat("u") {
            self.source_name()
        } else if matches!(self.peek(), [b'U', b'0'..=b'9', ..]) && self.eat("U") {
            let qualifier = self.source_name().and_then(|name| self.with_arguments(name))?;
            self.type_name().map(|base| self.sequence([Part(base), Word(" "), Part(qualifier)]))
        } else {
            self.name().map(|name| name.id)
        }
    }

    fn dimension(&mut self) -> Option<Id> {
        let length = if let [b'0'..=b'9' | b'_', ..] = self.peek() {
            let digits = self.digits();
            self.text(digits)
        } else {
            self.expression()?
        };
        self.expect("_").map(|()| length)
    }

    fn function_type(&mut self, qualifiers: Qualifiers) -> Option<Signature> {
        let exceptions = if self.eat("DO") {
            let condition = self.expression()?;
            self.expect("E").map(|()| self.between(" noexcept(", condition, ")"))?
        } else {
            let word = if self.eat("Do") { " noexcept" } else { "" };
            self.text(word)
        };
        let transaction = if self.eat("Dx") { " transaction_safe" } else { "" };
        self.expect("F")?;
        self.eat("Y");
        let (result, parameters) = (Some(self.type_name()?), self.parameters()?);
        let reference = self.eat_one_of(&[("RE", " &"), ("OE", " &&"), ("E", "")])?;
        let qualifiers = self.text(qualifiers.text());
        let suffix = self.sequence([Word(transaction), Part(exceptions), Part(qualifiers), Word(reference)]);
        Some(Signature { result, parameters, suffix })
    }

    pub fn parameters(&mut self) -> Option<Vec<Id>> {
        let is_void = self.rest.starts_with('v');
        let mut parameters = vec![self.type_name()?];
        while !matches!(self.peek(), [] | [b'E' | b'.', ..] | [b'R' | b'O', b'E', ..]) {
            parameters.push(self.type_name()?);
        }
        if is_void && parameters.len() == 1 {
            parameters.clear();
        }
        Some(parameters)
    }
}
