//! Works out the arguments of a `print fmt` for one sample.

use std::borrow::Cow;

use super::parse::Expression;
use crate::perf_data::tracepoint::size_of_type;
use crate::perf_data::{FieldValue, TracepointField};

/// What an expression comes to.
pub enum Evaluated<'a> {
    Number(i128),
    Text(Cow<'a, [u8]>),
    Array(Vec<i128>),
}

/// The fields of one sample.
pub struct TracepointSample<'a> {
    pub fields: &'a [TracepointField],
    pub raw: &'a [u8],
}

/// The low `bits` of a number, with or without a sign.
pub fn truncated(value: i128, bits: u32, is_signed: bool) -> i128 {
    let high = value << (i128::BITS - bits);
    if is_signed { high >> (i128::BITS - bits) } else { (high.cast_unsigned() >> (i128::BITS - bits)).cast_signed() }
}

fn apply(operator: &str, left: i128, right: i128) -> Option<i128> {
    let shift = || u32::try_from(right).ok().filter(|&bits| bits < 64);
    Some(match operator {
        "||" => (left != 0 || right != 0).into(),
        "&&" => (left != 0 && right != 0).into(),
        "|" => left | right,
        "^" => left ^ right,
        "&" => left & right,
        "==" => (left == right).into(),
        "!=" => (left != right).into(),
        "<=" => (left <= right).into(),
        ">=" => (left >= right).into(),
        "<" => (left < right).into(),
        ">" => (left > right).into(),
        "<<" => left << shift()?,
        ">>" => left >> shift()?,
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right)?,
        _ => left.checked_rem(right)?,
    })
}

/// A type that the kernel names itself, such as `gfp_t`, leaves the value as it is.
fn cast(kind: &str, value: i128) -> i128 {
    let last = kind.split_whitespace().last().unwrap_or_default().trim_start_matches('_');
    let is_sized = |letter| last.strip_prefix(letter).is_some_and(|bits| matches!(bits, "8" | "16" | "32" | "64"));
    let bits = 8 * size_of_type(kind, 8) as u32;
    if kind.contains("unsigned") || kind.contains('*') || is_sized('u') {
        truncated(value, bits, false)
    } else if matches!(last, "int" | "long" | "short") || is_sized('s') {
        truncated(value, bits, true)
    } else {
        value
    }
}

impl<'a> TracepointSample<'a> {
    pub fn evaluate(&self, expression: &'a Expression) -> Option<Evaluated<'a>> {
        Some(Evaluated::Number(match expression {
            Expression::Number(number) => *number,
            Expression::Text(text) => return Some(Evaluated::Text(text.into())),
            Expression::Name(name) => match self.fields.iter().find(|field| field.name == *name)?.value(self.raw)? {
                FieldValue::Number(number) => number.value,
                FieldValue::Text(text) => return Some(Evaluated::Text(text.into())),
                FieldValue::Array(items) => {
                    return Some(Evaluated::Array(items.iter().map(|item| item.value).collect()));
                }
            },
            Expression::Index(operands) => {
                let index = usize::try_from(self.number(&operands[1])?).ok()?;
                *self.items(&operands[0])?.get(index)?
            }
            Expression::Unary(operator, operand) => match (operator, self.number(operand)?) {
                ('!', value) => (value == 0).into(),
                ('~', value) => !value,
                ('-', value) => value.wrapping_neg(),
                (_, value) => value,
            },
            Expression::Chain(first, others) => others
                .iter()
                .try_fold(self.number(first)?, |left, (operator, right)| apply(operator, left, self.number(right)?))?,
            Expression::Conditional(parts) => {
                return self.evaluate(&parts[if self.number(&parts[0])? != 0 { 1 } else { 2 }]);
            }
            Expression::Cast(kind, operand) => match self.evaluate(operand)? {
                Evaluated::Number(value) => cast(kind, value),
                other => return Some(other),
            },
            Expression::Call(name, arguments) => return self.call(name, arguments),
            Expression::Group(_) => return None,
        }))
    }

    fn number(&self, expression: &'a Expression) -> Option<i128> {
        if let Evaluated::Number(number) = self.evaluate(expression)? { Some(number) } else { None }
    }

    fn items(&self, expression: &'a Expression) -> Option<Vec<i128>> {
        match self.evaluate(expression)? {
            Evaluated::Array(items) => Some(items),
            Evaluated::Text(text) => Some(text.iter().map(|&byte| byte.into()).collect()),
            Evaluated::Number(_) => None,
        }
    }

    fn call(&self, name: &str, arguments: &'a [Expression]) -> Option<Evaluated<'a>> {
        let text = match (name.trim_end_matches("_u64"), arguments) {
            ("__get_str" | "__get_rel_str" | "__get_dynamic_array" | "__get_rel_dynamic_array", [field])
            | ("__builtin_expect", [field, _]) => return self.evaluate(field),
            ("__print_symbolic", [value, names @ ..]) => {
                let value = self.number(value)? as u64;
                let name = self.named_values(names).find(|&(known, _)| known == value);
                name.map_or_else(|| format!("{value:#x}").into_bytes(), |(_, name)| name.to_vec())
            }
            ("__print_flags", [value, Expression::Text(separator), names @ ..]) => {
                let (mut left, mut parts) = (self.number(value)? as u64, Vec::new());
                for (mask, name) in self.named_values(names) {
                    if left != 0 && left & mask == mask {
                        left &= !mask;
                        parts.push(name.to_vec());
                    }
                }
                parts.extend((left != 0).then(|| format!("{left:#x}").into_bytes()));
                parts.join(&separator[..])
            }
            ("__print_hex" | "__print_hex_str", [bytes, count]) => {
                let bytes = self.items(bytes)?.into_iter().take(usize::try_from(self.number(count)?).ok()?);
                let digits: Vec<_> = bytes.map(|byte| format!("{:02x}", byte as u8)).collect();
                digits.join(if name == "__print_hex" { " " } else { "" }).into_bytes()
            }
            _ => return None,
        };
        Some(Evaluated::Text(text.into()))
    }

    /// The pairs `{ value, "name" }` of a helper. One whose value is an unknown constant is passed over.
    fn named_values(&self, groups: &'a [Expression]) -> impl Iterator<Item = (u64, &'a [u8])> {
        groups.iter().filter_map(|group| {
            let Expression::Group(pair) = group else { return None };
            let [value, Expression::Text(name)] = &pair[..] else { return None };
            Some((self.number(value)? as u64, &name[..]))
        })
    }
}
