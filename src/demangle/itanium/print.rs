//! Writes a parsed name as C++.

use rustc_hash::FxHashMap;

use super::tree::{Id, Indirection, NameNode, Qualifiers, Signature, Tree};

/// Substitutions let a short name stand for a text of any length, so both depth and work are limited.
const DEEPEST: usize = 256;
const MOST_WORK: usize = 1 << 22;

/// Stands where an empty pack ended a list. The GNU tools then put no space between two `>`.
const EMPTY_PACK: char = '\0';

pub fn print(tree: &Tree, root: Id) -> Option<String> {
    let mut printer = NamePrinter { tree, scopes: Vec::new(), first_scopes: FxHashMap::default(), work: 0 };
    Some(printer.text(root, PrintContext::default())?.replace(EMPTY_PACK, ""))
}

/// The arguments of a template function, and the scope in which they are themselves to be read.
struct TemplateScope<'t> {
    arguments: &'t [Id],
    outer: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct PrintContext {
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

struct NamePrinter<'t> {
    tree: &'t Tree<'t>,
    scopes: Vec<TemplateScope<'t>>,
    /// A reference to a parameter keeps the meaning that it first had, wherever it is substituted.
    first_scopes: FxHashMap<Id, Option<usize>>,
    work: usize,
}

impl<'t> NamePrinter<'t> {
    fn text(&mut self, id: Id, context: PrintContext) -> Option<String> {
        self.declaration(id, Declarator::default(), context)
    }

    fn step(&mut self, context: PrintContext) -> Option<PrintContext> {
        self.work += 8;
        (context.depth < DEEPEST && self.work < MOST_WORK)
            .then_some(PrintContext { depth: context.depth + 1, ..context })
    }

    fn declaration(&mut self, id: Id, around: Declarator, context: PrintContext) -> Option<String> {
        let context = self.step(context)?;
        let text = match &self.tree[id] {
            NameNode::Parameter(index) if !context.in_lambda_parameters => {
                let (argument, outer) = self.argument(*index, context)?;
                self.declaration(argument, around, outer)?
            }
            NameNode::Qualified(inner, qualifiers) => {
                let qualifiers = qualifiers.with(around.qualifiers);
                self.declaration(*inner, Declarator { qualifiers, ..around }, context)?
            }
            NameNode::Indirect(inner, Indirection::Pointer) => self.declaration(*inner, around.behind("*"), context)?,
            NameNode::Indirect(inner, kind) => self.reference(*inner, *kind, around, context)?,
            NameNode::MemberPointer(class, member) => {
                let operator = format!(" {}::*", self.text(*class, context)?);
                self.declaration(*member, around.behind(&operator), context)?
            }
            NameNode::Array(length, element) => {
                let (qualifiers, space) = (around.qualifiers, if around.operators.is_empty() { "" } else { " " });
                let core = format!("{}{space}[{}]", around.grouped(), self.text(*length, context)?);
                self.declaration(*element, Declarator { qualifiers, core, ..Declarator::default() }, context)?
            }
            NameNode::FunctionType(signature) => self.function(around.grouped(), signature, context)?,
            node => around.around(&self.name(node, context)?),
        };
        self.work += text.len();
        Some(text)
    }

    /// A reference to a reference collapses into one.
    fn reference(
        &mut self,
        inner: Id,
        kind: Indirection,
        around: Declarator,
        mut context: PrintContext,
    ) -> Option<String> {
        let mut target = (inner, context);
        if let (NameNode::Parameter(index), false) = (&self.tree[inner], context.in_lambda_parameters) {
            context.scope = *self.first_scopes.entry(inner).or_insert(context.scope);
            target = self.argument(*index, context)?;
        }
        match self.tree[target.0] {
            NameNode::Indirect(_, Indirection::Reference) => self.declaration(target.0, around, target.1),
            NameNode::Indirect(referent, Indirection::RvalueReference) => {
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

    fn function(&mut self, name: String, signature: &Signature, context: PrintContext) -> Option<String> {
        let parameters = self.list(&signature.parameters, context)?;
        let core = format!("{name}({parameters}){}", self.text(signature.suffix, context)?);
        match signature.result {
            Some(result) => self.declaration(result, Declarator { core, ..Declarator::default() }, context),
            None => Some(core),
        }
    }

    /// Anything that takes no part in a declarator.
    fn name(&mut self, node: &'t NameNode<'t>, context: PrintContext) -> Option<String> {
        Some(match node {
            NameNode::Name(text) | NameNode::Text(text) => text.to_string(),
            NameNode::Sequence(parts) => parts.iter().map(|&part| self.text(part, context)).collect::<Option<_>>()?,
            NameNode::List(parts) | NameNode::Pack(parts) => self.list(parts, context)?,
            NameNode::Operand(inner) => self.operand(*inner, context)?,
            NameNode::Braced(inner) | NameNode::WithoutResult(inner) => self.text(*inner, context)?,
            NameNode::Scoped(scope, name) | NameNode::Local(scope, name) => {
                self.text(*scope, context)? + "::" + &self.text(*name, context)?
            }
            NameNode::Template(name, arguments) => self.template(*name, arguments, context)?,
            NameNode::Parameter(index) => format!("auto:{}", index + 1),
            NameNode::Expansion(pattern) => self.expansion(*pattern, context)?,
            NameNode::PackLength(pattern) => self.pack_length(*pattern, context).unwrap_or(0).to_string(),
            NameNode::Lambda(parameters, number) => {
                let parameters = self.text(*parameters, PrintContext { in_lambda_parameters: true, ..context })?;
                format!("{{lambda({parameters})#{number}}}")
            }
            NameNode::Function(name, signature) => {
                let inner = self.tree.final_template(*name).map_or(context, |(_, all)| self.enter(all, context));
                let name = self.text(*name, context)?;
                self.function(name, signature, inner)?
            }
            _ => return None,
        })
    }

    fn enter(&mut self, arguments: &'t [Id], context: PrintContext) -> PrintContext {
        self.scopes.push(TemplateScope { arguments, outer: context.scope });
        PrintContext { scope: Some(self.scopes.len() - 1), ..context }
    }

    fn template(&mut self, name: Id, arguments: &'t [Id], context: PrintContext) -> Option<String> {
        // The target of a conversion operator refers to the arguments that follow it.
        let last = if let NameNode::Scoped(_, last) = self.tree[name] { last } else { name };
        let is_conversion = matches!(self.tree[last], NameNode::WithoutResult(inner) if matches!(self.tree[inner], NameNode::Sequence(_)));
        let own = if is_conversion { self.enter(arguments, context) } else { context };
        let (name, arguments) = (self.text(name, own)?, self.list(arguments, context)?);
        let space_after = |text: &str, bracket| if text.ends_with(bracket) { " " } else { "" };
        Some(format!("{name}{}<{arguments}{}>", space_after(&name, '<'), space_after(&arguments, '>')))
    }

    fn list(&mut self, parts: &[Id], context: PrintContext) -> Option<String> {
        let texts: Vec<_> = parts.iter().map(|&part| self.text(part, context)).collect::<Option<_>>()?;
        let kept = texts.iter().rposition(|text| !text.is_empty()).map_or(0, |last| last + 1);
        let mut joined = texts[..kept].join(", ");
        joined.extend((0 < kept && kept < texts.len()).then_some(EMPTY_PACK));
        Some(joined)
    }

    fn operand(&mut self, id: Id, context: PrintContext) -> Option<String> {
        let text = self.text(id, context)?;
        let is_simple = matches!(self.tree[id], NameNode::Name(_) | NameNode::Scoped(..) | NameNode::Braced(_));
        Some(if is_simple { text } else { format!("({text})") })
    }

    /// What a template parameter stands for, and the context in which to read that.
    fn argument(&self, index: usize, context: PrintContext) -> Option<(Id, PrintContext)> {
        let scope = &self.scopes[context.scope?];
        let mut argument = *scope.arguments.get(index)?;
        if let NameNode::Pack(members) = &self.tree[argument] {
            argument = *members.get(context.pack_member)?;
        }
        Some((argument, PrintContext { scope: scope.outer, ..context }))
    }

    fn expansion(&mut self, pattern: Id, context: PrintContext) -> Option<String> {
        let Some(length) = self.pack_length(pattern, context).filter(|_| !context.in_lambda_parameters) else {
            return Some(self.operand(pattern, context)? + "...");
        };
        let members = (0..length).map(|pack_member| self.text(pattern, PrintContext { pack_member, ..context }));
        Some(members.collect::<Option<Vec<_>>>()?.join(", "))
    }

    /// The length of the first pack that `pattern` refers to.
    fn pack_length(&mut self, pattern: Id, context: PrintContext) -> Option<usize> {
        let context = self.step(context)?;
        match &self.tree[pattern] {
            NameNode::Parameter(index) => match &self.tree[*self.scopes[context.scope?].arguments.get(*index)?] {
                NameNode::Pack(members) => Some(members.len()),
                _ => None,
            },
            node => node.parts().into_iter().find_map(|part| self.pack_length(part, context)),
        }
    }
}
