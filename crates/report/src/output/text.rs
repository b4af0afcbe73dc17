//! Values as people read them.

use thousands::Separable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
pub use warplens_names::printable;

use super::Cell;

/// A name or a line of code within a sentence is clipped to this.
pub(crate) const QUOTE_WIDTH: usize = 60;

/// How a table shows a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    /// As it is, and whole.
    Raw,
    /// Text that may be clipped.
    Name,
    /// Text that must be read whole, so it goes on in the lines below.
    Wrapped,
    Count,
    /// Nanoseconds, to three figures.
    Duration,
    /// Nanoseconds into the run, to the microsecond.
    Time,
    Bytes,
    BytesPerSecond,
    FlopPerSecond,
    Percent,
    /// A number to three figures, or text that already has its unit.
    Number,
}

pub(crate) fn show(cell: &Cell, unit: Unit) -> String {
    match (cell, unit) {
        (Cell::Null, Unit::Raw) => "NULL".to_owned(),
        (Cell::Null, _) => "-".to_owned(),
        (Cell::Integer(value), Unit::Count) => count(*value),
        (Cell::Text(_) | Cell::Lines(_) | Cell::Json(_), _)
        | (_, Unit::Raw | Unit::Name | Unit::Wrapped) => printable(&cell.raw()).into_owned(),
        (Cell::Integer(value), _) => quantity(*value as f64, unit),
        (Cell::Real(value), _) => quantity(*value, unit),
    }
}

pub(crate) fn quantity(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Duration => scaled(value, 1000.0, &["ns", "µs", "ms", "s"]),
        Unit::Time => format!("{:.6} s", value / 1e9),
        Unit::Bytes => scaled(value, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"]),
        Unit::BytesPerSecond => scaled(value, 1000.0, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]),
        Unit::FlopPerSecond => {
            scaled(value, 1000.0, &["FLOP/s", "kFLOP/s", "MFLOP/s", "GFLOP/s", "TFLOP/s"])
        }
        Unit::Number => number(value),
        Unit::Percent => format!("{value:.1}%"),
        Unit::Raw | Unit::Name | Unit::Wrapped | Unit::Count => value.to_string(),
    }
}

/// A metric's value with its unit. Counts, of bytes too, stay exact.
pub(crate) fn measured(value: Option<f64>, unit: Option<&str>) -> String {
    let Some(value) = value else { return "-".to_owned() };
    match unit {
        Some("ns") => quantity(value, Unit::Duration),
        Some("%") => quantity(value, Unit::Percent),
        Some("byte/s") => quantity(value, Unit::BytesPerSecond),
        Some("byte") => format!("{} B", number(value)),
        Some(unit) if !unit.is_empty() => format!("{} {}", number(value), plural(unit, value)),
        _ => number(value),
    }
}

/// CUPTI names what it counts in the singular, as in `warp` and `instruction/cycle`.
fn plural(unit: &str, value: f64) -> String {
    let (counted, per) = unit.split_at(unit.find('/').unwrap_or(unit.len()));
    let is_noun = counted.len() > 2 && counted.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    let ending = match counted {
        _ if value == 1.0 || !is_noun || counted == "hertz" => "",
        _ if counted.ends_with("ss") || counted.ends_with("ch") => "es",
        _ if counted.ends_with(['s', 'y']) => "",
        _ => "s",
    };
    format!("{counted}{ending}{per}")
}

fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size if !(1e-4..1e18).contains(&size) => format!("{value:.2e}"),
        size if size >= 99.95 || size.fract() == 0.0 => count(value.round() as i64),
        size => format!("{value:.*}", (2.0 - size.log10().floor()) as usize),
    }
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut index = 0;
    while value.abs().round() >= step && index + 1 < units.len() {
        value /= step;
        index += 1;
    }
    let decimals = match value.abs() {
        size if index == 0 || size >= 99.95 => 0,
        size if size >= 9.995 => 1,
        _ => 2,
    };
    format!("{value:.decimals$} {}", units[index])
}

/// A whole number with commas, such as `1,024`.
pub fn count(value: i64) -> String {
    value.separate_with_commas()
}

/// Cuts out the middle, since kernel names tend to differ at their ends.
pub(crate) fn clip(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let room = width.saturating_sub(1);
    let arguments = text.find('<').map_or(0, |at| text[at..].width());
    let tail_room = arguments.clamp(room / 2, room - room / 5);
    let head = &text[..bytes_within(text.chars(), room - tail_room)];
    let tail = &text[text.len() - bytes_within(text.chars().rev(), tail_room)..];
    format!("{head}…{tail}")
}

pub(super) fn bytes_within(characters: impl Iterator<Item = char>, width: usize) -> usize {
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= width
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}

/// Breaks text at spaces, under a hanging label. A `command` stays whole, so it can be pasted.
pub fn wrap(label: &str, text: &str, width: usize) -> String {
    let text = printable(text);
    let (paired, mut quoted) = (text.matches('`').count().is_multiple_of(2), false);
    let is_break = |character: char| {
        quoted ^= paired && character == '`';
        character == ' ' && !quoted
    };
    let (mut wrapped, indent) = (label.to_owned(), label.width());
    let mut used = indent;
    for word in text.split(is_break) {
        if used > indent && used + 1 + word.width() > width {
            wrapped += &format!("\n{:indent$}", "");
            used = indent;
        } else if used > indent {
            wrapped.push(' ');
            used += 1;
        }
        wrapped += word;
        used += word.width();
    }
    wrapped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_keep_three_figures() {
        for (value, unit, text) in [
            (999.0, Unit::Duration, "999 ns"),
            (9_996.0, Unit::Duration, "10.0 µs"),
            (999_600.0, Unit::Duration, "1.00 ms"),
            (4e12, Unit::Duration, "4000 s"),
            (1_048_576.0, Unit::Bytes, "1.00 MiB"),
            (0.166_67, Unit::Number, "0.167"),
            (12.345, Unit::Number, "12.3"),
            (1234.5, Unit::Number, "1,235"),
            (3e-7, Unit::Number, "3.00e-7"),
            (25.04e9, Unit::BytesPerSecond, "25.0 GB/s"),
        ] {
            assert_eq!(quantity(value, unit), text);
        }
        assert_eq!([0, 999, 1000, -1_234_567].map(count), ["0", "999", "1,000", "-1,234,567"]);
    }

    #[test]
    fn counted_things_are_plural() {
        for (value, unit, text) in [
            (8192.0, "warp", "8,192 warps"),
            (1.0, "warp", "1 warp"),
            (0.5, "instruction/cycle", "0.500 instructions/cycle"),
            (2.0, "pass", "2 passes"),
            (2.0, "Hz", "2 Hz"),
        ] {
            assert_eq!(measured(Some(value), Some(unit)), text);
        }
    }

    #[test]
    fn clipping_keeps_template_arguments_and_the_width() {
        assert_eq!(clip("vectorized_elementwise<Add, float>", 20), "vectori…<Add, float>");
        assert_eq!(clip("矩阵乘法矩阵乘法", 10), "矩阵…乘法");
    }

    #[test]
    fn wrapping_keeps_commands_whole() {
        assert_eq!(wrap("fix: ", "now run `a b c` again", 18), "fix: now run\n     `a b c` again");
    }
}
