//! What a page draws: its letters and its straight lines, each with its position.

use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::hayro_syntax::object::{self, Dict};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::{Affine, BezPath, PathEl, PathSeg, Point, Rect, Shape, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
    InterpreterSettings, SoftMask, TransformExt, interpret_page,
};

/// Glyphs are measured in thousandths of the font's size.
const EM: f64 = 1000.0;
/// A shape thinner than this, in points, is a line.
const THICKEST_RULE: f64 = 3.0;
/// Of letters, and of lines. A page of small print has 20,000 letters.
pub(super) const MOST_PER_PAGE: usize = 500_000;

/// One glyph, on a page that is turned until it reads from left to right. `y` grows downwards.
#[derive(Clone)]
pub(super) struct Letter {
    /// What it stands for, which for a ligature is several characters in the order that they are read.
    pub(super) text: String,
    pub(super) left: f64,
    pub(super) right: f64,
    pub(super) baseline: f64,
    pub(super) size: f64,
    /// How far the page was turned, in degrees.
    pub(super) angle: i32,
}

#[derive(Default)]
pub(super) struct Drawing {
    /// In the order in which they are drawn.
    pub(super) letters: Vec<Letter>,
    pub(super) rules: Vec<Rect>,
    /// For each marked passage that is open, its first letter and any text that the file gives in its place.
    marks: Vec<(usize, Option<String>)>,
}

impl Drawing {
    pub(super) fn of<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>) -> Self {
        let (width, height) = page.render_dimensions();
        let (upright, area) =
            (page.initial_transform(true).to_kurbo(), Rect::new(0.0, 0.0, width.into(), height.into()));
        let mut drawing = Self::default();
        interpret_page(
            page,
            &mut Context::new(upright, area, cache, page.xref(), InterpreterSettings::default()),
            &mut drawing,
        );
        drawing
    }

    fn add_rule(&mut self, shape: Rect) {
        let (thickness, length) = (shape.size().min_side(), shape.size().max_side());
        if thickness < THICKEST_RULE && length >= THICKEST_RULE && self.rules.len() < MOST_PER_PAGE {
            self.rules.push(shape);
        }
    }
}

/// Turns a page so that text at this angle is level.
pub(super) fn levelling(angle: i32) -> Affine {
    Affine::rotate(-f64::from(angle).to_radians())
}

fn letter(glyph: &Glyph<'_>, place: Affine, is_vertical: bool) -> Option<Letter> {
    let advance = match glyph {
        Glyph::Outline(glyph) => glyph.advance_width(),
        Glyph::Type3(glyph) => glyph.advance_width(),
    };
    let (origin, along, advance) = match is_vertical {
        true => (Point::new(0.0, 0.9 * EM), Vec2::new(0.0, -EM), 1.0),
        false => (Point::ZERO, Vec2::new(EM, 0.0), advance.map_or(0.5, f64::from) / EM),
    };
    let along = place * (origin + along) - place * origin;
    // The text of a scan leans a little.
    let angle = ((along.angle().to_degrees() / 10.0).round() as i32 * 10).rem_euclid(360);
    let start = levelling(angle) * place * origin;
    let (width, size) = (advance * along.length(), place.determinant().abs() * EM * EM / along.length());
    let text = match glyph.as_unicode() {
        Some(BfString::Char(character)) => character.into(),
        Some(BfString::String(text)) => text,
        None if width > 0.0 => char::REPLACEMENT_CHARACTER.into(),
        None => return None,
    };
    let letter = Letter { text, left: start.x, right: start.x + width.max(0.0), baseline: start.y, size, angle };
    (start.is_finite() && width.is_finite() && size.is_normal()).then_some(letter)
}

impl<'a> Device<'a> for Drawing {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        let (is_vertical, first) = (run.writing_mode() == WritingMode::Vertical, self.letters.len());
        let letters = run.glyphs().iter().filter_map(|at| letter(at, props.transform * at.transform(), is_vertical));
        self.letters.extend(letters.take(MOST_PER_PAGE - first));
        // A font of drawn glyphs has units of its own, so its size may have to be told from their widths.
        if let (Some(Glyph::Type3(_)), letters @ [_, ..]) =
            (run.glyphs().first().map(|at| &**at), &mut self.letters[first..])
        {
            let size =
                2.0 * letters.iter().map(|letter| letter.right - letter.left).sum::<f64>() / letters.len() as f64;
            if size > 0.0 && !(0.25..4.0).contains(&(size / letters[0].size)) {
                letters.iter_mut().for_each(|letter| letter.size = size);
            }
        }
    }

    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'a>, mode: &DrawMode) {
        let path = props.transform * path;
        if matches!(mode, DrawMode::Fill(_)) {
            let shapes = path.elements().chunk_by(|_, next| !matches!(next, PathEl::MoveTo(_)));
            shapes
                .filter(|shape| matches!(shape[0], PathEl::MoveTo(_)))
                .for_each(|shape| self.add_rule(shape.bounding_box()));
        } else {
            let lines = path.segments().filter(|segment| matches!(segment, PathSeg::Line(_)));
            lines.for_each(|line| self.add_rule(line.bounding_box()));
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let text = properties.and_then(|properties| properties.get::<object::String<'_>>(b"ActualText"));
        let text = text.map(|text| encoding_rs::WINDOWS_1252.decode(text.as_bytes()).0.into_owned());
        self.marks.push((self.letters.len(), text));
    }

    fn end_marked_content(&mut self) {
        let Some((start, Some(text))) = self.marks.pop() else { return };
        let Some([first, rest @ ..]) = self.letters.get_mut(start..) else { return };
        if rest.iter().all(|letter| (letter.baseline - first.baseline).abs() < first.size) {
            first.text = text;
            // Marks have no width, and float above or below the line.
            for letter in rest.iter().filter(|letter| letter.right > letter.left) {
                if first.right <= first.left {
                    (first.left, first.right, first.baseline) = (letter.left, letter.right, letter.baseline);
                }
                (first.left, first.right) = (first.left.min(letter.left), first.right.max(letter.right));
            }
            self.letters.truncate(start + 1);
        }
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn pop_clip(&mut self) {}

    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {}

    fn pop_transparency_group(&mut self) {}

    fn draw_image(&mut self, _: Image<'a, '_>, _: ImageDrawProps<'a>) {}
}
