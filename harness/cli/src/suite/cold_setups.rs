//! Which of a suite's runs measure a route's setup with empty caches.

use std::collections::BTreeSet;

use overtake_measure::worker::ColdSetup;

use crate::engines::Lineup;

/// Each route's first run on a machine does, however late that makes it: the report compares them there.
/// Mojo's takes as long as a whole run, and is not repeated.
pub fn plan<'a>(lineups: impl Iterator<Item = &'a mut Lineup>) {
    let mut seen = BTreeSet::new();
    for lineup in lineups {
        for index in 0..lineup.specs.len() {
            let spec = &lineup.specs[index];
            lineup.specs[index].cold_setup = match spec.cold_setup {
                ColdSetup::Never => ColdSetup::Never,
                _ if seen.insert((lineup.machine.clone(), spec.name.clone())) => ColdSetup::Always,
                _ if lineup.is_mojo(spec) => ColdSetup::Never,
                usual => usual,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use ColdSetup::{Always, IfInTime, Never};
    use overtake_measure::worker::{EngineKind, EngineSpec};

    use super::*;
    use crate::engines::MojoTarget;

    #[test]
    fn each_machine_has_one_of_mojos_and_a_users_engine_of_that_name_has_them_all() {
        let planned = |mojo: Option<MojoTarget>, cold_setup| {
            let spec = EngineSpec {
                name: "mojo".to_owned(),
                command: Vec::new(),
                environment: Default::default(),
                directory: None,
                kind: EngineKind::Own,
                cold_setup,
            };
            let mut lineups = ["first", "first", "second"].map(|machine| Lineup {
                device: None,
                specs: vec![spec.clone()],
                machine: Some(machine.to_owned()),
                mojo: mojo.clone(),
            });
            plan(lineups.iter_mut());
            lineups.map(|lineup| lineup.specs[0].cold_setup)
        };
        let built_in = || Some(MojoTarget(Vec::new()));
        assert_eq!(planned(built_in(), IfInTime), [Always, Never, Always]);
        assert_eq!(planned(built_in(), Never), [Never; 3], "it has no compiler");
        assert_eq!(planned(None, IfInTime), [Always, IfInTime, Always]);
    }
}
