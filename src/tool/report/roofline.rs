//! A card's roofline as SVG, with a labelled dot for each kernel.

use plotters::prelude::*;

use super::basis::Basis;
use super::layout::figure;
use super::plot::{FONT, GRID, around, svg};
use crate::types::Card;

const MEASURED: RGBColor = RGBColor(0x17, 0x65, 0xad);
const RECORDED: RGBColor = RGBColor(0xa3, 0x2f, 0x6b);
const MODEL: RGBColor = RGBColor(0x6a, 0x4f, 0xa3);
const PREDICTED: RGBColor = RGBColor(0x1d, 0x74, 0x4b);
// In pixels.
const RADIUS: i32 = 4;
const CHARACTER: (i32, i32) = (8, 14);

type Pixel = (i32, i32);

pub struct Point {
    pub label: String,
    pub flops_per_byte: f64,
    pub gflops: f64,
    pub basis: Basis,
}

pub fn roofline(card: &Card, points: &[Point], size: (u32, u32)) -> String {
    let (f32_peak, tensor_peak) = (1e3 * card.f32_tflops, 1e3 * card.tensor_tflops);
    let l1_gb_per_s = f32_peak / f64::from(2 * card.f32_lanes) * f64::from(card.l1_bytes_per_cycle);
    let xs = around(
        points
            .iter()
            .map(|point| point.flops_per_byte)
            .chain([0.1, tensor_peak / card.dram_gb_per_s]),
        2.0,
    );
    let ys =
        around(points.iter().map(|point| point.gflops).chain([f32_peak / 100.0, tensor_peak]), 2.5);
    let slope = |rate: f64| {
        let start = xs.start.max(ys.start / rate);
        [(start, start * rate), (tensor_peak / rate, tensor_peak)]
    };
    let level = |peak: f64| [(peak / l1_gb_per_s, peak), (xs.end, peak)];
    // Each label is placed some way along its line, from 0 to 1, and then moved by some pixels.
    let roofs = [
        ("DRAM", slope(card.dram_gb_per_s), 0.3, (8, 6)),
        ("L1", slope(l1_gb_per_s), 0.92, (-26, -10)),
        ("f32 peak", level(f32_peak), 1.0, (-62, 5)),
        ("tensor peak", level(tensor_peak), 1.0, (-84, -18)),
    ];

    svg(size, |canvas| {
        let mut chart = ChartBuilder::on(canvas)
            .margin(12)
            .x_label_area_size(48)
            .y_label_area_size(96)
            .build_cartesian_2d(xs.clone().log_scale(), ys.clone().log_scale())?;
        chart
            .configure_mesh()
            .x_desc("FLOPs per byte requested from global memory")
            .y_desc("GFLOP/s")
            .x_label_formatter(&|&value| figure(value))
            .y_label_formatter(&|&value| figure(value))
            .label_style((FONT, 17))
            .bold_line_style(GRID)
            .max_light_lines(0)
            .draw()?;
        let mut taken = Vec::new();
        for (name, [from, to], along, offset) in roofs {
            chart.draw_series(DashedLineSeries::new([from, to], 7, 4, MODEL.stroke_width(2)))?;
            let at = (from.0 * (to.0 / from.0).powf(along), from.1 * (to.1 / from.1).powf(along));
            let (x, y) = chart.backend_coord(&at);
            taken.push(Area::of_text((x + offset.0, y + offset.1), name));
            chart.draw_series([EmptyElement::at(at)
                + Text::new(name, offset, (FONT, 17).into_font().color(&MODEL))])?;
        }
        let pixel = |point: &Point| chart.backend_coord(&(point.flops_per_byte, point.gflops));
        let dots: Vec<_> = points.iter().map(|point| (pixel(point), &point.label[..])).collect();
        let (across, down) = chart.plotting_area().get_pixel_range();
        let bounds = Area {
            corner: (across.start, down.start),
            size: (across.len() as i32, down.len() as i32),
        };
        for (point, label) in points.iter().zip(place_labels(&dots, taken, bounds)) {
            let style = match point.basis {
                Basis::Measured => MEASURED.filled(),
                Basis::Recorded | Basis::RecordedBeforeEdit => RECORDED.filled(),
                Basis::Predicted | Basis::Published => PREDICTED.stroke_width(2),
            };
            let line = leader(pixel(point), label);
            let ends = Vec::from_iter(line.clone().take(1).chain(line.last()));
            canvas.draw(&Circle::new(pixel(point), RADIUS, style))?;
            canvas.draw(&PathElement::new(ends, BLACK))?;
            let corner = (label.corner.0, label.corner.1 + 2);
            canvas.draw(&Text::new(&point.label[..], corner, (FONT, 17)))?;
        }
        Ok(())
    })
}

/// A rectangle of pixels.
#[derive(Clone, Copy, Debug)]
struct Area {
    corner: Pixel,
    size: Pixel,
}

impl Area {
    fn around((x, y): Pixel, radius: i32) -> Self {
        Self { corner: (x - radius, y - radius), size: (2 * radius, 2 * radius) }
    }

    fn of_text(corner: Pixel, text: &str) -> Self {
        Self { corner, size: (CHARACTER.0 * text.chars().count() as i32, CHARACTER.1) }
    }

    fn far_corner(self) -> Pixel {
        (self.corner.0 + self.size.0, self.corner.1 + self.size.1)
    }

    fn nearest_to(self, (x, y): Pixel) -> Pixel {
        let (near, far) = (self.corner, self.far_corner());
        (x.clamp(near.0, far.0), y.clamp(near.1, far.1))
    }

    /// Or comes within two pixels of it.
    fn meets(self, other: Self) -> bool {
        let precedes = |a: Self, b: Self| {
            a.far_corner().0 + 2 <= b.corner.0 || a.far_corner().1 + 2 <= b.corner.1
        };
        !precedes(self, other) && !precedes(other, self)
    }
}

/// Points along the line from a dot's edge to its label.
fn leader(dot: Pixel, label: Area) -> impl Iterator<Item = Pixel> + Clone {
    let end = label.nearest_to(dot);
    let length = f64::from(end.0 - dot.0).hypot(f64::from(end.1 - dot.1)).max(1.0) as i32;
    let along = move |step| {
        (dot.0 + (end.0 - dot.0) * step / length, dot.1 + (end.1 - dot.1) * step / length)
    };
    (RADIUS.min(length)..=length).map(along)
}

/// Puts each label in the nearest free place from which a line reaches its dot. Several rungs have
/// the same intensity and nearly the same speed, so a fixed offset would put labels on other dots.
fn place_labels(dots: &[(Pixel, &str)], mut taken: Vec<Area>, bounds: Area) -> Vec<Area> {
    let mut leaders = Vec::new();
    let place = |&(dot @ (x, y), text): &(Pixel, &str)| {
        let (width, height) = Area::of_text(dot, text).size;
        let candidates = (0..8).flat_map(|ring| {
            // In twelfths of a turn: right and left first.
            [0, 6, 1, 11, 5, 7, 2, 10, 4, 8, 3, 9].map(|hour| {
                let (sin, cos) = (f64::from(hour) * std::f64::consts::TAU / 12.0).sin_cos();
                let reach = |size: i32, part: f64| {
                    (f64::from(14 + 9 * ring) * part + f64::from(size) / 2.0 * (part - 1.0)) as i32
                };
                Area::of_text((x + reach(width, cos), y + reach(height, sin)), text)
            })
        });
        let clashes = |label: &Area| {
            let all_dots = dots.iter().map(|&(other, _)| Area::around(other, RADIUS));
            let covered =
                all_dots.clone().chain(taken.iter().copied()).filter(|&other| label.meets(other));
            let is_outside =
                [label.corner, label.far_corner()].map(|own| bounds.nearest_to(own) != own);
            let apart = all_dots.filter(|other| !other.meets(Area::around(dot, 0)));
            let crossed = apart
                .chain(taken.iter().copied())
                .filter(|&other| leader(dot, *label).any(|point| other.nearest_to(point) == point));
            let on_a_leader = leaders.iter().any(|&point| label.nearest_to(point) == point);
            let serious = covered.count() + usize::from(is_outside.contains(&true));
            (serious, crossed.count() + usize::from(on_a_leader))
        };
        let label = candidates.min_by_key(clashes).expect("there are candidates");
        taken.push(label);
        leaders.extend(leader(dot, label));
        label
    };
    dots.iter().map(place).collect()
}

#[test]
fn no_label_covers_a_dot_or_another_label_however_the_dots_crowd() {
    use rand::{RngExt, SeedableRng};
    let mut random = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(25);
    let bounds = Area { corner: (0, 0), size: (500, 400) };
    for _ in 0..50 {
        // In three columns, as rungs with the same tile are.
        let mut dot = || (200 + 25 * random.random_range(0..3), random.random_range(100..200));
        let dots = [(); 15].map(|()| (dot(), "12"));
        let labels = place_labels(&dots, Vec::new(), bounds);
        for (index, label) in labels.iter().enumerate() {
            let others = dots.iter().map(|&(dot, _)| Area::around(dot, RADIUS));
            assert!(!others.chain(labels[..index].iter().copied()).any(|own| label.meets(own)));
        }
    }
}
