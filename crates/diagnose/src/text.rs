//! Ways to put things into words.

use std::time::Duration;

/// Past this many runs, a list of ranks is cut short.
const LONGEST_LIST: usize = 6;

/// Each run of consecutive ranks, as in "0" and "2-5".
pub fn runs(ranks: &[u32]) -> impl Iterator<Item = String> {
    ranks.chunk_by(|rank, next| rank + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    })
}

/// Names ascending ranks, as in "rank 3" or "ranks 0,2-5". A long list ends with a count.
pub fn ranks(ranks: &[u32]) -> String {
    let mut runs = runs(ranks);
    let list = runs.by_ref().take(LONGEST_LIST).collect::<Vec<_>>().join(",");
    match (ranks.len(), runs.next()) {
        (1, _) => format!("rank {list}"),
        (_, None) => format!("ranks {list}"),
        (count, Some(_)) => format!("ranks {list},... ({count} ranks)"),
    }
}

/// "1 byte" or "8 bytes".
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A time, as roughly as one would say it.
pub fn time(time: Duration) -> String {
    match time.as_secs() {
        0..2 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 2..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} minutes", seconds / 60),
        seconds => format!("{} hours", seconds / 3600),
    }
}

/// Text from a program or a file, without the characters that would act on a terminal.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_fold_into_runs_and_long_lists_end() {
        assert_eq!(ranks(&[3]), "rank 3");
        assert_eq!(ranks(&[0, 2, 3, 4, 5]), "ranks 0,2-5");
        assert_eq!(
            ranks(&(0..50).map(|rank| 2 * rank).collect::<Vec<_>>()),
            "ranks 0,2,4,6,8,10,... (50 ranks)"
        );
    }
}
