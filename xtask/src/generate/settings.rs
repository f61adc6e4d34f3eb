//! The manual's page of settings.

use candor_settings::{Description, Settings};

use super::NOTICE;

pub fn page() -> String {
    let mut text = format!(
        "<!-- {NOTICE} -->\n\n# Settings\n\n\
         The defaults suit real jobs; these variables exist for tuning, and so that tests can force each protocol.\n\
         Give all ranks the same values. `MPI_Init` fails on a bad one, and names it. Sizes take `K`, `M` and `G`.\n\n\
         | Variable | Default | Takes | Meaning |\n|---|---|---|---|\n"
    );
    for Description { name, default, expected, meaning } in Settings::describe() {
        text += &format!("| `{name}` | {default} | {expected} | {meaning} |\n");
    }
    text
}
