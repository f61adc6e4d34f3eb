//! Where values come from: the environment, then the user's `mvapich2.conf`, then the system's. In each, a
//! setting's own name beats its aliases.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::affinity::Affinity;
use crate::aliases::{self, Fate};
use crate::{Error, Launch, Settings, files, switch, table};

/// Set by a launcher that has put the files' settings in the environment. It lists the names that the
/// launcher has warned of, so that no rank does so again.
pub const CHECKED: &str = "CANDOR_JOB_CHECKED";
/// Set by a launcher to the job's hosts and their slots, as in `a:4,b:4`, for ranks that spawn.
pub const JOB_HOSTS: &str = "CANDOR_JOB_HOSTS";
/// Set by a launcher that runs in the allocation of a batch system.
pub const IN_BATCH_JOB: &str = "CANDOR_JOB_IN_BATCH";

const SYSTEM_FILE: &str = "/etc/mvapich2.conf";
/// How the names start that are no settings and no mistakes: the launcher's, the tests', and module files'.
const OTHER_NAMES: [&str; 7] = ["JOB_", "TEST_", "PREFIX", "HOME", "ROOT", "DIR", "VERSION"];

/// The variables of one environment, and of the files that it leads to.
pub struct Sources {
    layers: Vec<Layer>,
    flaws: Vec<Warning>,
}

struct Layer {
    file: Option<PathBuf>,
    values: BTreeMap<String, String>,
}

/// The variable that gave a setting its value.
pub struct Origin<'a> {
    /// The setting's name, or an alias.
    pub name: &'a str,
    /// Where it was set, if not in the environment.
    pub file: Option<&'a Path>,
    /// The value for the setting.
    pub value: &'a str,
}

/// Something that was set, and that does not do what its user may think.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    /// The variable, unless the flaw is a file's.
    pub name: String,
    /// A sentence that names it.
    pub text: String,
}

impl Sources {
    /// Takes the variables of `environment`, where the last of a name counts, and reads the files.
    pub fn new(environment: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        let wanted = ["CANDOR_", "MV2_", "MVP_", "HOME", "OMP_NUM_THREADS"];
        let is_wanted = |name: &OsStr| {
            wanted.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()))
                || aliases::all().any(|(known, _)| name == known)
        };
        let text = |word: &OsStr| word.to_string_lossy().into_owned();
        let variables = environment.into_iter().filter(|(name, _)| is_wanted(name.as_ref()));
        let layer =
            Layer::new(None, variables.map(|(name, value)| (text(name.as_ref()), text(value.as_ref()))));
        let mut sources = Self { layers: vec![layer], flaws: Vec::new() };
        if sources.variable(CHECKED).is_none() {
            let home = sources.variable("HOME").map(|home| Path::new(home).join(".mvapich2.conf"));
            let user = sources.variable("MV2_USER_CONFIG").map(PathBuf::from).or(home);
            sources.add_file(user, "MV2_IGNORE_USER_CONFIG");
            sources.add_file(Some(SYSTEM_FILE.into()), "MV2_IGNORE_SYSTEM_CONFIG");
        }
        sources
    }

    fn add_file(&mut self, path: Option<PathBuf>, unless: &str) {
        if let Some(path) = path.filter(|_| !self.is_on(unless)) {
            let values = files::assignments(&path, &mut self.flaws);
            self.layers.push(Layer::new(Some(path), values));
        }
    }

    /// The library's settings.
    pub fn settings(&self) -> Result<Settings, Error> {
        Settings::read(|name| Some(self.origin(name)?.value.into())).map_err(|error| self.locate(error))
    }

    /// The launcher's settings.
    pub fn launch(&self) -> Result<Launch, Error> {
        Launch::read(|name| Some(self.origin(name)?.value.into())).map_err(|error| self.locate(error))
    }

    /// The settings that bind ranks to CPUs, with the number of threads filled in.
    pub fn affinity(&self) -> Result<Affinity, Error> {
        let read = Affinity::read(|name| Some(self.origin(name)?.value.into()));
        let mut affinity = read.map_err(|error| self.locate(error))?;
        if affinity.threads == 0 {
            // OpenMP takes a list, with a count for each level of nesting.
            let counts = self.variable("OMP_NUM_THREADS").unwrap_or_default().split(',');
            let counts = counts.filter_map(|count| count.trim().parse::<u16>().ok());
            affinity.threads = counts.fold(1, u16::saturating_mul).max(1).into();
        }
        Ok(affinity)
    }

    fn locate(&self, error: Error) -> Error {
        Error {
            name: self.origin(&error.name).map_or(error.name.clone(), |origin| origin.to_string()),
            ..error
        }
    }

    /// The value of exactly this name.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.layers.iter().find_map(|layer| layer.values.get(name)).map(String::as_str)
    }

    /// Whether the switch with exactly this name is on.
    pub fn is_on(&self, name: &str) -> bool {
        self.variable(name).and_then(switch) == Some(true)
    }

    /// What gives `setting` a value, if anything does. An alias with a bad value does not.
    pub fn origin(&self, setting: &str) -> Option<Origin<'_>> {
        self.layers.iter().enumerate().find_map(|(depth, layer)| {
            let own = layer.values.get_key_value(setting).map(|(name, value)| (&**name, &**value));
            let (name, value) = own.or_else(|| layer.alias(setting))?;
            // A switch that is turned back hides the value that it implied.
            let is_hidden = self.layers[..depth].iter().any(|above| above.values.contains_key(name));
            (!is_hidden).then_some(Origin { name, file: layer.file.as_deref(), value })
        })
    }

    /// The settings that come from files, as those spell them, so that a rank's wrapper can set them anew.
    pub fn of_files(&self) -> impl Iterator<Item = (&str, &str)> {
        let origins = table::names().filter_map(|name| self.origin(name)).filter(|from| from.file.is_some());
        origins.filter_map(|from| Some((from.name, self.variable(from.name)?)))
    }

    /// Every variable that is set and not hidden by another of its name.
    pub fn all(&self) -> impl Iterator<Item = Origin<'_>> {
        let mut visible = BTreeMap::new();
        for layer in self.layers.iter().rev() {
            let file = layer.file.as_deref();
            visible.extend(layer.values.iter().map(|(name, value)| (name, Origin { name, file, value })));
        }
        visible.into_values()
    }

    /// What deserves a warning, and has had none from the launcher.
    pub fn warnings(&self) -> Vec<Warning> {
        let checked = self.variable(CHECKED).unwrap_or_default();
        let unchecked = self.all().filter(|origin| !checked.split(',').any(|name| name == origin.name));
        let warnings = unchecked
            .filter_map(|origin| Some(Warning { text: origin.warning()?, name: origin.name.into() }));
        self.flaws.iter().cloned().chain(warnings).collect()
    }
}

impl Layer {
    /// An empty value is none. MVAPICH 3 renamed `MV2_X` to `MVP_X`, and lets the new name win.
    fn new(file: Option<PathBuf>, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut values: BTreeMap<_, _> = variables.into_iter().collect();
        values.retain(|_, value| !value.trim().is_empty());
        let renamed: Vec<_> = values.extract_if(.., |name, _| name.starts_with("MVP_")).collect();
        values.extend(renamed.into_iter().map(|(name, value)| (name.replacen("MVP", "MV2", 1), value)));
        Self { file, values }
    }

    /// The first alias that gives `setting` a good value, and that value.
    fn alias(&self, setting: &str) -> Option<(&str, &str)> {
        let mut aliases = aliases::FATES
            .iter()
            .filter(|(_, fate)| matches!(fate, Fate::Same(target) | Fate::Implies(_, target, _) if *target == setting))
            .flat_map(|(names, fate)| names.iter().map(move |name| (*name, fate)));
        aliases.find_map(|(name, fate)| match (self.values.get(name)?, *fate) {
            (text, Fate::Implies(on, _, value)) => (switch(text) == Some(on)).then_some((name, value)),
            (text, _) => table::check(setting, text).is_ok().then_some((name, text)),
        })
    }
}

impl Origin<'_> {
    /// A bad value of an alias is no error, since a script that has it ran under MVAPICH2.
    fn warning(&self) -> Option<String> {
        let ignored =
            |expected: &str| format!("{self} is ignored: it is {:?}, but must be {expected}", self.value);
        match aliases::fate(self.name) {
            Some(Fate::Same(setting)) => {
                table::check(setting, self.value).err().map(|bad| ignored(&bad.expected))
            }
            Some(Fate::Implies(..)) => switch(self.value).is_none().then(|| ignored("0 or 1")),
            Some(Fate::Missing(text)) => (switch(self.value)?).then(|| format!("{self} is set, but {text}")),
            Some(_) => None,
            None => {
                let rest = self.name.strip_prefix("CANDOR_")?;
                if OTHER_NAMES.iter().any(|start| rest.starts_with(start))
                    || table::names().any(|n| n == self.name)
                {
                    return None;
                }
                Some(match closest(self.name, table::names()) {
                    Some(meant) => format!("{self} is not a setting; did you mean {meant}?"),
                    None => format!("{self} is not a setting; `candor info` lists them"),
                })
            }
        }
    }
}

impl std::fmt::Display for Origin<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}", self.name.escape_debug())?;
        self.file.map_or(Ok(()), |file| write!(out, " in {}", file.display()))
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_ascii_lowercase();
    let distances =
        candidates.into_iter().map(|name| (strsim::osa_distance(&word, &name.to_ascii_lowercase()), name));
    distances.min().filter(|(distance, _)| *distance <= (word.len() / 4).min(3)).map(|(_, name)| name)
}
