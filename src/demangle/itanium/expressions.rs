//! The grammar of expressions, which occur in template arguments and in `decltype`.

use super::parser::Token::{Operand, Part, Word};
use super::parser::{NameParser, ScopeSyntax};
use super::tree::{Id, NameNode};

/// How an operator's operands are written.
#[derive(Clone, Copy)]
pub enum OperatorForm {
    Prefix,
    /// Postfix, unless an underscore follows.
    Step,
    Infix,
    Call,
    Index,
    Conditional,
    New,
}

#[rustfmt::skip]
pub const OPERATORS: &[(&str, (&str, OperatorForm))] = {
    use OperatorForm::{Call, Conditional, Index, Infix, New, Prefix, Step};
    &[
        ("nw", ("new", New)), ("na", ("new[]", New)), ("dl", ("delete ", Prefix)), ("da", ("delete[] ", Prefix)),
        ("aw", ("co_await ", Prefix)), ("ps", ("+", Prefix)), ("ng", ("-", Prefix)), ("ad", ("&", Prefix)),
        ("de", ("*", Prefix)), ("co", ("~", Prefix)), ("nt", ("!", Prefix)), ("sz", ("sizeof ", Prefix)),
        ("az", ("alignof ", Prefix)), ("tw", ("throw ", Prefix)), ("gs", ("::", Prefix)),
        ("pp", ("++", Step)), ("mm", ("--", Step)),
        ("pl", ("+", Infix)), ("mi", ("-", Infix)), ("ml", ("*", Infix)), ("dv", ("/", Infix)), ("rm", ("%", Infix)),
        ("an", ("&", Infix)), ("or", ("|", Infix)), ("eo", ("^", Infix)), ("ls", ("<<", Infix)), ("rs", (">>", Infix)),
        ("aS", ("=", Infix)), ("pL", ("+=", Infix)), ("mI", ("-=", Infix)), ("mL", ("*=", Infix)),
        ("dV", ("/=", Infix)), ("rM", ("%=", Infix)), ("aN", ("&=", Infix)), ("oR", ("|=", Infix)),
        ("eO", ("^=", Infix)), ("lS", ("<<=", Infix)), ("rS", (">>=", Infix)),
        ("eq", ("==", Infix)), ("ne", ("!=", Infix)), ("lt", ("<", Infix)), ("gt", (">", Infix)),
        ("le", ("<=", Infix)), ("ge", (">=", Infix)), ("ss", ("<=>", Infix)), ("aa", ("&&", Infix)),
        ("oo", ("||", Infix)), ("cm", (",", Infix)), ("pm", ("->*", Infix)), ("pt", ("->", Infix)),
        ("dt", (".", Infix)), ("ds", (".*", Infix)),
        ("cl", ("()", Call)), ("ix", ("[]", Index)), ("qu", ("?", Conditional)),
    ]
};

const CASTS: [(&str, &str); 4] =
    [("sc", "static_cast<"), ("dc", "dynamic_cast<"), ("cc", "const_cast<"), ("rc", "reinterpret_cast<")];
const INTEGER_SUFFIXES: [(&str, &str); 6] = [("i", ""), ("j", "u"), ("l", "l"), ("m", "ul"), ("x", "ll"), ("y", "ull")];

impl NameParser<'_> {
    pub fn expression(&mut self) -> Option<Id> {
        self.nested(|parser| match parser.peek() {
            [b'L', ..] => parser.literal(),
            [b'T', ..] => parser.template_parameter(),
            [b'0'..=b'9', ..] | [b'o', b'n', ..] => parser.unqualified_name().and_then(|id| parser.with_arguments(id)),
            [b'f', b'p', ..] => parser.function_parameter(),
            [b'f', ..] => parser.fold(),
            [b's', b'r', ..] => parser.dependent_name(),
            _ => match parser.eat_one_of(OPERATORS) {
                Some((symbol, form)) => parser.operation(symbol, form),
                None => parser.keyword_expression(),
            },
        })
    }

    fn literal(&mut self) -> Option<Id> {
        self.expect("L")?;
        let literal = if self.eat("_Z") || self.eat("Z") {
            self.encoding()?
        } else if let Some(word) = self.eat_one_of(&[("b0", "false"), ("b1", "true")]) {
            self.text(word)
        } else if let Some(suffix) = self.eat_one_of(&INTEGER_SUFFIXES) {
            let value = self.literal_value();
            self.between("", value, suffix)
        } else {
            let (open, close) = if let [b'f' | b'd' | b'e' | b'g', ..] = self.peek() { (")[", "]") } else { (")", "") };
            let kind = self.type_name()?;
            if self.eat("E") {
                return Some(kind);
            }
            let value = self.literal_value();
            self.sequence([Word("("), Part(kind), Word(open), Part(value), Word(close)])
        };
        self.expect("E").map(|()| literal)
    }

    fn literal_value(&mut self) -> Id {
        let sign = if self.eat("n") { "-" } else { "" };
        let digits = self.take_while(|c| c != 'E');
        self.text(format!("{sign}{digits}"))
    }

    fn function_parameter(&mut self) -> Option<Id> {
        self.expect("fp")?;
        let name = if self.eat("T") { "this".into() } else { format!("{{parm#{}}}", self.index(10)? + 1) };
        Some(self.add(NameNode::Name(name.into())))
    }

    fn fold(&mut self) -> Option<Id> {
        let direction = self.take(2)?;
        let (symbol, _) = self.eat_one_of(OPERATORS)?;
        let first = self.expression()?;
        let inside = match direction {
            "fl" => self.sequence([Word("..."), Word(symbol), Operand(first)]),
            "fr" => self.sequence([Operand(first), Word(symbol), Word("...")]),
            "fL" | "fR" => {
                let second = self.expression()?;
                self.sequence([Operand(first), Word(symbol), Word("..."), Word(symbol), Operand(second)])
            }
            _ => return None,
        };
        Some(self.between("(", inside, ")"))
    }

    fn dependent_name(&mut self) -> Option<Id> {
        self.expect("sr")?;
        let is_path = self.scope_syntax == ScopeSyntax::Terminated && matches!(self.peek(), [b'0'..=b'9', ..]);
        let scope = if is_path { self.path(false)? } else { self.type_name()? };
        let name = self.unqualified_name().and_then(|name| self.with_arguments(name))?;
        Some(self.add(NameNode::Scoped(scope, name)))
    }

    fn operation(&mut self, symbol: &'static str, form: OperatorForm) -> Option<Id> {
        if matches!(form, OperatorForm::New) {
            return self.allocation();
        }
        let is_postfix = matches!(form, OperatorForm::Step) && !self.eat("_");
        let mut first = self.expression()?;
        // A function that is called, or a member whose address is taken, is shown without its signature.
        if let NameNode::Function(name, signature) = &self.tree[first] {
            let is_plain = matches!(&self.tree[signature.suffix], NameNode::Text(suffix) if suffix.is_empty());
            let is_member_address = symbol == "&" && is_plain && matches!(self.tree[*name], NameNode::Scoped(..));
            first = if is_member_address || matches!(form, OperatorForm::Call) { *name } else { first };
        }
        Some(match form {
            OperatorForm::Prefix if symbol == "::" => self.between(symbol, first, ""),
            OperatorForm::Step if is_postfix => self.sequence([Operand(first), Word(symbol)]),
            OperatorForm::Prefix | OperatorForm::Step | OperatorForm::New => {
                self.sequence([Word(symbol), Operand(first)])
            }
            OperatorForm::Infix => {
                let both =
                    self.expression().map(|second| self.sequence([Operand(first), Word(symbol), Operand(second)]))?;
                // A bare `>` would seem to end the template's arguments.
                if symbol == ">" { self.between("(", both, ")") } else { both }
            }
            OperatorForm::Call => {
                let arguments = self.list_until("E", Self::expression)?;
                self.sequence([Operand(first), Operand(arguments)])
            }
            OperatorForm::Index => {
                self.expression().map(|index| self.sequence([Operand(first), Word("["), Part(index), Word("]")]))?
            }
            OperatorForm::Conditional => {
                let (then, otherwise) = (self.expression()?, self.expression()?);
                self.sequence([Operand(first), Word("?"), Operand(then), Word(" : "), Operand(otherwise)])
            }
        })
    }

    fn allocation(&mut self) -> Option<Id> {
        let loaded_image = if self.eat("_") {
            self.text("")
        } else {
            self.list_until("_", Self::expression).map(|arguments| self.between("(", arguments, ") "))?
        };
        let kind = self.type_name()?;
        let initialiser = if self.eat("E") {
            self.text("")
        } else if self.eat("pi") {
            self.list_until("E", Self::expression).map(|arguments| self.between("(", arguments, ")"))?
        } else {
            self.expression()?
        };
        Some(self.sequence([Word("new "), Part(loaded_image), Part(kind), Part(initialiser)]))
    }

    fn keyword_expression(&mut self) -> Option<Id> {
        if let Some(cast) = self.eat_one_of(&CASTS) {
            let (kind, value) = (self.type_name()?, self.expression()?);
            return Some(self.sequence([Word(cast), Part(kind), Word(">("), Part(value), Word(")")]));
        }
        Some(match self.take(2)? {
            "cv" => {
                let kind = self.type_name()?;
                let value = if self.eat("_") { self.list_until("E", Self::expression)? } else { self.expression()? };
                self.sequence([Word("("), Part(kind), Word(")"), Operand(value)])
            }
            code @ ("il" | "tl") => {
                let kind = if code == "tl" { self.type_name()? } else { self.text("") };
                let values = self.list_until("E", Self::expression)?;
                let whole = self.sequence([Part(kind), Word("{"), Part(values), Word("}")]);
                self.add(NameNode::Braced(whole))
            }
            "st" => self.type_name().map(|kind| self.between("sizeof (", kind, ")"))?,
            "at" => self.type_name().map(|kind| self.between("alignof (", kind, ")"))?,
            "nx" => self.expression().map(|value| self.between("noexcept(", value, ")"))?,
            "sp" => self.expression().map(|pattern| self.add(NameNode::Expansion(pattern)))?,
            "sZ" => self.expression().map(|pack| self.add(NameNode::PackLength(pack)))?,
            "tr" => self.text("throw"),
            _ => return None,
        })
    }
}
