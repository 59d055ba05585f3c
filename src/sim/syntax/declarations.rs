//! Parses what stands outside function bodies: the header, variables and signatures.

use std::collections::BTreeMap;

use super::tokens::{Parser, Token};
use super::{Function, InitialPointer, Module, Operand, StateSpace, Variable};
use crate::sim::Error;
use crate::sim::types::Type;

pub fn state_space(directive: &str) -> Option<StateSpace> {
    Some(match directive {
        "global" => StateSpace::Global,
        "const" => StateSpace::Const,
        "shared" => StateSpace::Shared,
        "local" => StateSpace::Local,
        "param" => StateSpace::Param,
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub fn module(&mut self) -> Result<Module<'a>, Error> {
        self.directive("version")?;
        let version = self.take("a version such as 8.2", |token| {
            let Token::Number(text) = token else { return None };
            let (major, minor) = text.split_once('.')?;
            Some((major.parse().ok()?, minor.parse().ok()?))
        })?;
        self.directive("target")?;
        let target =
            self.word()?.parse().map_err(|why: String| Error::malformed(self.line, why))?;
        while self.eat(',')? {
            self.word()?;
        }

        let (variables, functions, files) = (Vec::new(), Vec::new(), BTreeMap::new());
        let mut module = Module { version, target, variables, functions, files };
        while self.token != Token::End {
            self.declaration(&mut module)?;
        }
        Ok(module)
    }

    fn directive(&mut self, name: &str) -> Result<(), Error> {
        self.take(&format!("`.{name}`"), |token| (token == Token::Dotted(name)).then_some(()))
    }

    fn declaration(&mut self, module: &mut Module<'a>) -> Result<(), Error> {
        let Token::Dotted(directive) = self.token else { return Err(self.expected("a directive")) };
        if state_space(directive).is_some() {
            module.variables.push(self.variable()?);
            return self.expect(';');
        }
        let line = self.line;
        self.advance()?;
        match directive {
            "visible" | "extern" | "weak" | "common" => {}
            "address_size" => {
                self.take("64", |token| (token == Token::Number("64")).then_some(()))?
            }
            "entry" | "func" => module.functions.extend(self.function(directive == "entry")?),
            "section" => self.skip_past('}')?,
            "pragma" => self.skip_past(';')?,
            "file" => {
                let number = self.count()?;
                let path = self.take("a path", |token| match token {
                    Token::Text(path) => Some(path),
                    _ => None,
                })?;
                module.files.insert(number, path);
                while self.eat(',')? {
                    self.literal()?;
                }
            }
            _ => {
                return Err(Error::Unsupported {
                    what: format!("`.{directive}`"),
                    line,
                    source_line: None,
                });
            }
        }
        Ok(())
    }

    /// `None` for a prototype.
    fn function(&mut self, is_kernel: bool) -> Result<Option<Function<'a>>, Error> {
        let results = self.parameters()?;
        let name = self.word()?;
        let parameters = self.parameters()?;
        let (mut max_threads, mut required_threads, mut unknown_directive) = (None, None, None);
        let (mut min_blocks, mut cluster, mut needs_cluster) = (None, None, false);
        while let Token::Dotted(directive) = self.token {
            let line = self.line;
            self.advance()?;
            let mut sizes = [1; 3];
            for size in &mut sizes {
                if let Token::Number(_) = self.token {
                    *size = self.count()?;
                    self.eat(',')?;
                }
            }
            match directive {
                "maxntid" => max_threads = Some(sizes),
                "reqntid" => required_threads = Some(sizes),
                "minnctapersm" => min_blocks = Some(sizes[0]),
                "reqnctapercluster" => cluster = Some(sizes),
                "explicitcluster" => needs_cluster = true,
                "maxclusterrank" | "maxnreg" | "noreturn" => {}
                "pragma" => self.skip_past(';')?,
                _ => unknown_directive = Some((directive, line)),
            }
        }
        if self.eat(';')? {
            return Ok(None);
        }
        let body = self.scope()?;
        Ok(Some(Function {
            name,
            is_kernel,
            results,
            parameters,
            max_threads,
            required_threads,
            min_blocks,
            cluster,
            needs_cluster,
            unknown_directive,
            body,
        }))
    }

    fn parameters(&mut self) -> Result<Vec<Variable<'a>>, Error> {
        if self.eat('(')? { self.list(')', Self::variable) } else { Ok(Vec::new()) }
    }

    pub fn variable(&mut self) -> Result<Variable<'a>, Error> {
        let line = self.line;
        let space = self.take("a state space such as `.param`", |token| match token {
            Token::Dotted("reg") => Some(StateSpace::Reg),
            Token::Dotted(directive) => state_space(directive),
            _ => None,
        })?;
        let (mut element, mut align, mut length, mut is_pointer) = (None, 1, 1_u64, false);
        while let Token::Dotted(attribute) = self.token {
            self.advance()?;
            match attribute {
                "ptr" => is_pointer = true,
                // After `.ptr`, a space and an alignment describe what is pointed to.
                "align" if is_pointer => drop(self.count()?),
                _ if is_pointer && state_space(attribute).is_some() => {}
                "align" => align = self.count()?.into(),
                "attribute" => self.skip_past(')')?,
                "v2" => length = 2,
                "v4" => length = 4,
                _ => {
                    element =
                        Some(Type::from_name(attribute).ok_or_else(|| Error::Unsupported {
                            what: format!("`.{attribute}` variables"),
                            line,
                            source_line: None,
                        })?)
                }
            }
        }
        let element = element.ok_or_else(|| self.expected("a type"))?;
        if !u64::is_power_of_two(align) {
            return Err(Error::malformed(line, format!("alignment {align} is not a power of two")));
        }
        let align = align.max(length * element.bytes() as u64);
        let name = self.word()?;
        while self.eat('[')? {
            let extent = if self.token == Token::Punct(']') { 0 } else { self.count()? };
            length = length.saturating_mul(extent.into());
            self.expect(']')?;
        }

        let bytes = length.saturating_mul(element.bytes() as u64);
        let (initial, pointers) = (Vec::new(), Vec::new());
        let mut variable = Variable { name, space, element, align, bytes, initial, pointers, line };
        if self.eat('=')? {
            self.initial_value(&mut variable)?;
            variable.bytes = bytes.max(variable.initial.len() as u64);
        }
        Ok(variable)
    }

    fn initial_value(&mut self, variable: &mut Variable<'a>) -> Result<(), Error> {
        if self.eat('{')? {
            return self.list('}', |parser| parser.initial_value(variable)).map(drop);
        }
        let mut bits = 0;
        if let Token::Word(_) = self.token {
            let mut target = self.word()?;
            if target == "generic" && self.eat('(')? {
                target = self.word()?;
                self.expect(')')?;
            }
            let offset = self.offset()?;
            variable.pointers.push(InitialPointer { at: variable.initial.len(), target, offset });
        } else {
            bits = self.literal()?.literal(variable.element).unwrap_or(0);
        }
        variable.initial.extend(&bits.to_le_bytes()[..variable.element.bytes()]);
        Ok(())
    }

    /// An optional `+4`, `+-4` or `-4`.
    pub fn offset(&mut self) -> Result<u64, Error> {
        if !self.eat('+')? && self.token != Token::Punct('-') {
            return Ok(0);
        }
        match self.literal()? {
            Operand::Integer(offset) => Ok(offset),
            _ => Err(Error::malformed(self.line, "an offset must be an integer")),
        }
    }
}
