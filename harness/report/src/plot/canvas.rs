//! Colours, text and markers, in the pixels of the finer drawing.

use std::sync::Once;

use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::{
    Circle, Color, DrawingArea, DrawingAreaErrorKind, DrawingBackend, FontStyle, IntoFont,
    PathElement, Polygon, RGBColor, TextStyle,
};
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::SCALE;
use crate::words::printable;

pub(super) type Area<B> = DrawingArea<B, Shift>;
pub(super) type Drawn<B, T = ()> =
    Result<T, DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;
pub(super) type Pixel = (i32, i32);

pub(super) const PAPER: RGBColor = RGBColor(0xff, 0xff, 0xff);
pub(super) const INK: RGBColor = RGBColor(0x1f, 0x23, 0x28);
pub(super) const FAINT: RGBColor = RGBColor(0x59, 0x63, 0x6e);
pub(super) const GRID: RGBColor = RGBColor(0xe1, 0xe5, 0xea);

/// These stay as they are in the dark, for drawing on top of other colours.
pub(super) const BLACK: RGBColor = RGBColor(0x10, 0x12, 0x14);
pub(super) const WHITE: RGBColor = RGBColor(0xfe, 0xfe, 0xfe);
pub(super) const ALARM: RGBColor = RGBColor(0xe5, 0x23, 0x3d);

/// Okabe and Ito's colours, which stay apart under the common kinds of colour blindness, and a grey.
pub(super) const COLOURS: [RGBColor; 7] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x88, 0x88, 0x88),
];

/// Text is measured in the first. A browser that lacks it takes one that is no wider.
const FAMILY: &str = "DejaVu Sans, Helvetica, Arial, sans-serif";

pub(super) const fn px(length: i32) -> i32 {
    length * SCALE as i32
}

pub(super) const MARGIN: i32 = px(12);
pub(super) const TEXT: i32 = 16;
/// The height of a line of text.
pub(super) const ROW: i32 = px(20);

/// How much of a band's or a mark's colour shows.
pub(super) const SHADE: f64 = 0.2;

pub(super) fn dark_style() -> String {
    let swaps = [(PAPER, "#0d1117"), (INK, "#e6edf3"), (FAINT, "#9da7b3"), (GRID, "#2a313a")];
    // The first colour is too dark a blue there.
    let rules =
        swaps.into_iter().chain([(COLOURS[0], "#3d9bff")]).map(|(RGBColor(r, g, b), dark)| {
            let light = format!("#{r:02X}{g:02X}{b:02X}");
            format!("[fill=\"{light}\"]{{fill:{dark}}}[stroke=\"{light}\"]{{stroke:{dark}}}")
        });
    format!("@media (prefers-color-scheme: dark){{{}}}", rules.collect::<String>())
}

pub(super) fn font(size: i32, colour: &'static RGBColor) -> TextStyle<'static> {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // Were the built-in font invalid, drawing any text would say so.
        let _ = plotters::style::register_font(FAMILY, FontStyle::Normal, dejavu::sans::regular());
    });
    (FAMILY, px(size)).into_font().color(colour)
}

pub(super) fn width(text: &str, style: &TextStyle<'_>) -> i32 {
    style.font.box_size(text).map_or(0, |(width, _)| width as i32)
}

/// Loses its middle if it must, since a label's end may be its source.
pub(super) fn fitted(text: &str, style: &TextStyle<'_>, room: i32) -> String {
    let whole = printable(text);
    let letters: Vec<char> = whole.chars().collect();
    let cut = |kept: usize| {
        let head = &letters[..kept / 3];
        let tail = &letters[letters.len() - (kept - kept / 3)..];
        head.iter().chain(&['…']).chain(tail).collect::<String>()
    };
    // No font fits more than this many letters across a plot.
    let mut candidates = (0..letters.len().min(200)).rev().map(cut);
    if width(&whole, style) <= room {
        whole
    } else {
        candidates.find(|text| width(text, style) <= room).unwrap_or_default()
    }
}

/// In as many lines as it needs, up to three.
pub(super) fn wrapped(text: &str, style: &TextStyle<'_>, room: i32) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split_whitespace() {
        let is_full = lines.len() == 3;
        match lines.last_mut() {
            Some(line) if is_full || width(&format!("{line} {word}"), style) <= room => {
                *line += &format!(" {word}");
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines.iter().map(|line| fitted(line, style, room)).collect()
}

/// From the middle of its left edge.
pub(super) fn write<B: DrawingBackend>(
    area: &Area<B>,
    text: &str,
    style: &TextStyle<'_>,
    at: Pixel,
) -> Drawn<B> {
    write_from(HPos::Left, area, text, style, at)
}

pub(super) fn write_from<B: DrawingBackend>(
    side: HPos,
    area: &Area<B>,
    text: &str,
    style: &TextStyle<'_>,
    at: Pixel,
) -> Drawn<B> {
    area.draw_text(text, &style.pos(Pos::new(side, VPos::Center)), at)
}

pub(super) fn stroke<B: DrawingBackend>(
    area: &Area<B>,
    path: Vec<Pixel>,
    colour: RGBColor,
    dashed: bool,
) -> Drawn<B> {
    let style = colour.stroke_width(3);
    if dashed {
        return area.draw(&DashedPathElement::new(path, px(5), px(4), style));
    }
    // A bitmap's joins grow spikes where a thick line turns sharply.
    path.windows(2).try_for_each(|ends| area.draw(&PathElement::new(ends, style)))
}

/// Each style has a shape of its own, so that colour is never the only difference.
pub(super) fn marker<B: DrawingBackend>(
    area: &Area<B>,
    (x, y): Pixel,
    style: usize,
    hollow: bool,
) -> Drawn<B> {
    let corners: &[Pixel] = match style {
        0 => &[],
        1 => &[(-8, -8), (8, -8), (8, 8), (-8, 8)],
        2 => &[(0, -13), (12, 8), (-12, 8)],
        3 => &[(0, -12), (12, 0), (0, 12), (-12, 0)],
        4 => &[(0, 13), (12, -8), (-12, -8)],
        5 => &[(13, 0), (-8, 12), (-8, -12)],
        _ => &[(-13, 0), (8, 12), (8, -12)],
    };
    let fill = |tenths: i32, colour: RGBColor| {
        if corners.is_empty() {
            return area.draw(&Circle::new((x, y), tenths, colour.filled()));
        }
        let outline = corners.iter().map(|(dx, dy)| (x + dx * tenths / 10, y + dy * tenths / 10));
        area.draw(&Polygon::new(outline.collect::<Vec<_>>(), colour.filled()))
    };
    if hollow {
        fill(9, COLOURS[style]).and_then(|()| fill(5, PAPER))
    } else {
        fill(7, COLOURS[style])
    }
}
