//! A picture's title and legend. They have rows of their own, so they never hide a point.

use plotters::prelude::{Color, DrawingBackend, RGBColor, Rectangle, TextStyle};

use super::Trace;
use super::canvas::{
    Area, COLOURS, Drawn, FAINT, INK, MARGIN, Pixel, ROW, TEXT, font, marker, px, stroke, width,
    wrapped, write,
};
use super::strips::{NEUTRAL, Role, crossing};

const SWATCH: i32 = px(26);

pub(super) struct Heading<'a> {
    pub title: &'a str,
    pub subtitle: &'a str,
    pub legend: Vec<(Swatch<'a>, &'a str)>,
}

pub(super) enum Swatch<'a> {
    Line(&'a Trace),
    /// The marker of this style.
    Dot(usize),
    /// A colour, and how much of it shows.
    Patch(RGBColor, f64),
    Crossing(Role),
    Nothing,
}

/// Where everything goes.
#[derive(Default)]
struct Layout<'a> {
    texts: Vec<(String, TextStyle<'static>, Pixel)>,
    swatches: Vec<(&'a Swatch<'a>, Pixel)>,
    bottom: i32,
}

impl Heading<'_> {
    pub fn height(&self, whole_width: i32) -> i32 {
        self.layout(whole_width).bottom
    }

    /// Returns the y below it.
    pub fn draw<B: DrawingBackend>(&self, area: &Area<B>) -> Drawn<B, i32> {
        let layout = self.layout(area.dim_in_pixel().0 as i32);
        layout.texts.iter().try_for_each(|(text, style, at)| write(area, text, style, *at))?;
        layout.swatches.iter().try_for_each(|(swatch, at)| swatch.draw(area, *at))?;
        Ok(layout.bottom)
    }

    fn layout(&self, whole_width: i32) -> Layout<'_> {
        let room = whole_width - 2 * MARGIN;
        let mut layout = Layout::default();
        let mut y = px(20);
        for (text, style) in [(self.title, font(20, &INK)), (self.subtitle, font(TEXT, &FAINT))] {
            for line in wrapped(text, &style, room) {
                layout.texts.push((line, style.clone(), (MARGIN, y)));
                y += ROW;
            }
            y += px(3);
        }
        let style = font(TEXT, &INK);
        let mut x = MARGIN;
        for (swatch, label) in &self.legend {
            let indent = if matches!(swatch, Swatch::Nothing) { 0 } else { SWATCH + px(6) };
            let lines = wrapped(label, &style, room - indent);
            let length = indent + lines.iter().map(|line| width(line, &style)).max().unwrap_or(0);
            if x > MARGIN && (x + length > MARGIN + room || lines.len() > 1) {
                x = MARGIN;
                y += ROW;
            }
            layout.swatches.push((swatch, (x, y)));
            for (line, nth) in lines.into_iter().zip(0..) {
                y += if nth > 0 { ROW } else { 0 };
                layout.texts.push((line, style.clone(), (x + indent, y)));
            }
            x += length + px(16);
        }
        Layout { bottom: if self.legend.is_empty() { y } else { y + ROW }, ..layout }
    }
}

impl Swatch<'_> {
    fn draw<B: DrawingBackend>(&self, area: &Area<B>, (x, y): Pixel) -> Drawn<B> {
        let middle = (x + SWATCH / 2, y);
        let corners = [(x, y - px(7)), (x + SWATCH, y + px(7))];
        match self {
            Self::Line(trace) => {
                stroke(area, vec![(x, y), (x + SWATCH, y)], COLOURS[trace.style], trace.imported)?;
                marker(area, middle, trace.style, trace.imported)
            }
            Self::Dot(style) => marker(area, middle, *style, false),
            Self::Patch(colour, shade) => {
                area.draw(&Rectangle::new(corners, colour.mix(*shade).filled()))
            }
            Self::Crossing(role) => {
                area.draw(&Rectangle::new(corners, NEUTRAL.filled()))?;
                crossing(area, *role, Some(middle.0), (x + px(2), x + SWATCH - px(2)), y)
            }
            Self::Nothing => Ok(()),
        }
    }
}
