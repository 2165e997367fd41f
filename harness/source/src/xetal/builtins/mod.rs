//! X_eTaL's built-in functions, by name.

mod effects;
mod nested;
mod operators;
mod search;
mod structure;

pub(super) use effects::system_value;
pub(super) use structure::to_front;

use super::arrays::{Array, Dyad, Monad, Operations};
use super::fault::Tried;
use super::interpret::{Interpreter, Value};

type Special = fn(&mut Interpreter<'_>, &[Value]) -> Tried<Value>;

/// It also gets the axes of its subscript, from 0.
type WithAxes = fn(&mut Interpreter<'_>, &[Value], &[usize]) -> Tried<Value>;

pub(super) struct Builtin {
    pub name: &'static str,
    pub arity: usize,
    pub run: Run,
}

pub(super) enum Run {
    Monad(Monad),
    Dyad(Dyad),
    One(fn(&mut Operations, &Array) -> Tried<Array>),
    Two(fn(&mut Operations, &Array, &Array) -> Tried<Array>),
    /// It has its own rule for an axis subscript.
    Along(WithAxes),
    /// It takes as many arrays as its operand does.
    Each,
    Special(Special),
}

const fn builtin(name: &'static str, run: Run) -> Builtin {
    let arity = if matches!(run, Run::Monad(_) | Run::One(_)) { 1 } else { 2 };
    Builtin { name, arity, run }
}

const fn special(name: &'static str, arity: usize, run: Special) -> Builtin {
    Builtin { name, arity, run: Run::Special(run) }
}

pub(super) static BUILTINS: [Builtin; 83] = [
    builtin("+", Run::Dyad(Dyad::Add)),
    builtin("-", Run::Dyad(Dyad::Subtract)),
    builtin("*", Run::Dyad(Dyad::Multiply)),
    builtin("/", Run::Dyad(Dyad::Divide)),
    builtin("^", Run::Dyad(Dyad::Power)),
    builtin("=", Run::Dyad(Dyad::Equal)),
    builtin("!=", Run::Dyad(Dyad::Unequal)),
    builtin("<", Run::Dyad(Dyad::Less)),
    builtin(">", Run::Dyad(Dyad::Greater)),
    builtin("<=", Run::Dyad(Dyad::AtMost)),
    builtin(">=", Run::Dyad(Dyad::AtLeast)),
    builtin("&", Run::Dyad(Dyad::And)),
    builtin("|", Run::Dyad(Dyad::Or)),
    builtin("m_ax", Run::Dyad(Dyad::Max)),
    builtin("m_in", Run::Dyad(Dyad::Min)),
    builtin("d_iv", Run::Dyad(Dyad::Quotient)),
    builtin("m_od", Run::Dyad(Dyad::Remainder)),
    builtin("e_q~", Run::Dyad(Dyad::Near)),
    builtin("n_eg", Run::Monad(Monad::Negate)),
    builtin("a_bs", Run::Monad(Monad::Abs)),
    builtin("f_loor", Run::Monad(Monad::Floor)),
    builtin("c_eiling", Run::Monad(Monad::Ceiling)),
    builtin("f_loat", Run::Monad(Monad::Float)),
    builtin("e_xp", Run::Monad(Monad::Exp)),
    builtin("l_og", Run::Monad(Monad::Log)),
    builtin("s_in", Run::Monad(Monad::Sin)),
    builtin("c_os", Run::Monad(Monad::Cos)),
    builtin("a_tan", Run::Monad(Monad::Atan)),
    builtin("s_qrt", Run::Monad(Monad::Sqrt)),
    builtin("t_anh", Run::Monad(Monad::Tanh)),
    builtin("e_rf", Run::Monad(Monad::Erf)),
    builtin("n_ot", Run::Monad(Monad::Not)),
    builtin("s_hape", Run::One(structure::shape)),
    builtin("t_ally", Run::One(structure::tally)),
    builtin("r_ange", Run::One(|operations, n| structure::range(operations, 1, n))),
    builtin("o_ffsets", Run::One(|operations, n| structure::range(operations, 0, n))),
    builtin("r_avel", Run::One(|operations, of| operations.reshape(of, &[of.count()]))),
    builtin("f_irst", Run::One(structure::first)),
    builtin("r_ev", Run::One(structure::reverse)),
    builtin("r_eshape", Run::Two(structure::reshape)),
    builtin("r_equireShape", Run::Two(structure::require_shape)),
    builtin("t_ake", Run::Two(structure::take)),
    builtin("d_rop", Run::Two(structure::drop)),
    builtin("s_elect", Run::Two(Operations::select)),
    builtin("r_eplicate", Run::Two(structure::replicate)),
    builtin("t_ranspose", Run::Two(structure::permute)),
    builtin("c_at", Run::Along(structure::join)),
    builtin("o_-", Run::Along(structure::rotate)),
    Builtin { name: "o_\\", arity: 1, run: Run::Along(structure::transpose) },
    builtin("r_/", Run::Along(operators::reduce)),
    builtin("s_\\", Run::Along(operators::scan)),
    builtin("e_ach", Run::Each),
    special("t_able", 3, operators::table),
    special("i_nner", 4, operators::inner),
    special("p_ower", 3, operators::power),
    special("c_ompose", 3, operators::compose),
    special("s_wap", 3, |me, given| me.apply(&given[0], vec![given[2].clone(), given[1].clone()])),
    special("i_d", 1, |_, given| Ok(given[0].clone())),
    special("l_eft", 2, |_, given| Ok(given[0].clone())),
    special("r_ight", 2, |_, given| Ok(given[1].clone())),
    special("e_nclose", 1, nested::enclose),
    special("d_isclose", 1, nested::disclose),
    special("m_ap", 2, nested::map),
    special("m_ix", 1, nested::mix),
    builtin("s_ort", Run::One(search::sort)),
    builtin("g_rade", Run::One(search::grade)),
    builtin("u_nique", Run::One(search::unique)),
    builtin("w_here", Run::One(search::positions)),
    builtin("i_ndexOf", Run::Two(search::index_of)),
    builtin("m_ember?", Run::Two(search::member)),
    builtin("m_atch", Run::Two(search::matches)),
    builtin("e_ncode", Run::Two(search::encode)),
    builtin("d_ecode", Run::Two(search::decode)),
    builtin("f_ormat", Run::One(effects::format)),
    builtin("n_umbers", Run::One(effects::numbers)),
    special("[]N_GET", 1, effects::read),
    special("p_rint!", 1, effects::print),
    special("r_oll!", 1, effects::roll),
    special("[]S_IGNAL", 2, effects::signal),
    special("[]P_ANIC", 1, effects::panic),
    builtin("[]U_CS", Run::One(effects::codes)),
    builtin("[]U_CHAR", Run::One(effects::characters)),
    special("p_i", 1, effects::pi),
];

/// Only the built-in libraries see it.
pub(super) static SECONDS: Builtin = special("h:s_econds", 1, effects::seconds);

pub(super) fn find(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name == name)
}

/// Why a name means nothing.
pub(super) fn lack(name: &str) -> String {
    match name {
        _ if name.starts_with("[]") => format!("{name}: this system name is outside the subset"),
        _ if name.contains('_') && !name.contains(':') => {
            format!("{name} is not defined, and is no built-in of the subset")
        }
        _ => format!("{name} is not defined"),
    }
}

impl Builtin {
    pub fn call(&self, me: &mut Interpreter<'_>, given: Vec<Value>) -> Tried<Value> {
        match self.run {
            Run::Monad(function) => {
                me.scalar([given[0].clone()], |operations, [of]| operations.monad(function, of))
            }
            Run::Dyad(function) => me.dyad(function, [given[0].clone(), given[1].clone()]),
            Run::One(run) => run(me.operations, given[0].array()?).map(Value::from),
            Run::Two(run) => {
                run(me.operations, given[0].array()?, given[1].array()?).map(Value::from)
            }
            Run::Along(run) => run(me, &given, &[]),
            Run::Each => operators::each(me, &given),
            Run::Special(run) => run(me, &given),
        }
    }
}
