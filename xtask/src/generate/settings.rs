//! The manual's pages of settings, and of MVAPICH2's variables.

use candor_settings::aliases::{FATES, UNKNOWN};
use candor_settings::{Description, describe};

use super::{NOTICE, list};

pub fn page() -> String {
    let mut text = format!(
        "<!-- {NOTICE} -->\n\n# Settings\n\n\
         The defaults suit real jobs; these variables exist for tuning, and so that tests can force each protocol.\n\
         Give all ranks the same values. Sizes take `K`, `M` and `G`. A bad value stops the job before it starts, and a\n\
         misspelt name gets a warning. `candor info` prints the values in effect.\n\n\
         A value comes from the environment, else from `~/.mvapich2.conf`, else from `/etc/mvapich2.conf`. The files hold\n\
         `NAME = VALUE` lines and `#` comments. Some settings have [MVAPICH2's names](mvapich2-variables.md) too.\n\n\
         | Variable | Default | Takes | Meaning |\n|---|---|---|---|\n"
    );
    for Description { name, default, expected, meaning, .. } in describe() {
        text += &format!("| `{name}` | {default} | {expected} | {meaning} |\n");
    }
    text
}

pub fn aliases_page() -> String {
    let mut text = format!(
        "<!-- {NOTICE} -->\n\n# MVAPICH2's variables\n\n\
         `MVP_X` is read as `MV2_X`. A [setting](settings.md)'s own name beats its alias. An alias with a value that the\n\
         setting does not take is ignored, with a warning. Switches take `0` and `1`, or `no`, `yes`, `false`, `true`, `off` and `on`.\n\n\
         | Variable | What it does on Candor |\n|---|---|\n"
    );
    for (names, fate) in FATES {
        text += &format!("| {} | {fate} |\n", list(names.iter().map(|name| format!("`{name}`"))));
    }
    text + &format!("| Any other `MV2_*` | {UNKNOWN} |\n")
}
