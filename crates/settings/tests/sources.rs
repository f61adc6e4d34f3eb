//! Aliases, `mvapich2.conf` and warnings.

use candor_settings::aliases::{FATES, Fate};
use candor_settings::{CHECKED, Sources, describe};

fn sources(variables: &[(&str, &str)]) -> Sources {
    Sources::new(variables.iter().copied().chain([("MV2_IGNORE_SYSTEM_CONFIG", "1")]))
}

fn warnings(variables: &[(&str, &str)]) -> Vec<String> {
    sources(variables).warnings().into_iter().map(|warning| warning.text).collect()
}

fn eager_limit(variables: &[(&str, &str)]) -> usize {
    sources(variables).settings().unwrap().eager_limit
}

#[test]
fn a_setting_s_own_name_beats_its_aliases() {
    let (own, new, old) =
        (("CANDOR_EAGER_LIMIT", "1"), ("MVP_SMP_EAGERSIZE", "2"), ("MV2_SMP_EAGERSIZE", "2k"));
    assert_eq!([eager_limit(&[own, new, old]), eager_limit(&[new, old]), eager_limit(&[old])], [1, 2, 2048]);
}

#[test]
fn a_switch_implies_a_value_in_one_position() {
    let slots = |value| sources(&[("MV2_USE_SHMEM_COLL", value)]).settings().unwrap().slots;
    assert_eq!(slots("0"), 0);
    assert_ne!(slots("1"), 0);
}

#[test]
fn every_alias_leads_to_a_setting() {
    let names: Vec<_> = describe().iter().map(|row| row.name).collect();
    for (aliases, fate) in FATES {
        if let Fate::Same(setting) | Fate::Implies(_, setting, _) = fate {
            assert!(names.contains(setting), "{aliases:?}");
            assert!(sources(&[(aliases[0], "0")]).settings().is_ok(), "{aliases:?}");
            assert!(sources(&[(aliases[0], "1")]).settings().is_ok(), "{aliases:?}");
        }
    }
}

#[test]
fn mistakes_get_warnings_that_name_them() {
    let variables = [
        ("CANDOR_EAGER_LIMT", "1"),
        ("CANDOR_WHATEVER", "1"),
        ("CANDOR_HOME", "/opt"),
        ("MV2_NEVER_HEARD_OF", "x"),
        ("MV2_SMP_EAGERSIZE", "lots"),
        ("MV2_USE_CUDA", "1"),
        ("MV2_USE_RoCE", "0"),
    ];
    assert_eq!(
        warnings(&variables),
        [
            "CANDOR_EAGER_LIMT is not a setting; did you mean CANDOR_EAGER_LIMIT?",
            "CANDOR_WHATEVER is not a setting; `candor info` lists them",
            "MV2_SMP_EAGERSIZE is ignored: it is \"lots\", but must be a size from 0 to 1G",
            "MV2_USE_CUDA is set, but Candor does not support GPU buffers; pass it host memory only",
        ]
    );
    assert_eq!(eager_limit(&variables), eager_limit(&[]));
    assert_eq!(warnings(&[("CANDOR_X", "1"), ("CANDOR_Y", "1"), (CHECKED, "CANDOR_X")]).len(), 1);
}

#[test]
fn the_user_s_file_loses_to_the_environment() {
    let folder = tempfile::tempdir().unwrap();
    let (file, home) = (folder.path().join(".mvapich2.conf"), ("HOME", folder.path().to_str().unwrap()));
    let text =
        "\u{feff}# mine\r\nCANDOR_EAGER_LIMIT = 7 # small\r\n\r\nnonsense\r\nexport MV2_CPU_MAPPING=\"0:1\"";
    std::fs::write(&file, text).unwrap();
    assert_eq!(eager_limit(&[home]), 7);
    assert_eq!(eager_limit(&[("MV2_USER_CONFIG", file.to_str().unwrap())]), 7);
    assert_eq!(eager_limit(&[home, ("MV2_SMP_EAGERSIZE", "8")]), 8);
    assert_eq!(eager_limit(&[home, ("MV2_IGNORE_USER_CONFIG", "1")]), eager_limit(&[]));
    assert_eq!(
        sources(&[home]).of_files().collect::<Vec<_>>(),
        [("CANDOR_EAGER_LIMIT", "7"), ("MV2_CPU_MAPPING", "0:1")]
    );
    let flaw = format!("{}:4: \"nonsense\" is ignored; expected NAME = VALUE", file.display());
    assert_eq!(warnings(&[home]), [flaw]);

    std::fs::write(&file, "CANDOR_SLOTS=many").unwrap();
    let error = sources(&[home]).settings().unwrap_err().to_string();
    assert!(error.starts_with(&format!("CANDOR_SLOTS in {} is \"many\"", file.display())), "{error}");
}

#[test]
fn threads_follow_openmp_unless_they_are_set() {
    let threads = |variables| sources(variables).affinity().unwrap().threads;
    assert_eq!(threads(&[("OMP_NUM_THREADS", "junk")]), 1);
    assert_eq!(threads(&[("OMP_NUM_THREADS", "4,2")]), 8);
    assert_eq!(threads(&[("OMP_NUM_THREADS", "4"), ("MV2_THREADS_PER_PROCESS", "3")]), 3);
}

#[test]
fn mpich_s_names_are_read_too() {
    let given = [("MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT", "20"), ("MPIEXEC_PORT_RANGE", "5000:5010")];
    let settings = Sources::new(given).settings().unwrap();
    assert_eq!((settings.connect_timeout, settings.tcp_ports.first), (20, 5000));
}

#[test]
fn every_alias_gives_its_setting_a_value() {
    for (aliases, fate) in FATES {
        let (Fate::Same(setting) | Fate::Implies(_, setting, _)) = fate else { continue };
        for &alias in *aliases {
            let is_read =
                |value| sources(&[(alias, value)]).origin(setting).is_some_and(|from| from.name == alias);
            assert!(["0", "1", "4096", "5000:5009", "scatter", "socket"].into_iter().any(is_read), "{alias}");
        }
    }
}

#[test]
fn a_file_s_switch_is_passed_on_as_written_and_can_be_turned_back() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "MV2_USE_BLOCKING=1").unwrap();
    let config = ("MV2_USER_CONFIG", file.path().to_str().unwrap());
    assert_eq!(sources(&[config]).of_files().collect::<Vec<_>>(), [("MV2_USE_BLOCKING", "1")]);
    assert!(sources(&[config, ("MV2_USE_BLOCKING", "0")]).origin("CANDOR_SLEEP_AFTER").is_none());
}
