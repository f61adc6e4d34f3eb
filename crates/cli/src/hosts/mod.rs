//! Where a job runs: host files, host lists and batch systems, and the placement of ranks.

pub mod batch;
mod entry;
mod names;
mod placement;

use anyhow::{Context, Result, ensure};
pub use candor_os::net::host_name as own_name;
use candor_settings::meaningful_lines;
pub use entry::Entry;
pub use names::is_host_name;
pub use placement::Placement;

use crate::text_file::TextFile;

/// Reads a host file, in the form of Hydra, `mpirun_rsh` or Open MPI.
pub fn from_file(path: impl AsRef<std::path::Path>) -> Result<Vec<Entry>> {
    from_text(&TextFile::read(path)?)
}

fn from_text(file: &TextFile) -> Result<Vec<Entry>> {
    let (mut entries, mut last) = (Vec::new(), 1);
    for (number, line) in meaningful_lines(&file.text()) {
        Entry::parse(line, &mut entries).with_context(|| file.at(number))?;
        last = number;
    }
    ensure!(
        entries.iter().any(|entry| entry.slots > 0),
        "{}: the file ends with no host that has a slot; expected {}",
        file.at(last),
        entry::FORM
    );
    Ok(entries)
}

/// Reads entries with commas between them: `a,b:2,node[01-08]:4`.
pub fn from_list(list: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    names::split_list(list).try_for_each(|item| Entry::parse(item, &mut entries))?;
    ensure!(entries.iter().any(|entry| entry.slots > 0), "{list:?} names no host that has a slot");
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<Entry>> {
        from_text(&TextFile { path: "hosts".into(), bytes: text.into() })
    }

    pub fn summary(entries: &[Entry]) -> String {
        entries.iter().map(|entry| format!("{}*{}", entry.name, entry.slots)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn files_are_read_as_people_save_them() {
        for text in [
            "a:2\nb\n",
            "# old\ra:2\rb\r",
            "\u{feff}a:2\r\nb",
            "# mine\n\n  a : 2  # fast\n\t\nb#\n",
            "a:2:mlx5_0\nb:mlx5_0:1\n",
            "a:2:mlx5_0:1\n\u{feff}b:hfi1_0\n",
            "a slots=2 max_slots=8\nb\tslots = 1\n",
        ] {
            assert_eq!(summary(&read(text).unwrap()), "a*2 b*1", "{text:?}");
        }
    }

    #[test]
    fn addresses_users_and_ranges_are_hosts() {
        let entries = from_list("10.0.0.1:2,fe80::1%eth0,[::1]:3,me@n[09-10,12]:4,").unwrap();
        assert_eq!(summary(&entries), "10.0.0.1*2 fe80::1%eth0*1 ::1*3 n09*4 n10*4 n12*4");
        assert_eq!(entries[5].user.as_deref(), Some("me"));
        let entry = &read("a:2 binding=user:0+1,2 user=you").unwrap()[0];
        assert_eq!((entry.binding.as_deref(), entry.user.as_deref()), (Some("user:0+1,2"), Some("you")));
    }

    #[test]
    fn anything_else_names_the_file_the_line_and_the_form() {
        for line in [
            "a b",
            "a 4",
            "a,b",
            "a:",
            ":2",
            "a:two",
            "a:-1",
            "a:2:3",
            "a:2x",
            "a:2.5",
            "a:99999999999",
            "a:2 slots=3",
            "a slots=x",
            "a colour=red",
            "-oProxyCommand=x",
            "a user=-x",
            "a;b",
            "$(a)",
            "n[3-1]",
            "n[1",
            "@a",
        ] {
            let message = format!("{:#}", read(&format!("ok\n\n{line}\n")).unwrap_err());
            assert!(message.starts_with("hosts:3: ") && message.contains(entry::FORM), "{line}: {message}");
            assert!(!message.contains(['\n', '\r']), "{message}");
        }
        for text in ["", "# none\n", "a:0\n"] {
            assert!(read(text).unwrap_err().to_string().starts_with("hosts:1: the file ends with no host"));
        }
    }

    #[test]
    fn mutants_give_safe_names_or_a_message_of_one_line() {
        let samples = [
            "a:2:mlx5_0:1\r\nme@n[09-10,12]:4 # c",
            "[::1]:3\nb slots=2 user=x binding=core",
            "a,r[1-2]n[3]:2",
        ];
        for text in candor_fuzz::text_mutants(&samples) {
            for result in [read(&text), from_list(&text)] {
                match result {
                    Ok(entries) => assert!(entries.iter().all(|entry| is_host_name(&entry.name)), "{text:?}"),
                    Err(error) => assert!(!format!("{error:#}").contains(char::is_control), "{text:?}"),
                }
            }
        }
    }
}
