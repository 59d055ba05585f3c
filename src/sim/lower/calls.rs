//! Lowers calls, by inlining the function.

use super::symbols::{Scope, Symbol};
use super::{InlinedCall, Lowered, Lowerer, Modifiers, Refusal};
use crate::sim::program::{Guard, Op, Reg, Space};
use crate::sim::syntax::{Function, Operand, StateSpace, Variable};

impl<'a> Lowerer<'a> {
    pub(super) fn call(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        modifiers.take("uni");
        let (results, rest) = match operands {
            [Operand::List(results), rest @ ..] => (&results[..], rest),
            _ => (&[][..], operands),
        };
        let (name, arguments) = match rest {
            [Operand::Name(name, 0)] => (*name, &[][..]),
            [Operand::Name(name, 0), Operand::List(arguments)] => (*name, &arguments[..]),
            _ => return Err(Refusal::UnsupportedPart("calls through function pointers".into())),
        };
        let Some(function) = self.functions.get(name).copied() else {
            return self.call_external(name, &[results, arguments].concat());
        };
        if function.is_kernel {
            return Err(Refusal::UnsupportedPart(format!("a call to the kernel `{name}`")));
        }
        if self.calls.iter().any(|call| call.function == name) {
            return Err(Refusal::UnsupportedPart(format!(
                "recursion, as in this call to `{name}`"
            )));
        }
        if (results.len(), arguments.len()) != (function.results.len(), function.parameters.len()) {
            return Err(Refusal::Malformed(format!("does not match the signature of `{name}`")));
        }

        let after_call = self.new_label();
        if let Some(guard) = self.guard {
            self.guard = Some(Guard { negated: !guard.negated, ..guard });
            self.emit(Op::Branch { target: after_call }, [], []);
        }
        self.guard = None;
        // A `.param` is the caller's own variable. A `.reg` is copied in or out.
        let (mut bindings, mut copies_out) = (Vec::new(), Vec::new());
        let formals = function.results.iter().chain(&function.parameters);
        for (index, (formal, actual)) in formals.zip(results.iter().chain(arguments)).enumerate() {
            if formal.space != StateSpace::Reg {
                let address = self.parameter_address(actual)?;
                bindings.push((formal.name, Symbol::Variable { space: Space::Local, address }));
                continue;
            }
            let is_result = index < results.len();
            let outer = self.actual_registers(formal, actual, is_result)?;
            let inner = self.symbols.new_registers(formal.element, outer.len() as u32);
            bindings.push((formal.name, inner));
            match is_result {
                true => copies_out.push((outer, inner.registers())),
                false => self.copy(inner.registers(), outer),
            }
        }

        let ptx_line = self.ptx_line;
        self.inline(function, bindings)?;
        (self.guard, self.ptx_line) = (None, ptx_line);
        copies_out.into_iter().for_each(|(outer, inner)| self.copy(outer, inner));
        self.place_label(after_call);
        Ok(())
    }

    fn inline(&mut self, function: &'a Function<'a>, bindings: Vec<(&'a str, Symbol)>) -> Lowered {
        let return_label = self.new_label();
        let caller_scopes = std::mem::replace(&mut self.symbols.scopes, vec![Scope::default()]);
        bindings.into_iter().for_each(|(name, symbol)| self.symbols.bind(name, symbol));
        self.calls.push(InlinedCall { function: function.name, return_label });
        let outer_caller = self.lines.enter_call();
        self.scope(&function.body)?;
        self.lines.leave_call(outer_caller);
        self.calls.pop();
        self.symbols.scopes = caller_scopes;
        self.place_label(return_label);
        Ok(())
    }

    fn call_external(&mut self, name: &str, actuals: &[Operand<'a>]) -> Lowered {
        let (op, used) = match (name, actuals) {
            ("vprintf", [_, _, _]) => (Op::Print, actuals),
            ("__assertfail", [_message, ..]) => (Op::AssertFailed, &actuals[..1]),
            _ => {
                return Err(Refusal::UnsupportedPart(format!(
                    "a call to the external function `{name}`"
                )));
            }
        };
        let addresses = used.iter().map(|actual| self.parameter_address(actual));
        let addresses = addresses.collect::<Lowered<Vec<_>>>()?;
        self.emit(op, [], addresses);
        Ok(())
    }

    fn parameter_address(&mut self, actual: &Operand<'a>) -> Lowered<Reg> {
        match *actual {
            Operand::Name(name, 0)
                if let Some(Symbol::Variable { space: Space::Local, address }) =
                    self.symbols.find(name)? =>
            {
                Ok(address)
            }
            _ => Err(Refusal::UnsupportedPart(
                "an argument for a `.param` that is not a `.param` variable".into(),
            )),
        }
    }

    /// The caller's registers for a `.reg` parameter or result.
    fn actual_registers(
        &mut self,
        formal: &Variable<'a>,
        actual: &Operand<'a>,
        is_result: bool,
    ) -> Lowered<Vec<Reg>> {
        let symbol = match *actual {
            Operand::Name(name, 0) => self.symbols.find(name)?,
            _ => None,
        };
        let registers: Vec<_> = match symbol {
            Some(Symbol::Variable { .. }) => {
                return Err(Refusal::UnsupportedPart("a variable passed to a `.reg`".into()));
            }
            Some(symbol @ Symbol::Vector { .. }) => symbol.registers().collect(),
            _ if is_result => vec![self.target(actual)?],
            _ => vec![self.source(actual, formal.element)?],
        };
        if (registers.len() * formal.element.bytes()) as u64 != formal.bytes {
            return Err(Refusal::Malformed(format!(
                "does not match the size of `{}`",
                formal.name
            )));
        }
        // The copy takes as much memory as a statement.
        self.statements += registers.len() as u64;
        Ok(registers)
    }
}
