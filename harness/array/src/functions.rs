//! The builder's arithmetic, by name. Naming each keeps the set open to additions.

use crate::builder::Built;
use crate::ir::{Binary, Reduction, Unary};
use crate::{Builder, Value};

macro_rules! named {
    ($method:ident $family:ident $parameters:tt: $($(#[$doc:meta])* $name:ident = $function:ident),+) => {
        $(named!(@one $(#[$doc])* $name $method $family $function $parameters);)+
    };
    (@one $(#[$doc:meta])* $name:ident $method:ident $family:ident $function:ident
        ($($parameter:ident: $kind:ty),+)) => {
        $(#[$doc])*
        pub fn $name(&mut self, $($parameter: $kind),+) -> Built {
            self.$method($family::$function, $($parameter),+)
        }
    };
}

impl Builder {
    named! { unary Unary (of: Value):
        neg = Neg, abs = Abs, exp = Exp, log = Log, sqrt = Sqrt, tanh = Tanh, sigmoid = Sigmoid,
        erf = Erf, sin = Sin, cos = Cos, atan = Atan, floor = Floor, to_float = ToFloat,
        /// Rounds toward zero, and saturates.
        to_int = ToInt
    }

    named! { binary Binary (left: Value, right: Value):
        /// Integer arithmetic wraps.
        add = Add, sub = Sub, mul = Mul, max = Max, min = Min,
        /// On integers it rounds down, and division by zero gives 0.
        div = Div,
        /// Integers only. The result has the divisor's sign; a divisor of zero gives 0.
        modulo = Mod,
        /// A comparison gives 1 or 0 in its operands' type.
        less = Less, less_equal = LessEqual, equal = Equal
    }

    named! { reduce Reduction (of: Value, axis: usize):
        /// A reduced axis stays, with length 1.
        sum = Sum, largest = Max,
        /// The position, from 0, of the first largest element.
        argmax = ArgMax
    }
}
