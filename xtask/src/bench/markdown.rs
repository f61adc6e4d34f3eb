//! Tables and figures as text.

/// Three significant digits, or all the whole ones.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

/// A table that also lines up as plain text. The first line is its heading.
pub fn table(lines: &[Vec<String>]) -> String {
    let width = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..lines[0].len()).map(width).collect();
    let rule: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
    let mut text = String::new();
    for cells in [&lines[0], &rule].into_iter().chain(&lines[1..]) {
        text.extend(cells.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:width$} ")));
        text += "|\n";
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_digits() {
        assert_eq!([0.1764, 1.444, 18.42, 8176.3].map(figure), ["0.176", "1.44", "18.4", "8176"]);
    }
}
