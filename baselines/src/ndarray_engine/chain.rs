//! Elementwise steps that follow each other. A user would write them as one `Zip`, which passes over
//! memory once. Here they take turns on a strip that stays in cache.

use overtake_array::ir::{Binary, Unary};

use super::step::{Step, Work};
use super::view::{Blocks, View};

/// Longer arrays get longer strips, so that the list of steps stays short.
const MOST_STRIPS: usize = 2048;

/// The elements of a strip: a few arrays of this many fit the second-level cache.
const STRIP: usize = 8192;

#[derive(Clone, Copy)]
pub(super) enum Function {
    Unary(Unary),
    Binary(Binary),
    Select,
}

pub(super) struct Link {
    pub function: Function,
    /// Of one shape: the target's, and then the operands'.
    pub views: Vec<View>,
}

#[derive(Default)]
pub(super) struct Chain(Vec<Link>);

impl Link {
    pub fn whole(&self) -> Step {
        self.step(|view| view.clone())
    }

    fn step(&self, part: impl Fn(&View) -> View) -> Step {
        let views: Vec<View> = self.views.iter().map(part).collect();
        let work = match self.function {
            Function::Unary(function) => Work::Unary(function, blocks(&views)),
            Function::Binary(function) => Work::Binary(function, blocks(&views)),
            Function::Select => Work::Select(blocks(&views)),
        };
        Step { target: views[0].buffer, work }
    }
}

fn blocks<const N: usize>(views: &[View]) -> [Blocks; N] {
    Blocks::of(std::array::from_fn(|nth| &views[nth]))
}

impl Chain {
    /// Strips are independent if every buffer that is written is only ever seen through one view.
    pub fn admits(&self, next: &Link) -> bool {
        let clashes = |writer: &Link, other: &Link| {
            let target = &writer.views[0];
            other.views.iter().any(|view| view.buffer == target.buffer && view != target)
        };
        self.0.iter().all(|link| {
            link.views[0].axes == next.views[0].axes && !clashes(link, next) && !clashes(next, link)
        })
    }

    pub fn push(&mut self, link: Link) {
        self.0.push(link);
    }

    /// Takes its links out, as steps on strips of the first axis that is longer than 1.
    pub fn drain(&mut self) -> Vec<Step> {
        let links = std::mem::take(&mut self.0);
        let target = links.get(1).map(|link| &link.views[0]);
        let axis = target.and_then(|view| view.axes.iter().position(|axis| axis.length > 1));
        let Some((target, axis)) = target.zip(axis) else {
            return links.iter().map(Link::whole).collect();
        };
        let length = target.axes[axis].length;
        let height = STRIP.div_ceil(target.elements() / length).max(length.div_ceil(MOST_STRIPS));
        let strip = |start: usize| {
            let part = move |view: &View| view.sliced(axis, start, height.min(length - start), 1);
            links.iter().map(move |link| link.step(part))
        };
        (0..length).step_by(height).flat_map(strip).collect()
    }
}
