//! Writes a parsed name as C++.

use rustc_hash::FxHashMap;

use super::tree::{Id, Indirection, Node, Qualifiers, Signature, Tree};

/// Substitutions let a short name stand for a text of any length, so both depth and work are limited.
const DEEPEST: usize = 256;
const MOST_WORK: usize = 1 << 22;

/// Stands where an empty pack ended a list. The GNU tools then put no space between two `>`.
const EMPTY_PACK: char = '\0';

pub fn print(tree: &Tree, root: Id) -> Option<String> {
    let mut printer = Printer { tree, scopes: Vec::new(), first_scopes: FxHashMap::default(), work: 0 };
    Some(printer.text(root, Context::default())?.replace(EMPTY_PACK, ""))
}

/// The arguments of a template function, and the scope in which they are themselves to be read.
struct Scope<'t> {
    arguments: &'t [Id],
    outer: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct Context {
    scope: Option<usize>,
    /// The member of the pack that is being expanded.
    pack_member: usize,
    /// There, a template parameter is an `auto`.
    in_lambda_parameters: bool,
    depth: usize,
}

/// What surrounds a type's name. C++ declarations read from the inside out, so this grows as the
/// type is taken apart: `void (*)(int)` has the core `(*)(int)` by the time that `void` is reached.
#[derive(Default)]
struct Declarator {
    qualifiers: Qualifiers,
    /// Pointers and references, which follow the type's name with no space.
    operators: String,
    /// A function's name, and parameter lists and array lengths.
    core: String,
}

impl Declarator {
    fn behind(self, operator: &str) -> Self {
        let operators = format!("{operator}{}{}", self.qualifiers.text(), self.operators);
        Self { operators, core: self.core, ..Self::default() }
    }

    /// As the start of the core of a function or an array, which bind tighter than operators do.
    fn grouped(self) -> String {
        let operators = self.operators.trim_start();
        let space = if operators.ends_with(char::is_alphabetic) && !self.core.is_empty() { " " } else { "" };
        if operators.is_empty() { self.core } else { format!("({operators}{space}{})", self.core) }
    }

    fn around(self, name: &str) -> String {
        let space = if self.core.is_empty() { "" } else { " " };
        [name, &self.qualifiers.text(), &self.operators, space, &self.core].concat()
    }
}

struct Printer<'t> {
    tree: &'t Tree<'t>,
    scopes: Vec<Scope<'t>>,
    /// A reference to a parameter keeps the meaning that it first had, wherever it is substituted.
    first_scopes: FxHashMap<Id, Option<usize>>,
    work: usize,
}

impl<'t> Printer<'t> {
    fn text(&mut self, id: Id, context: Context) -> Option<String> {
        self.declaration(id, Declarator::default(), context)
    }

    fn step(&mut self, context: Context) -> Option<Context> {
        self.work += 8;
        (context.depth < DEEPEST && self.work < MOST_WORK).then_some(Context { depth: context.depth + 1, ..context })
    }

    fn declaration(&mut self, id: Id, around: Declarator, context: Context) -> Option<String> {
        let context = self.step(context)?;
        let text = match &self.tree[id] {
            Node::Parameter(index) if !context.in_lambda_parameters => {
                let (argument, outer) = self.argument(*index, context)?;
                self.declaration(argument, around, outer)?
            }
            Node::Qualified(inner, qualifiers) => {
                let qualifiers = qualifiers.with(around.qualifiers);
                self.declaration(*inner, Declarator { qualifiers, ..around }, context)?
            }
            Node::Indirect(inner, Indirection::Pointer) => self.declaration(*inner, around.behind("*"), context)?,
            Node::Indirect(inner, kind) => self.reference(*inner, *kind, around, context)?,
            Node::MemberPointer(class, member) => {
                let operator = format!(" {}::*", self.text(*class, context)?);
                self.declaration(*member, around.behind(&operator), context)?
            }
            Node::Array(length, element) => {
                let (qualifiers, space) = (around.qualifiers, if around.operators.is_empty() { "" } else { " " });
                let core = format!("{}{space}[{}]", around.grouped(), self.text(*length, context)?);
                self.declaration(*element, Declarator { qualifiers, core, ..Declarator::default() }, context)?
            }
            Node::FunctionType(signature) => self.function(around.grouped(), signature, context)?,
            node => around.around(&self.name(node, context)?),
        };
        self.work += text.len();
        Some(text)
    }

    /// A reference to a reference collapses into one.
    fn reference(&mut self, inner: Id, kind: Indirection, around: Declarator, mut context: Context) -> Option<String> {
        let mut target = (inner, context);
        if let (Node::Parameter(index), false) = (&self.tree[inner], context.in_lambda_parameters) {
            context.scope = *self.first_scopes.entry(inner).or_insert(context.scope);
            target = self.argument(*index, context)?;
        }
        match self.tree[target.0] {
            Node::Indirect(_, Indirection::Reference) => self.declaration(target.0, around, target.1),
            Node::Indirect(referent, Indirection::RvalueReference) => {
                let context = self.step(target.1)?;
                self.reference(referent, kind, around, context)
            }
            _ => self.declaration(
                target.0,
                around.behind(if kind == Indirection::Reference { "&" } else { "&&" }),
                target.1,
            ),
        }
    }

    fn function(&mut self, name: String, signature: &Signature, context: Context) -> Option<String> {
        let parameters = self.list(&signature.parameters, context)?;
        let core = format!("{name}({parameters}){}", self.text(signature.suffix, context)?);
        match signature.result {
            Some(result) => self.declaration(result, Declarator { core, ..Declarator::default() }, context),
            None => Some(core),
        }
    }

    /// Anything that takes no part in a declarator.
    fn name(&mut self, node: &'t Node<'t>, context: Context) -> Option<String> {
        Some(match node {
            Node::Name(text) | Node::Text(text) => text.to_string(),
            Node::Sequence(parts) => parts.iter().map(|&part| self.text(part, context)).collect::<Option<_>>()?,
            Node::List(parts) | Node::Pack(parts) => self.list(parts, context)?,
            Node::Operand(inner) => self.operand(*inner, context)?,
            Node::Braced(inner) | Node::WithoutResult(inner) => self.text(*inner, context)?,
            Node::Scoped(scope, name) | Node::Local(scope, name) => {
                self.text(*scope, context)? + "::" + &self.text(*name, context)?
            }
            Node::Template(name, arguments) => self.template(*name, arguments, context)?,
            Node::Parameter(index) => format!("auto:{}", index + 1),
            Node::Expansion(pattern) => self.expansion(*pattern, context)?,
            Node::PackLength(pattern) => self.pack_length(*pattern, context).unwrap_or(0).to_string(),
            Node::Lambda(parameters, number) => {
                let parameters = self.text(*parameters, Context { in_lambda_parameters: true, ..context })?;
                format!("{{lambda({parameters})#{number}}}")
            }
            Node::Function(name, signature) => {
                let inner = self.tree.final_template(*name).map_or(context, |(_, all)| self.enter(all, context));
                let name = self.text(*name, context)?;
                self.function(name, signature, inner)?
            }
            _ => return None,
        })
    }

    fn enter(&mut self, arguments: &'t [Id], context: Context) -> Context {
        self.scopes.push(Scope { arguments, outer: context.scope });
        Context { scope: Some(self.scopes.len() - 1), ..context }
    }

    fn template(&mut self, name: Id, arguments: &'t [Id], context: Context) -> Option<String> {
        // The target of a conversion operator refers to the arguments that follow it.
        let last = if let Node::Scoped(_, last) = self.tree[name] { last } else { name };
        let is_conversion =
            matches!(self.tree[last], Node::WithoutResult(inner) if matches!(self.tree[inner], Node::Sequence(_)));
        let own = if is_conversion { self.enter(arguments, context) } else { context };
        let (name, arguments) = (self.text(name, own)?, self.list(arguments, context)?);
        let space_after = |text: &str, bracket| if text.ends_with(bracket) { " " } else { "" };
        Some(format!("{name}{}<{arguments}{}>", space_after(&name, '<'), space_after(&arguments, '>')))
    }

    fn list(&mut self, parts: &[Id], context: Context) -> Option<String> {
        let texts: Vec<_> = parts.iter().map(|&part| self.text(part, context)).collect::<Option<_>>()?;
        let kept = texts.iter().rposition(|text| !text.is_empty()).map_or(0, |last| last + 1);
        let mut joined = texts[..kept].join(", ");
        joined.extend((0 < kept && kept < texts.len()).then_some(EMPTY_PACK));
        Some(joined)
    }

    fn operand(&mut self, id: Id, context: Context) -> Option<String> {
        let text = self.text(id, context)?;
        let is_simple = matches!(self.tree[id], Node::Name(_) | Node::Scoped(..) | Node::Braced(_));
        Some(if is_simple { text } else { format!("({text})") })
    }

    /// What a template parameter stands for, and the context in which to read that.
    fn argument(&self, index: usize, context: Context) -> Option<(Id, Context)> {
        let scope = &self.scopes[context.scope?];
        let mut argument = *scope.arguments.get(index)?;
        if let Node::Pack(members) = &self.tree[argument] {
            argument = *members.get(context.pack_member)?;
        }
        Some((argument, Context { scope: scope.outer, ..context }))
    }

    fn expansion(&mut self, pattern: Id, context: Context) -> Option<String> {
        let Some(length) = self.pack_length(pattern, context).filter(|_| !context.in_lambda_parameters) else {
            return Some(self.operand(pattern, context)? + "...");
        };
        let members = (0..length).map(|pack_member| self.text(pattern, Context { pack_member, ..context }));
        Some(members.collect::<Option<Vec<_>>>()?.join(", "))
    }

    /// The length of the first pack that `pattern` refers to.
    fn pack_length(&mut self, pattern: Id, context: Context) -> Option<usize> {
        let context = self.step(context)?;
        match &self.tree[pattern] {
            Node::Parameter(index) => match &self.tree[*self.scopes[context.scope?].arguments.get(*index)?] {
                Node::Pack(members) => Some(members.len()),
                _ => None,
            },
            node => node.parts().into_iter().find_map(|part| self.pack_length(part, context)),
        }
    }
}
