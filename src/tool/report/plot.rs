//! Charts as SVG.

use std::error::Error;
use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::basis::Basis;
use super::layout::figure;
use crate::Shape;
use crate::tool::lab::{PredictedRow, Results, Row};

pub const GRID: RGBColor = RGBColor(0xe4, 0xe7, 0xeb);
pub const FONT: &str = "sans-serif";

pub type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub fn svg(
    size: (u32, u32),
    draw: impl FnOnce(&Canvas<'_>) -> Result<(), Box<dyn Error>>,
) -> String {
    let mut text = String::new();
    let canvas = SVGBackend::with_string(&mut text, size).into_drawing_area();
    let drawn = canvas.fill(&WHITE).map_err(Box::from).and_then(|()| draw(&canvas));
    drawn.and_then(|()| Ok(canvas.present()?)).expect("drawing into a string cannot fail");
    drop(canvas);
    text
}

/// For a logarithmic axis, with room at each end.
pub fn around(values: impl Iterator<Item = f64> + Clone, room: f64) -> Range<f64> {
    values.clone().fold(f64::MAX, f64::min) / room..values.fold(f64::MIN_POSITIVE, f64::max) * room
}

/// Speed against size, a line for each contender. `None` if nothing was timed or predicted.
pub fn speed_plot(results: &Results) -> Option<String> {
    let machine = &results.machine;
    let measured =
        |row: &Row| Some((row.contender.to_string(), row.shape?, row.gflops?, Basis::Measured));
    let predicted = |own: &PredictedRow| {
        Some((own.contender.to_string(), own.shape, own.prediction.gflops()?, Basis::Predicted))
    };
    let mut speeds: Vec<_> = results.rows.iter().filter_map(measured).collect();
    let place = machine.gpu.as_ref().map_or(&machine.cpu, |gpu| &gpu.name);
    let mut titles = Vec::from_iter((!speeds.is_empty()).then(|| format!("Measured on {place}")));
    if let Some(first) = results.predictions.first().filter(|_| machine.gpu.is_none()) {
        titles.push(format!("Predicted for the {}", first.prediction.gpu));
        speeds.extend(results.predictions.iter().filter_map(predicted));
        // A published figure is for large matrices, so it is drawn at the largest size.
        let largest =
            results.predictions.iter().map(|own| own.shape).max_by_key(|own| own.flops())?;
        let published = results.published.iter();
        speeds.extend(
            published.map(|own| (own.contender.to_string(), largest, own.gflops, Basis::Published)),
        );
    }
    plot_of_speeds(&titles.join(". "), speeds.into_iter())
}

/// A line's name, and its points.
type Line = (String, Vec<(f64, f64)>, Basis);

/// Each speed is in GFLOP/s, and comes with the name of its line.
pub fn plot_of_speeds(
    title: &str,
    speeds: impl Iterator<Item = (String, Shape, f64, Basis)>,
) -> Option<String> {
    let mut lines: Vec<Line> = Vec::new();
    for (name, shape, gflops, basis) in speeds {
        let point = ((shape.flops() as f64 / 2.0).cbrt(), gflops);
        let name = match basis {
            Basis::Measured => name,
            Basis::Published => format!("{name} (published, when large)"),
            _ => format!("{name} ({})", basis.label()),
        };
        match lines.iter_mut().find(|(known, ..)| *known == name) {
            Some((_, points, _)) => points.push(point),
            None => lines.push((name, vec![point], basis)),
        }
    }
    (!lines.is_empty()).then(|| lines_plot(title, lines))
}

/// Marks for a logarithmic axis. Powers of ten alone would leave a narrow range with none.
fn round_numbers(range: Range<f64>) -> Vec<f64> {
    let leading: &[f64] = match range.end / range.start {
        1000.0.. => &[1.0],
        10.0.. => &[1.0, 2.0, 5.0],
        _ => &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0],
    };
    let exponents = range.start.log10().floor() as i32..=range.end.log10() as i32;
    let all =
        exponents.flat_map(|exponent| leading.iter().map(move |own| own * 10_f64.powi(exponent)));
    all.filter(|value| range.contains(value)).collect()
}

fn lines_plot(title: &str, mut lines: Vec<Line>) -> String {
    const WIDTH: u32 = 700;
    const LEGEND_STEP: i32 = 20;
    lines.iter_mut().for_each(|(_, points, _)| points.sort_by(|a, b| a.0.total_cmp(&b.0)));
    // Order the legend as the lines are ordered at their right ends.
    lines.sort_by(|a, b| b.1[b.1.len() - 1].1.total_cmp(&a.1[a.1.len() - 1].1));
    let points = || lines.iter().flat_map(|(_, points, _)| points);
    let (xs, ys) =
        (around(points().map(|point| point.0), 1.3), around(points().map(|point| point.1), 1.6));
    let mut sizes: Vec<_> = points().map(|point| point.0.round()).collect();
    sizes.sort_by(f64::total_cmp);
    sizes.dedup();
    let legend_width = 50 + 9 * lines.iter().map(|(name, ..)| name.len() as u32).max().unwrap_or(0);

    svg((WIDTH + legend_width, 480.max(80 + LEGEND_STEP as u32 * lines.len() as u32)), |canvas| {
        let (plot, legend) = canvas.split_horizontally(WIDTH);
        let mut chart = ChartBuilder::on(&plot)
            .caption(title, (FONT, 22))
            .margin(12)
            .x_label_area_size(48)
            .y_label_area_size(96)
            .build_cartesian_2d(
                xs.log_scale().with_key_points(sizes),
                ys.clone().log_scale().with_key_points(round_numbers(ys)),
            )?;
        chart
            .configure_mesh()
            .x_desc("size: the cube root of m·n·k")
            .y_desc("GFLOP/s")
            .x_label_formatter(&|&value| figure(value))
            .y_label_formatter(&|&value| figure(value))
            .label_style((FONT, 17))
            .bold_line_style(GRID)
            .max_light_lines(0)
            .draw()?;
        for (index, (name, points, basis)) in lines.iter().enumerate() {
            // Steps of the golden angle give neighbouring lines distinct hues, however many there
            // are.
            let colour = HSLColor(
                (0.58 + 0.382 * index as f64).fract(),
                0.7,
                if index % 2 == 0 { 0.35 } else { 0.5 },
            );
            let stroke = colour.stroke_width(2);
            if *basis == Basis::Measured {
                chart
                    .draw_series(LineSeries::new(points.clone(), stroke.filled()).point_size(3))?;
            } else {
                chart.draw_series(DashedLineSeries::new(points.clone(), 4, 4, stroke))?;
                chart.draw_series(points.iter().map(|&point| Circle::new(point, 4, stroke)))?;
            }
            let y = 56 + LEGEND_STEP * index as i32;
            legend.draw(&PathElement::new([(0, y), (24, y)], colour.stroke_width(3)))?;
            legend.draw(&Text::new(name.clone(), (30, y - 6), (FONT, 17)))?;
        }
        Ok(())
    })
}

#[test]
fn any_speeds_get_their_points_and_a_marked_axis() {
    use rand::{RngExt, SeedableRng};
    let mut random = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(25);
    for round in 0..600 {
        let (middle, width) = (random.random_range(-7.0..6.0), random.random_range(0.001..3.0));
        let speeds: Vec<_> = [8, 16, 16][..1 + round % 3]
            .iter()
            .map(|&size| {
                let gflops = 10_f64.powf(middle + random.random_range(-width..width));
                ("cpu".to_owned(), Shape::cube(size).unwrap(), gflops, Basis::Measured)
            })
            .collect();
        let plot = plot_of_speeds("title", speeds.iter().cloned()).unwrap();
        let all: Vec<_> = speeds.iter().map(|own| own.2).collect();
        assert_eq!(plot.matches("<circle").count(), speeds.len(), "{all:?}");
        assert!(plot.matches(r#"text-anchor="end""#).count() >= 2, "{all:?}");
    }
}
