//! A 2×2 ball that bounces in a 12×12 grid. The trainer includes this file too.

use overtake_array::SplitMix64;

const SIDE: usize = 12;
const LAST_CORNER: i32 = 10;
const SPEEDS: [i32; 4] = [-2, -1, 1, 2];
const HELD_OUT: usize = 387;

pub const PIXELS: usize = SIDE * SIDE;
/// Three frames go in, and the fourth is predicted.
pub const INPUTS: usize = 3 * PIXELS;
pub const HIDDEN: usize = 64;
pub const STATES: usize = 11 * 11 * 4 * 4;

/// The ball's top-left corner and its velocity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    pub x: i32,
    pub y: i32,
    pub vx: i32,
    pub vy: i32,
}

impl State {
    /// States are ordered by x, then y, vx and vy.
    pub fn nth(index: usize) -> Self {
        let corner = index / 16;
        let speeds = index % 16;
        let x = (corner / 11) as i32;
        let y = (corner % 11) as i32;
        Self { x, y, vx: SPEEDS[speeds / 4], vy: SPEEDS[speeds % 4] }
    }

    /// The positions of the ones in the network's input, in rising order.
    pub fn input(self) -> [usize; 12] {
        std::array::from_fn(|at| at / 4 * PIXELS + self.frame(at / 4)[at % 4])
    }

    /// The pixels that are on in the frame to predict.
    pub fn target(self) -> [usize; 4] {
        self.frame(3)
    }

    fn frame(self, steps: usize) -> [usize; 4] {
        let travel = |p, v| (0..steps).fold((p, v), |(p, v), _| bounce(p, v)).0 as usize;
        let corner = travel(self.y, self.vy) * SIDE + travel(self.x, self.vx);
        [corner, corner + 1, corner + SIDE, corner + SIDE + 1]
    }
}

fn bounce(position: i32, speed: i32) -> (i32, i32) {
    match position + speed {
        next if next < 0 => (-next, -speed),
        next if next > LAST_CORNER => (2 * LAST_CORNER - next, -speed),
        next => (next, speed),
    }
}

/// The recipe's held-out states, its training states, and its random stream after that shuffle.
pub fn split() -> (Vec<State>, Vec<State>, SplitMix64) {
    let mut random = SplitMix64::new(20_261_012);
    let mut held_out: Vec<State> = (0..STATES).map(State::nth).collect();
    random.shuffle(&mut held_out);
    let training = held_out.split_off(HELD_OUT);
    (held_out, training, random)
}
