//! The overtake chart: a strip for each series, along one axis of sizes, coloured by its speed-up.

use plotters::coord::ranged1d::Ranged;
use plotters::prelude::{
    Circle, Color, Cross, DrawingBackend, PathElement, Polygon, RGBColor, Rectangle,
};
use plotters::style::text_anchor::HPos;

use super::Axis;
use super::canvas::{
    ALARM, Area, BLACK, Drawn, FAINT, GRID, INK, MARGIN, Pixel, ROW, TEXT, WHITE, fitted, font, px,
    width, write, write_from,
};
use super::files::{Screen, Spot};
use super::heading::{Heading, Swatch};

/// The colour of 1×, and those at and beyond [`WIDEST_RATIO`] on each side of it.
pub(super) const NEUTRAL: RGBColor = RGBColor(0xee, 0xed, 0xe9);
const CARD_AHEAD: RGBColor = RGBColor(0x1a, 0x78, 0xc2);
const CPU_AHEAD: RGBColor = RGBColor(0xe0, 0x6c, 0x10);
const WIDEST_RATIO: f64 = 10.0;

const HALF_STRIP: i32 = px(9);
const SCALE_ROWS: i32 = px(44);
const TICK_ROW: i32 = px(22);

/// A strip's first and last sizes reach this factor beyond themselves.
const OVERHANG: f64 = 1.25;

pub(crate) struct Strips {
    pub title: String,
    pub subtitle: String,
    /// The end of the scale that is not the CPU's.
    pub device_wins: String,
    /// The legend of each kind of crossing.
    pub main_rival: String,
    pub library: Option<String>,
    pub bands: Vec<Band>,
}

/// Strips under a heading.
pub(crate) struct Band {
    pub name: String,
    pub strips: Vec<Strip>,
}

pub(crate) struct Strip {
    pub label: String,
    /// What its sizes count.
    pub axis: String,
    /// In rising order of size.
    pub cells: Vec<StripCell>,
    pub main: Option<Crossing>,
    pub library: Option<Crossing>,
    /// Sizes at which an engine has failed, each with that in words.
    pub failures: Vec<(f64, String)>,
    /// Written at its end.
    pub result: String,
}

pub(crate) struct StripCell {
    pub size: f64,
    pub speedup: f64,
    pub note: String,
}

pub(crate) struct Crossing {
    pub estimate: Option<f64>,
    pub range: (f64, f64),
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Main,
    Library,
}

/// Where the strips lie across the picture.
struct Columns {
    axis: Axis,
    from: i32,
    to: i32,
    right: i32,
}

impl Columns {
    fn x(&self, size: f64) -> i32 {
        self.axis.map(&size, (self.from, self.to))
    }
}

impl Screen {
    /// A strip's height, with its label above it on a phone.
    fn pitch(self) -> i32 {
        match self {
            Self::Desk => px(21),
            Self::Phone => px(40),
        }
    }
}

impl Strips {
    pub(super) fn heading(&self) -> Heading<'_> {
        let library = self.library.as_deref().map(|label| (Swatch::Crossing(Role::Library), label));
        let legend =
            [(Swatch::Crossing(Role::Main), &self.main_rival[..])].into_iter().chain(library);
        Heading { title: &self.title, subtitle: &self.subtitle, legend: legend.collect() }
    }

    pub(super) fn height(&self, screen: Screen) -> i32 {
        let strips = self.strips().count() as i32 * screen.pitch();
        SCALE_ROWS + 2 * TICK_ROW + self.bands.len() as i32 * (ROW + px(4)) + strips + px(4)
    }

    /// Draws all that lies below `top`.
    pub(super) fn draw<B: DrawingBackend>(
        &self,
        area: &Area<B>,
        top: i32,
        screen: Screen,
    ) -> Drawn<B, Vec<Spot>> {
        let columns = self.columns(screen, area.dim_in_pixel().0 as i32 - MARGIN);
        let faint = font(TEXT - 1, &FAINT);
        scale(area, top, columns.right, &self.device_wins)?;
        let mut y = top + SCALE_ROWS + TICK_ROW;
        let bottom = top + self.height(screen) - TICK_ROW - px(2);
        for (size, label) in &columns.axis.ticks {
            let x = columns.x(*size);
            area.draw(&PathElement::new([(x, y), (x, bottom)], GRID.stroke_width(2)))?;
            for row in [y - TICK_ROW / 2, bottom + TICK_ROW / 2] {
                write_from(HPos::Center, area, label, &faint, (x, row))?;
            }
        }
        let above = y - TICK_ROW / 2;
        if screen == Screen::Desk {
            write_from(HPos::Right, area, "size", &faint, (columns.from - px(8), above))?;
            write_from(HPos::Right, area, "speed-up at the", &faint, (columns.right, above))?;
            write_from(HPos::Right, area, "largest size", &faint, (columns.right, y + px(5)))?;
        }
        let mut spots = Vec::new();
        for band in &self.bands {
            write(area, &band.name.to_uppercase(), &font(TEXT - 3, &FAINT), (MARGIN, y + px(14)))?;
            y += ROW + px(4);
            for strip in &band.strips {
                y += screen.pitch();
                let middle = y - HALF_STRIP - px(2);
                strip.write_labels(area, &columns, middle, screen)?;
                spots.extend(strip.draw(area, &columns, middle)?);
            }
        }
        Ok(spots)
    }

    fn strips(&self) -> impl Iterator<Item = &Strip> {
        self.bands.iter().flat_map(|band| &band.strips)
    }

    fn columns(&self, screen: Screen, right: i32) -> Columns {
        let text = font(TEXT, &INK);
        let (from, to) = match screen {
            Screen::Phone => (MARGIN, right),
            Screen::Desk => {
                let labels =
                    self.strips().map(|s| width(&format!("{} {}", s.label, s.axis), &text));
                let results = self.strips().map(|strip| width(&strip.result, &text));
                let labels = labels.max().unwrap_or(0).clamp(px(130), px(325));
                (MARGIN + labels + px(14), right - results.max().unwrap_or(0).max(px(90)) - px(14))
            }
        };
        let sizes = self.strips().flat_map(|strip| {
            strip.cells.iter().map(|cell| cell.size).chain(strip.failures.iter().map(|each| each.0))
        });
        let axis = Axis::decades(sizes, OVERHANG);
        Columns {
            axis: axis.spaced(to - from, |label| width(label, &text) + px(4)),
            from,
            to,
            right,
        }
    }
}

impl Strip {
    fn write_labels<B: DrawingBackend>(
        &self,
        area: &Area<B>,
        columns: &Columns,
        middle: i32,
        screen: Screen,
    ) -> Drawn<B> {
        let text = font(TEXT, &INK);
        let faint = font(TEXT - 1, &FAINT);
        let axis = fitted(&self.axis, &faint, px(70));
        let (y, end) = match screen {
            Screen::Desk => (middle, columns.from - px(8)),
            Screen::Phone => (middle - px(18), columns.right - width(&self.result, &text) - px(10)),
        };
        let label = fitted(&self.label, &text, end - MARGIN - width(&axis, &faint) - px(6));
        write(area, &label, &text, (MARGIN, y))?;
        match screen {
            Screen::Desk => write_from(HPos::Right, area, &axis, &faint, (end, y))?,
            Screen::Phone => {
                write(area, &axis, &faint, (MARGIN + width(&label, &text) + px(6), y))?
            }
        }
        let style = if self.failures.is_empty() { text } else { font(TEXT, &ALARM) };
        write_from(HPos::Right, area, &self.result, &style, (columns.right, y))
    }

    /// Each size's colour reaches half way to its neighbours.
    fn draw<B: DrawingBackend>(
        &self,
        area: &Area<B>,
        columns: &Columns,
        y: i32,
    ) -> Drawn<B, Vec<Spot>> {
        area.draw(&PathElement::new([(columns.from, y), (columns.to, y)], GRID.stroke_width(2)))?;
        let mut spots = Vec::new();
        for (index, cell) in self.cells.iter().enumerate() {
            let between = |other: &StripCell| (other.size * cell.size).sqrt();
            let from = self.cells[..index].last().map_or(cell.size / OVERHANG, between);
            let to = self.cells.get(index + 1).map_or(cell.size * OVERHANG, between);
            // The overlap keeps the paper from showing between two cells.
            let corners = [(columns.x(from), y - HALF_STRIP), (columns.x(to) + 1, y + HALF_STRIP)];
            area.draw(&Rectangle::new(corners, colour(cell.speedup).filled()))?;
            spots.push(Spot::new((columns.x(cell.size), y), &cell.note));
        }
        let lanes = [(Role::Library, &self.library, -px(4)), (Role::Main, &self.main, px(3))];
        for (role, mark, offset) in lanes {
            if let Some(Crossing { estimate, range: (low, high) }) = *mark {
                let range = (columns.x(low), columns.x(high));
                crossing(area, role, estimate.map(|size| columns.x(size)), range, y + offset)?;
            }
        }
        for (size, note) in &self.failures {
            let at = (columns.x(*size), y);
            area.draw(&Circle::new(at, px(8), ALARM.filled()))?;
            area.draw(&Cross::new(at, px(3), WHITE.stroke_width(4)))?;
            spots.retain(|spot| !spot.is_at(at));
            spots.push(Spot::new(at, note));
        }
        Ok(spots)
    }
}

/// A line over the `range`, with a marker at the `estimate`.
pub(super) fn crossing<B: DrawingBackend>(
    area: &Area<B>,
    role: Role,
    estimate: Option<i32>,
    (from, to): (i32, i32),
    y: i32,
) -> Drawn<B> {
    let line = |ends: [Pixel; 2]| area.draw(&PathElement::new(ends, BLACK.stroke_width(3)));
    line([(from, y), (to, y)])?;
    [from, to].into_iter().try_for_each(|x| line([(x, y - px(2)), (x, y + px(2))]))?;
    let Some(x) = estimate else { return Ok(()) };
    match role {
        Role::Main => {
            let reach = px(5);
            let corners = [(x, y - reach), (x + reach, y), (x, y + reach), (x - reach, y)];
            area.draw(&Polygon::new(corners, BLACK.filled()))
        }
        Role::Library => {
            area.draw(&Circle::new((x, y), px(4), BLACK.filled()))?;
            area.draw(&Circle::new((x, y), px(4) - 2, WHITE.filled()))
        }
    }
}

/// The colours' key, across the picture.
fn scale<B: DrawingBackend>(area: &Area<B>, top: i32, right: i32, device_wins: &str) -> Drawn<B> {
    const STEPS: i32 = 40;
    let text = font(TEXT, &INK);
    let from = MARGIN + width("CPU wins", &text) + px(8);
    let to = (right - width(device_wins, &text) - px(8)).min(from + px(280));
    let y = top + px(4);
    write(area, "CPU wins", &text, (MARGIN, y))?;
    write(area, device_wins, &text, (to + px(8), y))?;
    let x = |share: f64| from + (share * f64::from(to - from)).round() as i32;
    for step in 0..STEPS {
        let [start, end] = [step, step + 1].map(|step| f64::from(step) / f64::from(STEPS));
        let fill = colour(libm::pow(WIDEST_RATIO, start + end - 1.0)).filled();
        area.draw(&Rectangle::new([(x(start), y - px(6)), (x(end) + 1, y + px(6))], fill))?;
    }
    for (ratio, label) in [(0.1, "≤0.1×"), (0.3, "0.3×"), (1.0, "1×"), (3.0, "3×"), (10.0, "≥10×")]
    {
        let at = (x((1.0 + reach(ratio)) / 2.0), y + px(17));
        write_from(HPos::Center, area, label, &font(TEXT - 1, &FAINT), at)?;
    }
    Ok(())
}

/// From -1 to 1, along the logarithm.
fn reach(speedup: f64) -> f64 {
    (libm::log(speedup) / libm::log(WIDEST_RATIO)).clamp(-1.0, 1.0)
}

/// The colour deepens fastest near 1×, where the side matters most.
fn colour(speedup: f64) -> RGBColor {
    let far = if speedup > 1.0 { CARD_AHEAD } else { CPU_AHEAD };
    let depth = libm::pow(reach(speedup).abs(), 0.7);
    let blend =
        |near: u8, far: u8| (f64::from(near) + depth * (f64::from(far) - f64::from(near))) as u8;
    RGBColor(blend(NEUTRAL.0, far.0), blend(NEUTRAL.1, far.1), blend(NEUTRAL.2, far.2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scale_diverges_at_one() {
        assert_eq!(
            [0.01, 0.1, 1.0, 10.0, 99.0].map(colour),
            [CPU_AHEAD, CPU_AHEAD, NEUTRAL, CARD_AHEAD, CARD_AHEAD]
        );
        assert!(colour(0.8).0 > colour(0.8).2 && colour(1.25).0 < colour(1.25).2);
    }
}
