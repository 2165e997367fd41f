//! A plan in words, for `bench explain`.

use std::collections::BTreeMap;

use overtake_array::ir::{Binary, Combine, Reduction, Scalar};
use overtake_array::{Program, text};

use crate::{BufferId, Expr, Grouped, Head, Place, Plan, Pooled, Product, Scatter, Stage, Term};

impl Plan {
    /// The program's name for a buffer, or `t0`, `t1`… for scratch.
    pub fn buffer_name(&self, program: &Program, buffer: BufferId) -> String {
        match self.buffers[buffer].place {
            Place::Fresh(index) => program.fresh().swap_remove(index).name,
            Place::Resident(index) | Place::State(index) => {
                program.residents().swap_remove(index).name
            }
            Place::Output(index) => program.outputs().swap_remove(index).name,
            Place::Scratch => {
                let earlier = self.buffers[..buffer].iter().filter(|b| b.place == Place::Scratch);
                format!("t{}", earlier.count())
            }
        }
    }

    /// A stage as an assignment, such as `t0 = max(x · w + b, 0)`.
    pub fn formula(&self, program: &Program, stage: &Stage) -> String {
        let name = |buffer| self.buffer_name(program, buffer);
        let product = |p: &Product| format!("{} · {}", name(p.left.buffer), name(p.right.buffer));
        let head = match &stage.head {
            None => String::new(),
            Some(Head::Previous) => name(stage.target),
            Some(Head::Product(p)) => product(p),
            Some(Head::Grouped(grouped)) => {
                format!("{}[{}]", product(&grouped.product), name(grouped.groups))
            }
            Some(Head::Grouping(grouping)) => format!("groups({})", name(grouping.ids)),
            Some(Head::Scatter(Scatter { combine, ids, body, .. })) => {
                let sign = if *combine == Combine::Add { "+=" } else { "=" };
                let rows = formula(body, "", &name);
                return format!("{}[{}] {sign} {rows}", name(stage.target), name(*ids));
            }
            Some(Head::Reduce(r)) => call(r.function, &[&formula(&r.body, "", &name)]),
            Some(Head::Attention(a)) => {
                let weights = formula(&a.body, &product(&a.scores), &name);
                format!("({weights}) · {}", name(a.values.buffer))
            }
            Some(Head::Rank(r)) => format!("best({})", formula(&r.body, "", &name)),
            Some(Head::Pooled(Pooled { product: p, pool, .. })) => {
                format!("largest of each {pool} in {}", product(p))
            }
        };
        format!("{} = {}", name(stage.target), formula(&stage.expr, &head, &name))
    }

    /// The bytes that a stage must move if it touches each of its elements once.
    pub fn stage_bytes(&self, stage: &Stage) -> u64 {
        let bytes = |buffer: BufferId, elements| self.buffers[buffer].dtype.bytes(elements);
        let loads = |expr: &Expr, columns: usize| -> usize {
            let each = expr.steps.iter().filter_map(|step| match step.term {
                Term::Load { buffer, access } => {
                    let access = &expr.accesses[access];
                    let moving = access.row_axes.iter().filter(|axis| axis.stride > 0);
                    let rows: usize = moving.map(|axis| axis.extent).product();
                    let across = if access.column_stride > 0 { columns } else { 1 };
                    Some((buffer, bytes(buffer, rows * across)))
                }
                Term::Gather { buffer, .. } => Some((buffer, bytes(buffer, stage.rows * columns))),
                _ => None,
            });
            // A filter's taps read the same elements again and again.
            let mut moved: BTreeMap<BufferId, usize> = BTreeMap::new();
            each.for_each(|(buffer, bytes)| *moved.entry(buffer).or_default() += bytes);
            moved.into_iter().map(|(buffer, bytes)| bytes.min(self.buffers[buffer].bytes())).sum()
        };
        let operands = |p: &Product, n: usize| {
            // Windows overlap, and so may count more elements than there are.
            let most =
                if p.im2col.is_some() { self.buffers[p.left.buffer].elements } else { usize::MAX };
            bytes(p.left.buffer, most.min(p.batches * p.k * p.m))
                + bytes(p.right.buffer, p.batches * p.k * n)
        };
        let stored = bytes(stage.target, stage.rows * stage.columns);
        let matrices = match &stage.head {
            None | Some(Head::Reduce(_) | Head::Rank(_)) => 0,
            Some(Head::Previous) => stored,
            Some(Head::Scatter(scatter)) => stored + bytes(scatter.ids, stage.rows),
            Some(Head::Grouping(grouping)) => bytes(grouping.ids, grouping.count),
            Some(Head::Grouped(Grouped { product: p, groups })) => {
                let chosen = p.batches.min(p.m) * p.k * stage.columns;
                bytes(p.left.buffer, p.m * p.k)
                    + bytes(p.right.buffer, chosen)
                    + bytes(*groups, p.m)
            }
            Some(Head::Product(p)) => operands(p, stage.columns),
            Some(Head::Pooled(Pooled { product, length, .. })) => operands(product, *length),
            Some(Head::Attention(a)) => {
                let values = a.scores.batches * a.keys * stage.columns;
                operands(&a.scores, a.keys) + bytes(a.values.buffer, values)
            }
        };
        let head = matrices + stage.body().map_or(0, |(body, length)| loads(body, length));
        (head + loads(&stage.expr, stage.columns) + stored) as u64
    }

    /// [`Plan::stage_bytes`] of all the stages.
    pub fn moved_bytes(&self) -> u64 {
        self.stages.iter().map(|stage| self.stage_bytes(stage)).sum()
    }
}

impl Stage {
    /// What it does, and how much of it.
    pub fn summary(&self) -> String {
        let count = |n: usize| text::count(n as u64);
        let rows = text::counted(self.rows as u64, "row");
        let cells = text::counted((self.rows * self.columns) as u64, "cell");
        let product = |p: &Product, n: usize| {
            let products = text::counted(p.batches as u64, "product");
            format!("{products} of {} × {1} by {1} × {2}", count(p.m), count(p.k), count(n))
        };
        match &self.head {
            None if self.expr.is_row_wise() => {
                format!("row-wise over {rows} of {}", count(self.columns))
            }
            None => format!("elementwise over {cells}"),
            Some(Head::Previous) => {
                format!("elementwise over {cells}, in place")
            }
            Some(Head::Reduce(r)) => format!("reduces {rows} of {}", count(r.length)),
            Some(Head::Product(p)) => product(p, self.columns),
            Some(Head::Pooled(Pooled { product: p, length, .. })) => {
                format!("{}, never stored", product(p, *length))
            }
            Some(Head::Scatter(s)) => {
                format!("scatters {rows} of {} among {}", count(self.columns), count(s.table_rows))
            }
            Some(Head::Grouping(g)) => format!(
                "sorts {} into {}",
                text::counted(g.count as u64, "id"),
                text::counted(g.matrices as u64, "group")
            ),
            Some(Head::Grouped(Grouped { product: p, .. })) => {
                format!(
                    "{rows} of {0}, each by one of {1} matrices of {0} × {2}",
                    count(p.k),
                    count(p.batches),
                    count(self.columns)
                )
            }
            Some(Head::Attention(a)) => format!("attention of {rows} over {} keys", count(a.keys)),
            Some(Head::Rank(r)) => {
                format!("the best {} in {rows} of {}", count(self.columns), count(r.length))
            }
        }
    }
}

/// A longer operand is shown as `…`: a step that is used twice would double the text each time.
const LONGEST_OPERAND: usize = 72;

fn formula(expr: &Expr, head: &str, name: &impl Fn(BufferId) -> String) -> String {
    let mut texts: Vec<String> = Vec::new();
    for step in &expr.steps {
        let at = |step: usize| match texts[step].as_str() {
            text if text.len() > LONGEST_OPERAND => "…",
            text => text,
        };
        texts.push(match step.term {
            Term::Head => head.to_owned(),
            Term::Constant(Scalar::Float(x)) => short(x),
            Term::Constant(Scalar::Int(crate::key::NONE)) => "none".to_owned(),
            Term::Constant(Scalar::Int(n)) => n.to_string(),
            Term::Load { buffer, .. } => name(buffer),
            Term::Position { .. } => "iota".to_owned(),
            Term::Gather { buffer, id, .. } => format!("{}[{}]", name(buffer), at(id)),
            Term::Unary(function, a) => call(function, &[at(a)]),
            Term::Binary(Binary::Add, a, b) => format!("{} + {}", at(a), at(b)),
            Term::Binary(function, a, b) => call(function, &[at(a), at(b)]),
            Term::Across(Reduction::Sum, a) => format!("row_sum({})", at(a)),
            Term::Across(_, a) => format!("row_max({})", at(a)),
            Term::Spread(a) => at(a).to_owned(),
            Term::Key(score, id) => format!("key({}, {})", at(score), at(id)),
            Term::IdOf(key) => format!("id({})", at(key)),
            Term::ScoreOf(key) => format!("score({})", at(key)),
            Term::Select(mask, a, b) => format!("select({}, {}, {})", at(mask), at(a), at(b)),
        });
    }
    texts.pop().unwrap_or_default()
}

fn call(function: impl std::fmt::Debug, arguments: &[&str]) -> String {
    format!("{}({})", format!("{function:?}").to_lowercase(), arguments.join(", "))
}

/// Four significant digits at most.
fn short(x: f64) -> String {
    let x: f64 = format!("{x:.3e}").parse().unwrap_or(x);
    if x == 0.0 || (1e-4..1e6).contains(&x.abs()) { x.to_string() } else { format!("{x:e}") }
}
