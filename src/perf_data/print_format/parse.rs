//! Reads the C expressions of a `print fmt`.

/// These bound the depth of recursion, and the work for each sample.
const DEEPEST: usize = 64;
const MOST_OPERATORS: usize = 1024;
const LONGEST_TEXT: usize = 1 << 15;

/// The binary operators, the loosest first. Where one starts like another, the longer is tried first.
const OPERATORS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// A C expression over a tracepoint's fields.
#[derive(Clone, Debug)]
pub enum Expression {
    Number(i128),
    Text(Vec<u8>),
    /// A field, or a constant whose value the format does not give.
    Name(String),
    Index(Box<[Self; 2]>),
    Unary(char, Box<Self>),
    /// The operators of one precedence in a row, with their right operands.
    Chain(Box<Self>, Vec<(&'static str, Self)>),
    Conditional(Box<[Self; 3]>),
    /// The name of the type, and the operand.
    Cast(String, Box<Self>),
    Call(String, Vec<Self>),
    /// Values in braces.
    Group(Vec<Self>),
}

struct ExpressionParser<'a> {
    rest: &'a str,
    depth: usize,
    operators: usize,
}

/// Reads expressions with commas between them.
pub fn list(text: &str) -> Option<Vec<Expression>> {
    let mut parser =
        ExpressionParser { rest: Some(text).filter(|text| text.len() <= LONGEST_TEXT)?, depth: 0, operators: 0 };
    let items = parser.items()?;
    parser.rest.trim().is_empty().then_some(items)
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

impl<'a> ExpressionParser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        let after = self.rest.trim_start().strip_prefix(token);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.len() - text.trim_start_matches(is_in_word).len());
        self.rest = rest;
        word
    }

    /// A comma may follow the last.
    fn items(&mut self) -> Option<Vec<Expression>> {
        let mut items = Vec::new();
        while !self.rest.trim_start().starts_with([')', '}']) {
            items.push(self.conditional()?);
            if !self.eat(",") {
                break;
            }
        }
        Some(items)
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Option<Expression>) -> Option<Expression> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= DEEPEST)?;
        let expression = parse(self);
        self.depth -= 1;
        expression
    }

    fn conditional(&mut self) -> Option<Expression> {
        let condition = self.chain(0)?;
        if !self.eat("?") {
            return Some(condition);
        }
        let first = self.nested(Self::conditional)?;
        self.expect(":")?;
        Some(Expression::Conditional(Box::new([condition, first, self.nested(Self::conditional)?])))
    }

    fn chain(&mut self, precedence: usize) -> Option<Expression> {
        let Some(operators) = OPERATORS.get(precedence) else { return self.nested(Self::operand) };
        let (first, mut others) = (self.chain(precedence + 1)?, Vec::new());
        loop {
            let next = self.rest.trim_start();
            let is_doubled = |operator: &str| matches!(operator, "|" | "&") && next[1..].starts_with(operator);
            let Some(operator) = operators.iter().find(|it| next.starts_with(**it) && !is_doubled(it)) else { break };
            self.rest = &next[operator.len()..];
            self.operators = Some(self.operators + 1).filter(|&count| count <= MOST_OPERATORS)?;
            others.push((*operator, self.chain(precedence + 1)?));
        }
        Some(if others.is_empty() { first } else { Expression::Chain(Box::new(first), others) })
    }

    fn operand(&mut self) -> Option<Expression> {
        self.rest = self.rest.trim_start();
        let first = self.rest.chars().next()?;
        let operand = if matches!(first, '!' | '~' | '-' | '+') {
            self.rest = &self.rest[1..];
            return Some(Expression::Unary(first, Box::new(self.nested(Self::operand)?)));
        } else if let Some(kind) = self.cast() {
            return Some(Expression::Cast(kind.to_owned(), Box::new(self.nested(Self::operand)?)));
        } else if self.eat("(") {
            let inner = self.conditional()?;
            self.expect(")").map(|()| inner)?
        } else if self.eat("{") {
            let items = self.items()?;
            self.expect("}").map(|()| Expression::Group(items))?
        } else if first == '"' {
            let mut text = Vec::new();
            while self.eat("\"") {
                text.extend(self.quoted(b'"')?);
            }
            Expression::Text(text)
        } else if self.eat("'") {
            Expression::Number((*self.quoted(b'\'')?.first()?).into())
        } else if first.is_ascii_digit() {
            Expression::Number(number(self.word())?)
        } else {
            self.name_or_call()?
        };
        if !self.eat("[") {
            return Some(operand);
        }
        let index = self.conditional()?;
        self.expect("]").map(|()| Expression::Index(Box::new([operand, index])))
    }

    /// Reads the brackets of a cast. They hold only words and stars, and an operand follows them.
    fn cast(&mut self) -> Option<&'a str> {
        let inside = self.rest.strip_prefix('(')?;
        let after = inside.trim_start_matches(|character| is_in_word(character) || matches!(character, ' ' | '*'));
        let (kind, operand) = (&inside[..inside.len() - after.len()], after.strip_prefix(')')?.trim_start());
        let is_type = kind.trim_start().starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
        let is_operand = operand.starts_with(|first| is_in_word(first) || matches!(first, '(' | '~' | '!' | '-' | '"'));
        (is_type && is_operand).then(|| {
            self.rest = operand;
            kind
        })
    }

    fn name_or_call(&mut self) -> Option<Expression> {
        let mut name = Some(self.word()).filter(|word| !word.is_empty())?;
        if name == "REC" {
            self.expect("->")?;
            name = self.word();
        }
        if !self.eat("(") {
            return Some(Expression::Name(name.to_owned()));
        }
        let arguments = self.items()?;
        self.expect(")").map(|()| Expression::Call(name.to_owned(), arguments))
    }

    /// Reads up to and including a closing quote.
    fn quoted(&mut self, quote: u8) -> Option<Vec<u8>> {
        let (mut text, mut bytes) = (Vec::new(), self.rest.bytes());
        loop {
            text.push(match bytes.next()? {
                b'\\' => match bytes.next()? {
                    b'n' => b'\n',
                    b't' => b'\t',
                    b'0' => 0,
                    other => other,
                },
                byte if byte == quote => break,
                byte => byte,
            });
        }
        self.rest = &self.rest[self.rest.len() - bytes.len()..];
        Some(text)
    }
}

fn number(word: &str) -> Option<i128> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
    let (digits, radix) = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).ok().map(i128::from)
}
