//! Applying a function.

use std::collections::HashMap;
use std::rc::Rc;

use super::{Body, Closure, Function, Interpreter, Scope, Value};
use crate::xetal::builtins::{self, Builtin, Run};
use crate::xetal::fault::{Tried, error, require};

impl Interpreter<'_> {
    /// Too few arguments leave a function, and too many go to its result.
    pub fn apply(&mut self, function: &Value, mut arguments: Vec<Value>) -> Tried<Value> {
        let mut result = function.callable()?.clone();
        loop {
            let mut all = [&result.given[..], &arguments].concat();
            self.operations.budget.step(all.len() / 4)?;
            let arity = result.body.arity(&all);
            if all.len() < arity {
                return Value::function(result.body.clone(), all);
            }
            arguments = all.split_off(arity);
            match self.deeper(|me| me.call(&result.body, all))? {
                value if arguments.is_empty() => return Ok(value),
                Value::Function(next) => result = next,
                _ => {
                    let name =
                        if let Body::Builtin(b) = result.body { b.name } else { "this function" };
                    let takes = overtake_array::text::counted(result.wants() as u64, "argument");
                    return error(format!("{name} takes {takes}, and is given more"));
                }
            }
        }
    }

    fn call(&mut self, body: &Body, arguments: Vec<Value>) -> Tried<Value> {
        match body {
            Body::Builtin(builtin) => {
                builtin.call(self, arguments).map_err(|f| f.within(builtin.name))
            }
            Body::Closure(closure) => self.enter(closure, &arguments),
            Body::Train { functions, .. } => self.train(functions, &arguments),
            Body::Along(function, axes) => self.along(function, axes, arguments),
        }
    }

    fn enter(&mut self, closure: &Closure, arguments: &[Value]) -> Tried<Value> {
        let Closure { lambda, captured, home } = closure;
        let mut scope = Scope { locals: HashMap::new(), captured, home: *home };
        lambda.parameters.iter().zip(arguments).try_for_each(|(p, value)| scope.bind(p, value))?;
        self.block(&lambda.body, &mut scope)
    }

    /// Forks group from the right, and one function that is left over goes on top.
    fn train(&mut self, functions: &[Value], arguments: &[Value]) -> Tried<Value> {
        let (others, last) = functions.split_at(functions.len() - 1);
        let rightmost = self.apply(&last[0], arguments.to_vec())?;
        others.rchunks(2).try_fold(rightmost, |right, next| match next {
            [tine, middle] => {
                let left = self.apply(tine, arguments.to_vec())?;
                self.apply(middle, vec![left, right])
            }
            _ => self.apply(&next[0], vec![right]),
        })
    }

    /// The last argument's axis goes to the front, and comes back unless the function consumed it.
    #[inline(never)]
    fn along(
        &mut self,
        function: &Rc<Function>,
        axes: &[usize],
        mut arguments: Vec<Value>,
    ) -> Tried<Value> {
        if let Body::Builtin(Builtin { name, run: Run::Along(along), .. }) = function.body {
            let arguments = [&function.given[..], &arguments].concat();
            return along(self, &arguments, axes).map_err(|fault| fault.within(name));
        }
        let function = Value::Function(function.clone());
        let &[axis] = axes else { return error("only o_-, o_\\, r_/ and s_\\ take several axes") };
        let Some(data) = arguments.last_mut().filter(|_| axis > 0) else {
            return self.apply(&function, arguments);
        };
        let rank = data.array()?.shape.len();
        let moved = builtins::to_front(data.array()?, axis)?;
        *data = moved.into();
        let result = self.apply(&function, arguments)?;
        let result_rank = result.array()?.shape.len();
        if result_rank == rank {
            return Ok(result.array()?.with_axis_moved(0, axis)?.into());
        }
        require!(
            result_rank + 1 == rank,
            "a function along an axis changed the rank from {rank} to {result_rank}"
        );
        Ok(result)
    }
}
