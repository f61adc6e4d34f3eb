//! The hints that have an effect. They have the standard's names or ROMIO's.

use candor_settings::meaningful_lines;

use crate::Aggregators;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const LARGEST_BUFFER: usize = 1 << 30;

/// On one host a window should stay in the cache. A parallel file system wants long requests.
const WINDOW_ON_ONE_HOST: usize = MIB;
const WINDOW_ACROSS_HOSTS: usize = 16 * MIB;

/// Whether a technique is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    Automatic,
    Enable,
    Disable,
}

impl Use {
    const NAMES: [(Self, &str); 3] =
        [(Self::Automatic, "automatic"), (Self::Enable, "enable"), (Self::Disable, "disable")];

    fn parse(value: &str) -> Option<Self> {
        Self::NAMES.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(value)).map(|(choice, _)| choice)
    }

    fn name(self) -> String {
        Self::NAMES[self as usize].1.into()
    }
}

/// One rank's hints for a file. A collective access follows rank 0's.
#[derive(Clone, Copy, Debug)]
pub struct Hints {
    window: Option<usize>,
    aggregators: Option<usize>,
    aggregators_on_a_host: Option<usize>,
    pub(crate) stripe: Option<usize>,
    pub(crate) collective_reads: Use,
    pub(crate) collective_writes: Use,
    pub(crate) sieving: Use,
    pub(crate) read_stage: usize,
    pub(crate) write_stage: usize,
    pub(crate) permissions: u32,
    only_collective: bool,
}

impl Default for Hints {
    fn default() -> Self {
        Self {
            window: None,
            aggregators: None,
            aggregators_on_a_host: None,
            stripe: None,
            collective_reads: Use::Automatic,
            collective_writes: Use::Automatic,
            sieving: Use::Automatic,
            read_stage: 4 * MIB,
            write_stage: 512 * KIB,
            permissions: 0o666,
            only_collective: false,
        }
    }
}

impl Hints {
    /// The defaults, changed by a file with a key and a value on each line. A key's first line counts.
    pub fn from_lines(text: &str) -> Self {
        let mut hints = Self::default();
        let lines: Vec<_> = meaningful_lines(text).collect();
        hints.set_all(lines.iter().rev().filter_map(|(_, line)| line.split_once(char::is_whitespace)));
        hints
    }

    /// Takes the hints that it knows and that make sense.
    pub fn set_all<'a>(&mut self, hints: impl IntoIterator<Item = (&'a str, &'a str)>) {
        for (key, value) in hints {
            self.set(key, value.trim());
        }
        if self.only_collective {
            (self.collective_reads, self.collective_writes) = (Use::Enable, Use::Enable);
        }
    }

    fn set(&mut self, key: &str, value: &str) -> Option<()> {
        let positive = |value: &str| value.parse().ok().filter(|&number: &usize| number > 0);
        let bytes = || positive(value).map(|bytes| bytes.min(LARGEST_BUFFER));
        match key {
            "cb_buffer_size" => self.window = Some(bytes()?),
            "cb_nodes" => self.aggregators = Some(positive(value)?),
            "cb_config_list" if value == "*:*" => self.aggregators_on_a_host = Some(usize::MAX),
            "cb_config_list" => self.aggregators_on_a_host = Some(positive(value.strip_prefix("*:")?)?),
            "collective_buffering" => {
                self.collective_reads = if value.parse().ok()? { Use::Automatic } else { Use::Disable };
                self.collective_writes = self.collective_reads;
            }
            "file_perm" => {
                self.permissions = u32::from_str_radix(value, 8).ok().filter(|&bits| bits <= 0o777)?
            }
            "ind_rd_buffer_size" => self.read_stage = bytes()?,
            "ind_wr_buffer_size" => self.write_stage = bytes()?,
            "romio_cb_read" => self.collective_reads = Use::parse(value)?,
            "romio_cb_write" => self.collective_writes = Use::parse(value)?,
            "romio_ds_read" => self.sieving = Use::parse(value)?,
            "romio_no_indep_rw" => self.only_collective = value.parse().ok()?,
            "striping_unit" => self.stripe = Some(bytes()?),
            _ => return None,
        }
        Some(())
    }

    /// How many bytes of the file an aggregator handles at once, at most.
    pub(crate) fn window(&self, among: &Aggregators) -> usize {
        self.window.unwrap_or(if among.hosts() == 1 { WINDOW_ON_ONE_HOST } else { WINDOW_ACROSS_HOSTS })
    }

    /// How many ranks aggregate.
    pub(crate) fn aggregators(&self, among: &Aggregators) -> usize {
        let most = among.with_at_most(self.aggregators_on_a_host.unwrap_or(usize::MAX));
        let unless_told = if self.aggregators_on_a_host.is_some() { most } else { among.usual() };
        self.aggregators.unwrap_or(unless_told).min(most)
    }

    /// Every hint in effect, with its value.
    pub(crate) fn entries(&self, among: &Aggregators) -> Vec<(&'static str, String)> {
        let mut entries = vec![
            ("cb_buffer_size", self.window(among).to_string()),
            ("cb_nodes", self.aggregators(among).to_string()),
            ("romio_cb_read", self.collective_reads.name()),
            ("romio_cb_write", self.collective_writes.name()),
            ("romio_ds_read", self.sieving.name()),
            ("romio_ds_write", Use::Disable.name()),
            ("romio_no_indep_rw", self.only_collective.to_string()),
            ("ind_rd_buffer_size", self.read_stage.to_string()),
            ("ind_wr_buffer_size", self.write_stage.to_string()),
        ];
        let list = |most| if most == usize::MAX { "*:*".into() } else { format!("*:{most}") };
        entries.extend(self.aggregators_on_a_host.map(|most| ("cb_config_list", list(most))));
        entries.extend(self.stripe.map(|bytes| ("striping_unit", bytes.to_string())));
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_hints_may_have_comments_and_a_byte_order_mark() {
        let hints = Hints::from_lines("\u{feff}cb_nodes 3\r\nstriping_unit\t4096 # a page\r\ncb_nodes 5");
        assert_eq!((hints.aggregators, hints.stripe), (Some(3), Some(4096)));
    }
}
