//! Host names, and Slurm's way to write many: `rack[1-2]n[01-08,12]`.

use std::net::Ipv6Addr;

use anyhow::{Context, Result, ensure};

const MOST_HOSTS: usize = 1 << 20;
const LONGEST_NAME: usize = 255;

/// Whether `word` can name a host. No command takes such a word for an option, and no shell expands it.
pub fn is_host_name(word: &str) -> bool {
    is_plain(word) || is_address(word)
}

fn is_plain(word: &str) -> bool {
    word.len() <= LONGEST_NAME
        && word.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

/// Whether `word` is an IPv6 address, perhaps with an interface.
pub fn is_address(word: &str) -> bool {
    let (address, interface) = word.split_once('%').unwrap_or((word, "lo"));
    address.parse::<Ipv6Addr>().is_ok() && is_plain(interface)
}

/// Splits at the commas outside brackets.
pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let items = list.split(move |letter| {
        inside = (inside || letter == '[') && letter != ']';
        letter == ',' && !inside
    });
    items.map(str::trim).filter(|item| !item.is_empty())
}

/// The names that `pattern` stands for, in a list that has `known` hosts so far.
pub fn expand(pattern: &str, known: usize) -> Result<Vec<String>> {
    let mut parts = pattern.split('[');
    let mut names = vec![parts.next().unwrap_or_default().to_owned()];
    for part in parts {
        let (list, suffix) = part.split_once(']').context("has a bracket that is not closed")?;
        let ranges = list.split(',').map(range).collect::<Option<Vec<_>>>().context("has a bad range")?;
        let count: usize = ranges.iter().map(|(first, last, _)| (last - first) as usize + 1).sum();
        ensure!(
            known + names.len().saturating_mul(count).min(MOST_HOSTS + 1) <= MOST_HOSTS,
            "makes more than {MOST_HOSTS} hosts"
        );
        let numbers =
            || ranges.iter().flat_map(|&(first, last, width)| (first..=last).map(move |n| (n, width)));
        ensure!(names[0].len() + suffix.len() <= LONGEST_NAME, "makes a name that is too long");
        names = names
            .iter()
            .flat_map(|name| numbers().map(move |(number, width)| format!("{name}{number:0width$}{suffix}")))
            .collect();
    }
    Ok(names)
}

/// The first and last number of `01-08` or `7`, and how many digits each is padded to.
fn range(text: &str) -> Option<(u32, u32, usize)> {
    let (start, end) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (start.parse().ok()?, end.parse().ok()?);
    (first <= last && start.len() <= 10).then_some((first, last, start.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_padding_and_multiply() {
        assert_eq!(expand("n[8-10,007]", 0).unwrap(), ["n8", "n9", "n10", "n007"]);
        assert_eq!(expand("r[1-2]n[09-10]-ib", 0).unwrap(), ["r1n09-ib", "r1n10-ib", "r2n09-ib", "r2n10-ib"]);
        assert_eq!(split_list("a[1,3],b, c[2-4]d").collect::<Vec<_>>(), ["a[1,3]", "b", "c[2-4]d"]);
    }

    #[test]
    fn too_many_are_refused_before_they_are_made() {
        for pattern in ["n[0-4294967295]", "n[1-2000][1-2000]"] {
            assert_eq!(expand(pattern, 0).unwrap_err().to_string(), "makes more than 1048576 hosts");
        }
    }
}
